"""The options of ``sksurvomics validate``."""

from dataclasses import dataclass
from pathlib import Path

from sksurvomics.cli._checks import Mistake, is_among, is_neural, need_extras
from sksurvomics.cli._prior import PriorSource
from sksurvomics.cli._source import Source
from sksurvomics.core.files import EXPORTED
from sksurvomics.core.units import DAYS, unit_name

PAGE = "report.html"


@dataclass(frozen=True)
class ValidationPlan:
    """A validation's options. ``training`` is None if the first argument is a saved model."""

    model_file: Path
    training: Source | None
    output: Path
    endpoint: str | None
    joined_endpoints: list[str]
    times: list[str]
    cause: str | None
    subgroups: list[str]
    exclude: list[str]
    gene_sets: Path | None
    clinical: Path | None
    adapt: bool
    drop_shared: bool
    model_time_unit: str | None
    seed: int
    chosen_preset: str | None
    n_features: int | None
    prior: PriorSource | None
    strata: str | None

    @property
    def preset(self) -> str:
        """What to fit on a training cohort."""
        return self.chosen_preset or "auto"

    def check(self, inputs: list[Path]) -> None:
        """Refuse options that do not go together, and an output that would replace anything."""
        for_fitting = {
            "--model": self.chosen_preset,
            "--n-features": self.n_features,
            "--prior": self.prior,
        }
        if self.training is None and (given := [k for k, v in for_fitting.items() if v]):
            raise Mistake(f"{given[0]} is for a training cohort. A saved model is not refitted.")
        if self.n_features is not None and self.preset != "signature":
            raise Mistake("--n-features goes with --model signature.")
        if self.endpoint and self.joined_endpoints:
            raise Mistake("--join-endpoints takes the place of --endpoint.")
        if self.model_time_unit and unit_name(self.model_time_unit) not in DAYS:
            raise Mistake(f"--model-time-unit takes {', '.join(DAYS)}.")
        if self.clinical is not None and not self.clinical.is_file():
            raise Mistake(f"There is no model file {str(self.clinical)!r}.")
        if is_among(self.output, inputs):
            raise Mistake(f"--output {self.output} is a cohort itself. Name another folder.")
        if (self.output / PAGE).exists() and not (self.output / EXPORTED).exists():
            raise Mistake(f"{self.output / PAGE} is not from a validation. Name another --output.")
        neural = self.training is not None and is_neural([self.preset])
        need_extras({"plot": "the report", "neural": f"the preset {self.preset}" * neural})
