"""The steps from each format of run folder to the next. No other code knows what an old one holds.

A step edits the content of a file as it is read. The files themselves stay as they are.
"""

from collections.abc import Callable
from typing import Literal

from sksurvomics.evaluation._fingerprint import Json

Kind = Literal["design", "fold"]


def _design_to_2(run: Json) -> None:
    release = run["versions"]["sksurvomics"]
    run["entry"] = run["weight"] = None
    run["cohort"]["n_rows"] = run["cohort"]["n_patients"]
    for fold in run["folds"]:
        fold["cohort"] = None
    run["added_value"] = {
        "rows": {},
        "why_not": f"this run was made by sksurvomics {release}, which had no such test. Its "
        "default baselines were also plain Cox models, which a flexible model can beat without any "
        "omics. Run the comparison again, into a new folder",
    }
    run["described"] = {"characteristics": [], "ratios": {}, "left_out": []}
    run["gene_sets"] = {}
    run["design"] |= {
        "time_unit": None,
        "cause": None,
        "cause_name": None,
        "own_baselines": [],
        "flexible_baselines": False,
        "patient_variance": False,
    }


def _fold_to_2(record: Json) -> None:
    if "scores" in record:
        record["scores"] |= {"auc": None, "brier": None}


#: By the format that each leads to.
MIGRATIONS: dict[int, dict[Kind, Callable[[Json], None]]] = {
    2: {"design": _design_to_2, "fold": _fold_to_2},
}
FORMAT_VERSION = max(MIGRATIONS)


def migrate(kind: Kind, content: Json) -> Json:
    """Bring a file's content to the current format. One folder can hold files of several."""
    stored = content.get("format_version", 1)  # the first format did not mark its designs
    for version, steps in sorted(MIGRATIONS.items()):
        if version > stored and kind in steps:
            steps[kind](content)
    return content
