"""The steps from each format of run folder to the next. No other code knows what an old one holds.

A step edits the content of a file as it is read, or all of a run's files together. The files
themselves stay as they are.
"""

from itertools import permutations
from typing import Any, Literal

import numpy as np
import pandas as pd

from sksurvomics.evaluation._patients import CHARACTERISTICS
from sksurvomics.evaluation._record import Json, table_to_json
from sksurvomics.evaluation._scoring import Record
from sksurvomics.metrics import with_interval
from sksurvomics.model_selection import bootstrap_concordance

Kind = Literal["design", "fold", "run"]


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
    run["design"] |= {"time_unit": None, "cause": None, "cause_name": None, "own_baselines": []}
    run["design"]["methods"] = {
        "baselines": "A baseline was a plain Cox model.",
        "intervals": "Scores were computed in each fold and averaged. Intervals and two-sided "
        "paired t-tests use the variance correction of Nadeau and Bengio (2003).",
    }


def _fold_to_2(fit: Json) -> None:
    fit.pop("cohort_risk", None)


def _design_to_3(run: Json) -> None:
    design, described = run["design"], run.pop("described")
    methods = design.setdefault("methods", {})
    if design["kind"] == "single split":
        methods["intervals"] = (
            f"Intervals of C are percentiles of {design['n_resamples']:,} bootstrap resamples of "
            f"the test {design['resampled']}. Models were compared by permutation tests on ranks."
        )
    for flag in "flexible_baselines", "patient_variance":
        design.pop(flag, None)
    table = pd.DataFrame(described["characteristics"], columns=CHARACTERISTICS)
    run["characteristics"] = table_to_json(
        table.set_index(CHARACTERISTICS[:2]).apply(pd.to_numeric)
    )
    run |= {"given": None, "stated": [], "references": {}, "ratios": {"": {}}}
    columns = ["variable", "level", "unit", "hazard_ratio", "ci_lower", "ci_upper", "p_value"]
    for model, rows in described["ratios"].items():
        table = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[3:], float))
        table.attrs["left_out"] = described["left_out"]
        run["ratios"][""][model] = table_to_json(table.set_index(columns[:2]))


def _fold_to_3(fit: Json) -> None:
    scores = fit.get("scores", {})
    # Only C had a standard error, so the other scores are plain means over folds or cohorts.
    fit["errors"] = {
        name: np.full(np.shape(scores[name]), np.nan).tolist()
        for name in ("uno_c_index", "integrated_brier", "auc", "brier")
        if name in scores and (scores[name] is not None or name not in ("auc", "brier"))
    }
    if fit.get("best_epoch", {}).get("valid_survival_loss") is not None:
        fit["log_hazard"] = fit["risk"]


def _run_to_3(run: Json, fits: list[Json], models: Json) -> None:
    """Keep the intervals of C in one test set or cohort, which were found in other ways."""
    record, design = Record.from_json(run, models, fits), run["design"]
    level, seed, count = (design[k] for k in ("confidence_level", "random_state", "n_resamples"))
    for held in record.cohorts:
        for a in held.predictions:
            for b in None, *held.predictions:
                own = record.score(a, held=held) if b is None else record.gain(a, b, held)
                found = with_interval(own[0], own[3], level, "identity" if b else "logit")
                run["stated"].append([held.cohort, a, b, *found, own.p_value])
    if len(record.sets) == 1 and (held := record.sets[0]).predictions:
        risks = {name: found.risk for name, found in held.predictions.items()}
        groups: Any = held.units if held.units.max() + 1 < len(held.units) else None
        drawn = bootstrap_concordance(held.outcome, risks, count, level, seed, groups=groups)
        for a in risks:
            bounds = drawn.ci_lower[a], drawn.ci_upper[a]
            run["stated"].append([None, a, None, drawn.c_index[a], *bounds])
        for a, b in permutations(risks, 2):
            pvalue = held.permutation_pvalue(a, b, count)
            run["stated"].append([None, a, b, *drawn.difference(a, b), None, pvalue])


#: By the format that each leads to.
MIGRATIONS: dict[int, dict[Kind, Any]] = {
    2: {"design": _design_to_2, "fold": _fold_to_2},
    3: {"design": _design_to_3, "fold": _fold_to_3, "run": _run_to_3},
}
FORMAT_VERSION = max(MIGRATIONS)


def migrate(kind: Kind, content: Json, **others: Any) -> Json:
    """Bring a file's content to the current format. One folder can hold files of several."""
    stored = content.get("format_version", 1)  # the first format did not mark its designs
    for version, steps in sorted(MIGRATIONS.items()):
        if version > stored and kind in steps:
            steps[kind](content, **others)
    return content
