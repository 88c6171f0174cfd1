"""A comparison's test of whether the omics holds information, and what follows from it."""

from typing import Literal

import pandas as pd

from sksurvomics.core.gene_sets import GeneSets
from sksurvomics.core.messages import gist
from sksurvomics.core.views import SEPARATOR, STRATA, UNNAMED, side_by_side
from sksurvomics.evaluation._added_value import added_value
from sksurvomics.evaluation._fingerprint import Json
from sksurvomics.evaluation._sample import Sample
from sksurvomics.model_selection import ALPHA, ENOUGH_GROUPS

Information = Literal["shown", "not shown", "too few events", "no omics", "not tested"]

_COLUMNS = ["statistic", "pvalue", "pvalue_adjusted", "n_features"]
_FEW_EVENTS = 30  # with fewer, the test misses even a strong effect more often than not


def run_test(sample: Sample, sets: GeneSets | None = None) -> Json:
    """Return the rows of ``added_value`` as they are stored, or why there are none."""
    data, groups = sample.data, sample.groups
    if data.omics == [UNNAMED] and sets is None:
        return {"rows": {}, "why_not": "X does not name its columns as 'view__feature'"}
    if not data.omics and sets is None:
        return {"rows": {}, "why_not": None}
    X = data.X
    if groups is not None and groups.max() + 1 < ENOUGH_GROUPS:
        # Within sites, a batch effect cannot pass for biology.
        sites = pd.DataFrame({f"{STRATA}{SEPARATOR}group of compare": groups}, X.index)
        X, groups = side_by_side([X, sites]), None
    try:
        table = added_value(X, sample.outcome, sets, cause=sample.cause, groups=groups)
    except ValueError as error:  # such as text in a view, which a user's own model may accept
        if sets is not None:
            raise
        return {"rows": {}, "why_not": f"the test failed: {gist(str(error)).rstrip('.')}"}
    return {"rows": table.to_dict("index"), "why_not": None}


def information_table(run: Json) -> pd.DataFrame:
    """Return the stored test as ``added_value`` gave it; ``attrs["why_not"]`` if it is empty."""
    table = tested_rows(run["added_value"]["rows"], "view")
    table.attrs["why_not"] = run["added_value"]["why_not"]
    return table


def tested_rows(rows: Json, kind: str) -> pd.DataFrame:
    """Return the stored rows of views or gene sets."""
    table = pd.DataFrame(rows.values(), pd.Index(list(rows), name=kind), _COLUMNS, dtype=float)
    return table.astype({"n_features": int})


def information_found(run: Json) -> Information:
    """Say what the test found, for all views together."""
    test, few = run["added_value"], run["cohort"]["n_events"] < _FEW_EVENTS
    if not test["rows"]:
        return "not tested" if test["why_not"] else "no omics"
    if (pvalue := test["rows"]["all"]["pvalue"]) is not None and pvalue < ALPHA:
        return "shown"
    return "too few events" if few or pvalue is None else "not shown"
