"""The options of ``sksurvomics compare`` and ``sksurvomics demo``."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sksurvomics.cli._checks import Mistake, is_neural, need_extras
from sksurvomics.cli._prior import PriorSource


@dataclass(frozen=True)
class Plan:
    """The options of a comparison, checked so that it could run to its end."""

    output: Path
    models: Sequence[str]
    jobs: int | None
    seed: int
    explain: bool = True
    report: bool = True
    strata: str | None = None
    complete: bool = False
    folds: int | None = None
    repeats: int | None = None
    times: Sequence[str] = ()
    exclude: Sequence[str] = ()
    cause: str | None = None
    scheduler: str | None = None
    prior: PriorSource | None = None
    gene_sets: Path | None = None
    joined_endpoints: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.scheduler is not None and self.jobs is not None:
            raise Mistake("Give --jobs or --scheduler, not both: a cluster sets its own workers.")
        if self.jobs == 0:
            raise Mistake("--jobs must be 1 or more, or -1 for every core.")
        neural = is_neural(self.models)
        need_extras(
            {
                "neural": "the neural presets" if neural else None,
                "plot": "the report" if self.report else None,
                "explain": "explaining networks" if neural and self.explain else None,
                "dask": "--scheduler" if self.scheduler else None,
            }
        )
