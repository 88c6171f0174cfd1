"""The options ``--prior`` and ``--prior-exclude``, for every command that fits models."""

import re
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
    import pandas as pd
    from sklearn.base import BaseEstimator

    from sksurvomics.core.prior import Prior

_PANCANCER = re.compile(r"pan[-_]?cancer", re.IGNORECASE)

PriorName = Annotated[
    str | None,
    Option(
        "--prior",
        metavar="pancancer|FILE",
        help="Gene scores from other patients: those of 20 TCGA cancers (a download), a table of "
        "genes and signed scores, or a saved model.",
    ),
]
PriorExclude = Annotated[
    list[str] | None,
    Option(
        "--prior-exclude",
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
        if self.path is None:
            prior = sk.fetch_pancancer_prior(self.exclude)
        elif self.path.suffix.lower() == ".skops":
            prior = sk.Prior.from_model(sk.load_model(self.path))
        else:
            prior = sk.Prior(_read_scores(self.path))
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
    is_download = name is not None and bool(_PANCANCER.fullmatch(name))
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


def _read_scores(path: Path) -> "pd.DataFrame":
    """Read a table whose first column names genes, and whose other columns hold signed scores."""
    import pandas as pd

    from sksurvomics.io.tables import Reading, has_number, open_table

    table = open_table(path, Reading())
    if len(table.header) < 2 or has_number(table.header[1:]):
        table.fail(
            "a prior needs a row of column names, and then a gene and its score in each row."
        )
    columns = table.read([0], range(1, len(table.header)))
    scores = pd.DataFrame(columns.numbers, table.cleaned(columns)[0].to_numpy(), table.header[1:])
    # A results table has p-values and errors beside its scores, and they must not be averaged in.
    unsigned = scores.columns[~(scores < 0).any()]
    if len(unsigned) and scores.shape[1] > 1:
        table.fail(
            f"every column after the genes is taken as a signed score, but {listing(unsigned)} "
            "is never negative. Keep only z-scores or log hazard ratios."
        )
    return scores
