"""Which columns are an outcome, or were recorded during follow-up."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

ENDPOINTS = ("os", "dss", "css", "bcss", "pfs", "pfi", "dfs", "dfi", "rfs", "efs", "dmfs", "mfs")

_PART = "time|event|status|ind|days?|weeks?|months?|years?|units?|cens[a-z]*"
_OUTCOME = (
    "vital status|dead|died|deceased|alive|death|cens(or|ored|orship|oring)|futime|fustat"
    "|time to event|(days|months|years|time) to (death|last .*)|(death|last contact) days to"
    f"|(overall )?survival( ({_PART}))*|(death|follow up)( ({_PART}))+"
)
_FOLLOW_UP = re.compile(
    "^(time|status|days|months)$|(^|_)("
    "deaths?|dead|died|deceased|alive|living|vital|mortality|surv|surviv[a-z]*|censor[a-z]*|dod"
    "|events?|outcomes?|follow_?up|fu|last_(contact|seen|visit|known)|(time|days|months|years)_to"
    "|recurr[a-z]*|relaps[a-z]*|progress[a-z]*|respon(se|der|ded)|recist|benefit|dcb|bor|ttp"
    f"|new_(tumou?r|neoplasm)|(tumou?r|cancer|disease)_(status|free)|{'|'.join(ENDPOINTS)}"
    r")\d*(_|$)"
)
_BASELINE = re.compile(
    "(^|_)(prior|previous|history|family|baseline|birth|programmed|recurrence_score)(_|$)"
)
_MIN_PATIENTS = 15  # with fewer, a true covariate can match an outcome by chance
_NARROW = 50  # wider views are assays, and are screened by name alone


def name_key(name: object) -> str:
    """Return a column name in lower case, its words joined by underscores."""
    return "_".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", str(name)).lower()))


def is_follow_up(name: str) -> bool:
    """Say whether a clinical column's name describes something known only after baseline."""
    key = name_key(name)
    return bool(_FOLLOW_UP.search(key)) and not _BASELINE.search(key)


def outcome_names(columns: Iterable[str], endpoints: Iterable[str], *, genes: bool) -> list[str]:
    """Return the names that spell an endpoint's time or status.

    With ``genes``, a bare abbreviation such as ``EFS`` counts only beside its time column.
    """
    names = "|".join(name_key(name).replace("_", " ") for name in {*ENDPOINTS, *endpoints})
    pattern = f"_?({_OUTCOME}|(?P<endpoint>{names})(?P<part>( ({_PART}))*))\\W*"
    # A space in the patterns stands for any punctuation, or none.
    spells = re.compile(pattern.replace(" ", r"[\W_]*"), re.I).fullmatch
    found = [(column, match) for column in columns if (match := spells(column))]
    timed = {match["endpoint"].lower() for _, match in found if match["part"]}
    return [
        column
        for column, match in found
        if not genes or not match["endpoint"] or match["endpoint"].lower() in timed
    ]


def outcome_columns(table: pd.DataFrame, outcomes: pd.DataFrame, *, genes: bool) -> list[str]:
    """Return the columns of a view that hold an outcome, by their name or by their values."""
    endpoints = [name.removesuffix("_time") for name in outcomes if name.endswith("_time")]
    found = outcome_names(table.columns, endpoints, genes=genes)
    if endpoints and not (genes and table.shape[1] > _NARROW):
        outcomes = outcomes.reindex(table.index)
        pairs = [outcomes[[f"{name}_time", f"{name}_event"]].to_numpy().T for name in endpoints]
        found += [
            name
            for name, column in table.items()
            if name not in found
            and any(_is_time(column, time) or _is_status(column, event) for time, event in pairs)
        ]
    return found


def _is_time(column: pd.Series, time: np.ndarray) -> bool:
    """Say whether a column is the follow-up time, in any unit."""
    if not pd.api.types.is_numeric_dtype(column):
        return False
    values = column.to_numpy(np.float64, na_value=np.nan)
    known = ~np.isnan(values + time)
    values, time = values[known], time[known]
    varied = min(len(np.unique(values)), len(np.unique(time))) >= _MIN_PATIENTS
    return varied and abs(np.corrcoef(values, time)[0, 1]) > 0.999


def _is_status(column: pd.Series, event: np.ndarray) -> bool:
    """Say whether a column's two values, or its blanks, are the status."""
    known = ~np.isnan(event)
    codes, event = pd.factorize(column[known])[0], event[known] == 1
    filled = codes >= 0
    splits = [(filled, event)]
    if codes.max(initial=0) == 1:
        splits.append((codes[filled] == 1, event[filled]))
    return any(
        len(truth) >= _MIN_PATIENTS
        and min(truth.sum(), (~truth).sum()) >= 5
        and len(np.unique(guess == truth)) == 1
        for guess, truth in splits
    )
