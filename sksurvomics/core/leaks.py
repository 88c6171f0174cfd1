"""Which columns are an outcome, or were recorded during follow-up."""

import math
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

ENDPOINTS = ("os", "dss", "css", "bcss", "pfs", "pfi", "dfs", "dfi", "rfs", "efs", "dmfs", "mfs")

_PART = "time|event|entry|competing cause|status|ind|days?|weeks?|months?|years?|units?|cens[a-z]*"
_OUTCOME = (
    "vital status|dead|died|deceased|alive|death|cens(or|ored|orship|oring)|futime|fustat"
    "|time to event|(days|months|years|time) to (death|last .*)|(death|last contact) days to"
    f"|(overall )?survival( ({_PART}))*|(death|follow up)( ({_PART}))+"
)
_FOLLOW_UP = re.compile(
    "^(time|status|days|months|duration|time_(days|months|years))$|(^|_)("
    "deaths?|dead|died|deceased|alive|living(?!_(alone|situation))|vital(?!_capacity)|mortality"
    "|surv|surviv(?!in(_|$))[a-z]*|censor[a-z]*|dod|cod|events?|outcomes?|(last)?follow_?up"
    "|(?<!5_)fu|lt?fu|last_(contact|seen|visit|known)|(time|days|months|years)_to|tt[defp]"
    "|recurr[a-z]*|relaps[a-z]*|progress[a-z]*|respon(se|der|ded)|recist|benefit|dcb|[bd]or|orr"
    "|(treatment|therapy)_duration|(time_on|duration_of)_(treatment|therapy)|[dl]rfs|idfs|lfs"
    "|current_age|age_(current|now|at_(last|end|exit))"
    f"|new_(tumou?r|neoplasm)|(tumou?r|cancer|disease)_(status|free)|{'|'.join(ENDPOINTS)}"
    r")\d*(_|$)"
)
# 'prior_relapse' is baseline, but 'days_from_baseline_to_death' only starts there.
_BASELINE = re.compile(
    "(^|_)(prior|previous|history|family|programmed|recurrence_score"
    "|ex_vivo|in_vitro|[ie]c50|(immune|damage|stress|interferon|inflammatory)_response"
    "|(?<!from_)(?<!since_)(baseline|birth)(?!_to_))(_|$)"
)
_MIN_PATIENTS = 15  # with fewer, a true covariate can match an outcome by chance
_MIN_MINORITY = 5  # so can one that sets fewer patients apart
_NARROW = 50  # in a wider view, only the suspects of a quick look are examined
_PAIR_PATIENTS = 2000  # enough to see a pair of columns that give the time
_QUICK_LOOK = 16  # patients with an event, and as many without


def name_key(name: object) -> str:
    """Return a column name in lower case, its words joined by underscores."""
    if isinstance(name, str) and name.isalnum() and name.isupper():  # most genes; saves the search
        return name.lower()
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
    outcomes = outcomes.reindex(table.index)
    wide = genes and table.shape[1] > _NARROW
    odds = 500 * (table.shape[1] if wide else 1)
    for endpoint in endpoints:
        time, event = outcomes[[f"{endpoint}_time", f"{endpoint}_event"]].to_numpy().T
        suspects = table.loc[:, _suspects(table.to_numpy(), time, event)] if wide else table
        found += [
            name
            for name, column in suspects.items()
            if name not in found
            and (_is_time(column, time, odds) or _is_status(column, event, odds))
        ]
        if not wide:
            entry = outcomes.get(f"{endpoint}_entry")
            for span in [time] if entry is None else [time, time - entry.to_numpy()]:
                found += _later_of_pairs(table.drop(columns=found), span)
    return found


