"""Checks of the arguments that need no data, and so run before any long work."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path

import typer

from sksurvomics.core.units import parse_time
from sksurvomics.presets import NEURAL_PRESETS, PRESETS

_EXTRAS = {
    "neural": ("torch", "skorch"),
    "plot": ("jinja2", "matplotlib"),
    "explain": ("captum", "shap"),
    "dask": ("distributed",),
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


def preset(name: str) -> str:
    """Return a preset's name as the library spells it."""
    if (key := name.strip().lower().replace("_", "-")) in PRESETS:
        return key
    hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(key, PRESETS, 1))
    raise Mistake(f"Unknown preset {name!r}.{hint} Choose from {', '.join(PRESETS)}.")


def presets(values: Iterable[str] | None) -> list[str]:
    """Return the presets that ``--models`` names."""
    # compare adds the clinical baseline itself, if the cohort has clinical data.
    every = [name for name in PRESETS if name != "clinical"]
    groups = (every if name.lower() == "all" else [preset(name)] for name in items(values))
    return list(dict.fromkeys(name for group in groups for name in group))


def times(values: Iterable[str] | None) -> list[str]:
    """Return the times that ``--times`` lists, as typed: the outcome's unit is not yet known."""
    try:
        for entry in items(values):
            parse_time(entry, "days")
    except ValueError as error:
        raise Mistake(f"--times: {error}") from None
    return items(values)


def gene_sets(path: Path | None) -> Path | None:
    """Return the file that ``--gene-sets`` names, which must exist."""
    if path is not None and not (path := path.expanduser()).is_file():
        raise Mistake(f"There is no file {str(path)!r}. --gene-sets takes a GMT file.")
    return path


def is_neural(models: Iterable[str]) -> bool:
    """Whether any of these presets needs torch."""
    return any(name in NEURAL_PRESETS for name in models)


def need_extras(needs: dict[str, str | None]) -> None:
    """Name every extra that is needed but not installed; None marks one that is not needed."""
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


def writable(path: Path, *, folder: bool = False) -> Path:
    """Return an output path, or say why nothing could be written there."""
    path = path.expanduser()
    if path.exists() and path.is_dir() != folder:
        found, wanted = ("file", "folder") if folder else ("folder", "file")
        raise Mistake(f"--output {path} is a {found}. Name a {wanted}.")
    places = [path.absolute()] * folder + list(path.absolute().parents)
    nearest = next(place for place in places if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise Mistake(f"Cannot write {path}: {nearest} is not a folder that you may write to.")
    return path


def run_folder(path: Path, inputs: Iterable[Path] = ()) -> Path:
    """Return a run folder in which nothing of the user's would be replaced."""
    path = writable(path, folder=True)
    if is_among(path, inputs):
        raise Mistake(f"--output {path} is the cohort itself. Name another folder.")
    if (path / "report.html").exists() and not (path / "run.json").exists():
        raise Mistake(f"{path / 'report.html'} is not from a run. Name another --output folder.")
    return path


def is_among(path: Path, others: Iterable[Path]) -> bool:
    """Whether a path is one of the others, under any name."""
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def prediction_file(path: Path, cohort: Path, inputs: Iterable[Path]) -> Path:
    """Return a file for predictions that replaces nothing but earlier predictions."""
    path = writable(path)
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise Mistake(f"--output {path} must end in .csv or .tsv.")
    if is_among(path.absolute().parent, [cohort]):
        raise Mistake(f"{path} would be read as one of the cohort's tables. Write it elsewhere.")
    if path.exists():
        with path.open("rb") as file:
            ours = re.match(rb'"patient_id"[,\t]"risk"', file.read(32))
        if not ours or is_among(path, inputs):
            raise Mistake(f"{path} exists, and holds no earlier predictions. Name another file.")
    return path
