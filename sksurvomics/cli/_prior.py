"""The options ``--prior`` and ``--prior-exclude``, for every command that fits models."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import sksurvomics as sk
from sksurvomics.cli._checks import Mistake, items
from sksurvomics.cli._console import say, tell
from sksurvomics.core.messages import listing
from sksurvomics.core.walker import walk
from sksurvomics.presets import PRIOR_PRESETS

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from sksurvomics.core.prior import Prior

PriorName = Annotated[
    str | None,
    Option(
        metavar="pancancer|FILE",
        help="Gene scores from other patients: those of 20 TCGA cancers (a download), a table of "
        "genes and signed scores, or a saved model.",
    ),
]
PriorExclude = Annotated[
    list[str] | None,
    Option(
        metavar="CANCER",
        help="TCGA cancers to leave out of the pancancer prior: your own, for TCGA patients.",
    ),
]


@dataclass(frozen=True)
class PriorSource:
    """Where a prior comes from: a file, or else the pan-cancer download without some cancers."""

    path: Path | None
    exclude: list[str]

    @property
    def inputs(self) -> list[Path]:
        """The file that the user named, which no output may replace."""
        return [self.path] if self.path else []

    def load(self) -> "Prior":
        """Read or download the prior, and say what it is and whom to cite."""
        prior = sk.read_prior(self.path) if self.path else sk.fetch_pancancer_prior(self.exclude)
        sources = listing(prior.sources) if self.path else f"{len(prior.sources)} TCGA cancers"
        tell(f"The prior scores {len(prior.features):,} features, from {sources}.")
        if prior.credit:
            say(f"For the prior, please cite {prior.credit}.")
        return prior


def choose_prior(
    name: str | None, exclude: list[str] | None, presets: Sequence[str]
) -> PriorSource | None:
    """Check the two options, given the presets that will be fitted. Nothing is read yet."""
    path = None if name is None else Path(name).expanduser()
    is_download = str(name).lower() in ("pancancer", "pan-cancer", "pan_cancer")
    if exclude and not is_download:
        raise Mistake("--prior-exclude goes with --prior pancancer.")
    if path is None:
        return None
    if not set(presets) & set(PRIOR_PRESETS):
        raise Mistake(f"--prior needs one of the presets {', '.join(PRIOR_PRESETS)}.")
    if not (is_download or path.is_file()):
        raise Mistake(f"There is no file {name!r}. --prior takes pancancer, a table or a model.")
    return PriorSource(None if is_download else path, items(exclude))


def say_trust(model: "BaseEstimator") -> None:
    """Print how far a fitted model trusts its prior, for each view and cause."""
    parts = walk(model)
    for cause, member in (parts.members or {"": parts}).items():
        head = next(iter(member.wrappers), member.head)
        for view, trust in head.prior_trust_.items():
            where = f"{view}, {cause}" if cause else view
            say(f"Trust in the prior ({where}): {trust:.0%}, the chance that it applies.")
