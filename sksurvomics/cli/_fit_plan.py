"""What ``fit`` was asked to do, checked as far as it can be without the data."""

from dataclasses import dataclass
from pathlib import Path

from sksurvomics.cli import _checks as check
from sksurvomics.cli._checks import Mistake
from sksurvomics.cli._prior import PriorSource

_LINEAR_PRESETS = ("signature", "clinical", "linear-cox", "multiview-cox")
# For each file: its endings, and the text by which an earlier one of ours is known.
_FILES = {
    "formula": ((".csv", ".tsv"), b'"coefficient"'),
    "nomogram": ((".pdf", ".svg", ".png"), b""),
    "calculator": ((".html", ".htm"), b" calculator</title>"),
}


@dataclass(frozen=True)
class FitPlan:
    """The options of ``fit``. ``files`` says where to write the formula, nomogram or calculator."""

    preset: str
    output: Path
    endpoint: str | None
    joined_endpoints: list[str]
    strata: str | None
    complete: bool
    cause: str | None
    exclude: list[str]
    seed: int
    n_features: int | None
    prior: PriorSource | None
    files: dict[str, Path]
    times: list[str]

    def check(self, inputs: list[Path]) -> None:
        """Refuse options that do not go together, and outputs that would replace other files."""
        inputs, output = [*inputs, *(self.prior.inputs if self.prior else ())], self.output
        if check.is_among(output, inputs):
            raise Mistake(f"{output} is one of the inputs. Name another --output.")
        if output.exists() and output.suffix != ".skops":
            raise Mistake(
                f"{output} exists, and only a .skops file is replaced. Name another file."
            )
        if self.n_features is not None and self.preset != "signature":
            raise Mistake("--n-features goes with --model signature.")
        if self.times and not self.files:
            raise Mistake("--times goes with --formula, --nomogram or --calculator.")
        if self.cause and "nomogram" in self.files:
            raise Mistake("--nomogram cannot show competing causes, as each has its own sum.")
        for kind, path in self.files.items():
            if self.preset not in _LINEAR_PRESETS:
                raise Mistake(
                    f"--{kind} needs a linear model, and {self.preset} is not one. Choose a "
                    f"--model from {', '.join(_LINEAR_PRESETS)}."
                )
            self._check_file(kind, path, inputs)
        drawn = [f"--{kind}" for kind in self.files if kind != "formula"]
        neural = f"the preset {self.preset}" if check.is_neural([self.preset]) else None
        check.need_extras({"neural": neural, "plot": " and ".join(drawn)})

    def _check_file(self, kind: str, path: Path, inputs: list[Path]) -> None:
        endings, mark = _FILES[kind]
        if path.suffix.lower() not in endings:
            raise Mistake(f"--{kind} {path} must end in {' or '.join(endings)}.")
        if path.is_dir() or path.resolve() == self.output.resolve():
            raise Mistake(f"--{kind} {path} is a folder, or the --output. Name another file.")
        check.writable(path)
        if kind == "formula" and check.is_among(path.absolute().parent, inputs):
            raise Mistake(
                f"{path} would be read as one of the cohort's tables. Write it elsewhere."
            )
        if path.exists():
            with path.open("rb") as file:
                start = file.read(4096)
            ours = mark in start and (kind != "formula" or start.startswith(b'"term"'))
            if not ours or check.is_among(path, inputs):
                raise Mistake(f"{path} exists, and is no earlier {kind}. Name another file.")
