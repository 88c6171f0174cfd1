"""Checks of the arguments that need no data, and so run before any long work."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import typer

from sksurvomics.core.units import parse_time
from sksurvomics.presets import NEURAL_PRESETS, PRESETS

_EXTRAS = {
    "neural": ("torch", "skorch"),
    "plot": ("jinja2", "matplotlib"),
    "explain": ("captum", "shap"),
    "dask": ("distributed",),
}
# For each kind of output: its endings, and how an earlier one of ours starts.
_OUTPUTS = {
    "formula": ((".csv", ".tsv"), rb'"term".*"coefficient"'),
    "predictions": ((".csv", ".tsv"), rb'"patient_id"[,\t]"risk"'),
    "nomogram": ((".pdf", ".svg", ".png"), b""),
    "calculator": ((".html", ".htm"), rb"(?s).* calculator</title>"),
}


class Mistake(typer.BadParameter):
    """A mistake in the arguments, whose message is complete."""

    def format_message(self) -> str:
        """Return the message, without a preamble."""
        return self.message


def items(values: Iterable[str] | None) -> list[str]:
    """Return the entries of an option that may be repeated or separated by commas."""
    entries = (entry.strip() for value in values or () for entry in value.split(","))
    return list(dict.fromkeys(filter(None, entries)))


def preset(name: str, n_features: int | None = None) -> str:
    """Return a preset's name as the library spells it."""
    key = name.strip().lower().replace("_", "-")
    if key not in PRESETS:
        hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(key, PRESETS, 1))
        raise Mistake(f"Unknown preset {name!r}.{hint} Choose from {', '.join(PRESETS)}.")
    if n_features is not None and key != "signature":
        raise Mistake("--n-features goes with --model signature.")
    return key


def presets(values: Iterable[str] | None) -> list[str]:
    """Return the presets that ``--models`` names."""
    # compare adds the clinical baseline itself, if the cohort has clinical data.
    every = [name for name in PRESETS if name != "clinical"]
    groups = (every if name.lower() == "all" else [preset(name)] for name in items(values))
    return list(dict.fromkeys(name for group in groups for name in group))


def times(values: Iterable[str] | None, given: str | None) -> list[str]:
    """Check ``--times`` and ``--given``. The times stay as typed, as no unit is known yet."""
    typed = [("--times", entry) for entry in items(values)]
    for option, entry in typed if given in (None, "entry") else [*typed, ("--given", str(given))]:
        try:
            parse_time(entry, "days")
        except ValueError as error:
            raise Mistake(f"{option}: {error}") from None
    return items(values)


def jobs(count: int | None) -> int | None:
    """Check ``--jobs``."""
    if count == 0:
        raise Mistake("--jobs must be 1 or more, or -1 for every core.")
    return count


def input_file(path: Path | None, option: str) -> Path | None:
    """Return the file that an option names, which must exist."""
    if path is not None and not path.expanduser().is_file():
        raise Mistake(f"There is no file {str(path)!r}, which {option} names.")
    return path and path.expanduser()


def model_file(path: Path) -> Path:
    """Return the file of a saved model, which must exist."""
    if not path.expanduser().is_file():
        raise Mistake(f"There is no model file {str(path)!r}. Give the model, then the patients.")
    return path.expanduser()


def is_neural(models: Iterable[str]) -> bool:
    """Whether any of these presets needs torch."""
    return any(name in NEURAL_PRESETS for name in models)


def need_extras(**needs: Any) -> None:
    """Name every extra that is needed but not installed. Each says what it is for, if anything."""
    absent = {
        extra: purpose
        for extra, purpose in needs.items()
        if purpose and not all(map(find_spec, _EXTRAS[extra]))
    }
    if absent:
        raise ImportError(
            f"Packages are missing for {' and '.join(absent.values())}. "
            f'Install them with: pip install "sksurvomics[{",".join(absent)}]"'
        )


def _writable(path: Path, *, folder: bool = False) -> Path:
    """Return an output path, or say why nothing could be written there."""
    path = path.expanduser()
    if path.exists() and path.is_dir() != folder:
        found, wanted = ("file", "folder") if folder else ("folder", "file")
        raise Mistake(f"The output {path} is a {found}. Name a {wanted}.")
    places = [path.absolute(), *path.absolute().parents] if folder else path.absolute().parents
    nearest = next(place for place in places if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise Mistake(f"Cannot write {path}: {nearest} is not a folder that you may write to.")
    return path


def run_folder(path: Path, inputs: Iterable[Path] = (), mark: str = "run.json") -> Path:
    """Return a folder for results, which holds the file ``mark`` if it holds a report of ours."""
    path = _writable(path, folder=True)
    if is_among(path, inputs):
        raise Mistake(f"--output {path} is the cohort itself. Name another folder.")
    refuse_foreign(path / "report.html", mark)
    return path


def refuse_foreign(file: Path, mark: str) -> None:
    """Keep a file from being replaced, unless the file ``mark`` beside it shows it to be ours."""
    if file.exists() and not file.with_name(mark).exists():
        raise Mistake(f"{file} is not from this command. Name another --output.")


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Whether a path is one of the others, under any name."""
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def output_file(path: Path, kind: str, inputs: list[Path]) -> Path:
    """Return a file to write, which replaces nothing but an earlier one of its kind."""
    path = _writable(path)
    if path.resolve() in [other.resolve() for other in inputs] or is_among(path, inputs):
        raise Mistake(f"{path} is one of the inputs, or the model. Name another file.")
    if kind == "model":
        if path.exists() and path.suffix != ".skops":
            raise Mistake(f"{path} exists, and only a .skops file is replaced. Name another file.")
        return path
    endings, start = _OUTPUTS[kind]
    if path.suffix.lower() not in endings:
        raise Mistake(f"The {kind} {path} must end in {' or '.join(endings)}.")
    if ".csv" in endings and is_among(path.absolute().parent, inputs):
        raise Mistake(f"{path} would be read as one of the cohort's tables. Write it elsewhere.")
    if path.exists():
        with path.open("rb") as file:
            if not re.match(start, file.read(4096)):
                raise Mistake(f"{path} exists, and is no earlier {kind}. Name another file.")
    return path