def _later_of_pairs(table: pd.DataFrame, time: np.ndarray) -> list[str]:
    """Return the columns that give the time away with another, as a later age does with a first."""
    rows = np.flatnonzero(~np.isnan(time))[:_PAIR_PATIENTS]
    numbers = table.iloc[rows].select_dtypes("number").astype(np.float64)
    numbers = numbers.where(np.isfinite(numbers))
    if numbers.shape[1] < 2 or len(rows) < _MIN_PATIENTS:
        return []
    known = numbers.notna().to_numpy(np.float64)
    x, t = (numbers - numbers.mean()).fillna(0).to_numpy(), time[rows, None] - time[rows].mean()
    with np.errstate(all="ignore"):
        # Sums of squares and products for each pair (a, b), over the patients who have both.
        n, sum_a, sum_t = known.T @ known, x.T @ known, (known * t).T @ known
        aa, ab = (x * x).T @ known - sum_a**2 / n, x.T @ x - sum_a * sum_a.T / n
        at, tt = (x * t).T @ known - sum_a * sum_t / n, (known * t * t).T @ known - sum_t**2 / n
        determinant = aa * aa.T - ab**2
        slope = (at * aa.T - at.T * ab) / determinant  # of a, in the regression of time on both
        explained = (slope * at + slope.T * at.T) / tt
        by_chance = np.clip(1 - explained, 0, 1) ** ((n - 3) / 2) * n.size
        # Ages in whole years fit less closely, but their slopes are still equal and opposite.
        difference = np.abs(slope + slope.T) < 0.1 * np.abs(slope)
        leaks = (explained > np.where(difference, 0.7, 0.98)) & (by_chance < 1e-6)
        leaks &= (n >= _MIN_PATIENTS) & (determinant > 1e-9 * aa * aa.T)
        # Where one column fits alone, the other is no part of it.
        leaks &= (1 - explained) < 0.5 * (1 - np.maximum(at**2 / aa, at.T**2 / aa.T) / tt)
    return numbers.columns[(leaks & ((slope > 0) | (slope.T < 0))).any(axis=1)].tolist()


def _suspects(values: np.ndarray, time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Mark the columns that follow the time or the status closely in a few patients."""
    sides = [np.flatnonzero((event == flag) & ~np.isnan(time))[:_QUICK_LOOK] for flag in (0, 1)]
    rows = np.concatenate(sides)
    if len(rows) < _MIN_PATIENTS:
        return np.zeros(values.shape[1], dtype=bool)
    block = np.nan_to_num(values[rows], copy=False)
    time, event = time[rows], event[rows]
    # The last is a time of death, blank for the living.
    targets = np.array([time, np.log1p(time), event, time * event], dtype=block.dtype)
    with np.errstate(all="ignore"):
        block -= block.mean(axis=0)
        targets -= targets.mean(axis=1, keepdims=True)
        sizes = np.outer(np.linalg.norm(targets, axis=1), np.linalg.norm(block, axis=0))
        return (np.abs(targets @ block) > 0.9 * sizes).any(axis=0)


def _is_time(column: pd.Series, time: np.ndarray, odds: int) -> bool:
    """Say whether a column is the follow-up time, in any unit, on any scale or in bins."""
    if not pd.api.types.is_numeric_dtype(column):
        return False
    values = column.to_numpy(np.float64, na_value=np.nan)
    known = np.isfinite(values + time)
    values, time = values[known], time[known]
    counts = np.unique(values, return_counts=True)[1]
    if len(np.unique(time)) < _MIN_PATIENTS:
        return False
    if len(counts) >= _MIN_PATIENTS and abs(np.corrcoef(values, time)[0, 1]) > 0.99:
        return True
    steps = np.diff(values[np.argsort(time)])
    apart = min(len(values) - counts.max(), len(values) // 2)
    return not steps.min() < 0 < steps.max() and _beyond_chance(len(values), apart, 2, odds)


def _is_status(column: pd.Series, event: np.ndarray, odds: int) -> bool:
    """Say whether a column's values, or its blanks, tell who is censored or has any one cause."""
    known = ~np.isnan(event)
    codes, event = pd.factorize(column[known])[0], event[known]
    filled = codes >= 0
    return any(
        not np.isin(labels[truth], labels[~truth]).any()
        and _beyond_chance(len(truth), truth.sum(), len(np.unique(labels)), odds)
        for status in (event == code for code in np.unique(event))
        for labels, truth in ((filled, status), (codes[filled], status[filled]))
    )


def _beyond_chance(n: int, k: int, n_levels: int, odds: int) -> bool:
    """Say whether the odds are against a column's levels picking out k of n patients by chance."""
    enough = n >= _MIN_PATIENTS and min(k, n - k) >= _MIN_MINORITY
    return bool(enough and math.comb(n, k) > odds * 2**n_levels)
