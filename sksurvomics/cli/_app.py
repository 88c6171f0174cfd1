"""The application, and the options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import sksurvomics as sk
from sksurvomics.cli._checks import Mistake, items
from sksurvomics.cli._console import say, tell, working
from sksurvomics.core.messages import listing
from sksurvomics.core.walker import walk
from sksurvomics.presets import PRIOR_PRESETS

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from sksurvomics.core.prior import Prior

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help starts faster
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

_PANCANCER = ("pancancer", "pan-cancer", "pan_cancer")

MoreCohorts = Annotated[
    list[str] | None,
    Argument(metavar="[COHORT]...", help="More cohorts. Each gets its own scale and baseline."),
]
JoinEndpoints = Annotated[
    list[str] | None,
    Option(metavar="NAME,NAME", help="Each cohort gives the first of these endpoints that it has."),
]
Endpoint = Annotated[
    str | None,
    Option("--endpoint", "-e", metavar="NAME", help="By default the model's, the only one, or os."),
]
Strata = Annotated[
    str | None, Option(metavar="COLUMN", help="A clinical column, such as site, to stratify by.")
]
Complete = Annotated[bool, Option("--complete", help="Keep only patients who have every view.")]
Cause = Annotated[
    str | None,
    Option(metavar="NAME", help="With competing causes, the one to predict, or its code."),
]
Exclude = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Clinical columns to leave out of the models."),
]
References = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN|FILE", help="A score in use, or a table of gene weights, to test against."
    ),
]
Weights = Annotated[
    str | None, Option(metavar="COLUMN", help="A clinical column of sampling weights; no feature.")
]
Times = Annotated[
    list[str] | None,
    Option("--times", "-t", metavar="T", help="As in 1y,5y or 60m, or in the outcome's own unit."),
]
Given = Annotated[
    str | None,
    Option(metavar="T", help="Be about those who are event-free at T. Times still count from 0."),
]
GeneSetFile = Annotated[
    Path | None, Option(metavar="FILE", help="A GMT file of gene sets, to test and to report.")
]
SignatureSize = Annotated[
    int | None, Option(min=1, metavar="N", help="The size of a signature; 20 by default.")
]
SameCaseMix = Annotated[
    bool, Option("--same-case-mix", help="State that they are on average like the training ones.")
]
Output = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="For the report, figures and tables.")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Fixes every result.")]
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
    Option(metavar="CANCER", help="To leave out of that prior: your own, for TCGA patients."),
]


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"sksurvomics {sk.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Predict survival from omics views and clinical data.

    Start with: sksurvomics demo --output demo/
    """


def prior_files(name: str | None, exclude: list[str] | None, presets: Sequence[str]) -> list[Path]:
    """Check ``--prior`` and ``--prior-exclude``, and return any file that will be read."""
    is_download = str(name).lower() in _PANCANCER
    if exclude and not is_download:
        raise Mistake("--prior-exclude goes with --prior pancancer.")
    if name is not None and not set(presets) & set(PRIOR_PRESETS):
        raise Mistake(f"--prior needs one of the presets {', '.join(PRIOR_PRESETS)}.")
    if name is None or is_download:
        return []
    if not Path(name).expanduser().is_file():
        raise Mistake(f"There is no file {name!r}. --prior takes pancancer, a table or a model.")
    return [Path(name).expanduser()]


def load_prior(name: str | None, exclude: list[str] | None) -> "Prior | None":
    """Read or download any prior, and say what it is and whom to cite."""
    if name is None:
        return None
    is_download = name.lower() in _PANCANCER
    prior = sk.fetch_pancancer_prior(items(exclude)) if is_download else sk.read_prior(name)
    sources = f"{len(prior.sources)} TCGA cancers" if is_download else listing(prior.sources)
    tell(f"The prior scores {len(prior.features):,} features, from {sources}.")
    if prior.credit:
        say(f"For the prior, please cite {prior.credit}.")
    return prior


def make_preset(name: str, seed: int, prior: "Prior | None", size: int | None) -> "BaseEstimator":
    """Return the preset that ``--model``, ``--prior`` and ``--n-features`` describe."""
    model = sk.make_model(name, random_state=seed, prior=prior)
    return model if size is None else model.set_params(cox__n_features=size)


def say_trust(model: "BaseEstimator") -> None:
    """Print how far a fitted model trusts any prior, for each view and cause."""
    parts = walk(model)
    for cause, member in (parts.members or {"": parts}).items():
        head = next(iter(member.wrappers), member.head)
        for view, trust in head.prior_trust_.items() if getattr(head, "prior", None) else ():
            where = f"{view}, {cause}" if cause else view
            say(f"Trust in the prior ({where}): {trust:.0%}, the chance that it applies.")


def load_survival_model(path: Path) -> tuple["BaseEstimator", list[str]]:
    """Open a saved model that can take a cohort's tables, and return the columns that it needs."""
    from sksurvomics.core.matching import fitted_columns
    from sksurvomics.core.views import UNNAMED, view_positions
    from sksurvomics.transfer import needed_columns

    model = sk.load_model(path)
    columns = fitted_columns(model)
    if columns is None or UNNAMED in view_positions(list(columns)) or not hasattr(model, "predict"):
        raise ValueError(f"{path} is not a survival model fitted on 'view__feature' columns.")
    return model, list(needed_columns(model))


def write_page(result: Any, folder: Path, title: str, notes: list[str]) -> None:
    """Write a result's page with its figures and tables, and say where."""
    with working("Drawing the report"):
        page = result.to_html(folder / "report.html", export=folder, title=title, notes=notes)
    say(f"Tables and figures: {folder}")
    say(f"Report:             {page}")
