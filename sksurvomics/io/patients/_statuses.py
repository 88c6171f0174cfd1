"""What the cells of a status column mean: an event, censoring, or one of several causes."""

import re

import numpy as np
import pandas as pd

from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.io.patients._clinical import categories
from sksurvomics.io.patients._endpoints import UNNAMED
from sksurvomics.io.tables import NO_NUMBER, Records, is_missing

_REVERSED = re.compile("(.*_)?censor(ed|ship)|(is_)?(alive|living|survived)(_status)?")
# A legend in a column's name, such as '(1=dead, 0=alive)' or 'drfs_1_event_0_censored'.
_LEGEND = re.compile(
    r"(?<![\d.])([012])\s*[=:_]\s*([a-z]+(?: [a-z]+)*)|([a-z]+)\s*=\s*([012])\b(?!\s*=)"
)
# Where the endpoint is death from any cause: 'AWD (alive with disease)', 'Died of other causes'.
_ALIVE = re.compile("(alive|living|ned|awd)(_.*)?")
_DEAD = re.compile("(dead|died|deceased|death|dod|doc)(_.*)?")
_YES, _NO = "1 true t yes y", "0 false f no n"
_EVENT = (
    "event dead death deceased died progressed progression recurred recurrence "
    "recurred_progressed relapse relapsed dead_with_tumor"
)
_CENSORED = (
    "censored no_event alive living not_progressed no_progression progression_free "
    "progressionfree disease_free diseasefree not_recurred no_recurrence recurrence_free "
    "not_relapsed no_relapse relapse_free alive_or_dead_tumor_free"
)
_FLAGS = dict.fromkeys(_YES.split(), 1) | dict.fromkeys(_NO.split(), 0)
_WORDS = dict.fromkeys(_EVENT.split(), 1) | dict.fromkeys(_CENSORED.split(), 0)
_UNKNOWN_CAUSE = "unknown"


def decode_status(records: Records, column: str, endpoint: str = "") -> tuple[pd.Series, pd.Series]:
    """Return a column as 1 (event), 0 (censored) or NaN, and the cells that mean none of these."""
    cells = records.column(column)
    stated = {_code(str(code)): v for code, v in (records.table.reading.status_codes or {}).items()}
    found = {cell: _code(cell) for cell in cells.unique() if not is_missing(cell, NO_NUMBER)}
    flags = _FLAGS
    if _REVERSED.fullmatch(name_key(re.sub(r"\(.*\)", "", column))):
        flags = {flag: 1 - value for flag, value in _FLAGS.items()}
    flags = flags | _legend(column)
    if endpoint in ("os", UNNAMED):
        flags |= {code: 0 for code in found.values() if _ALIVE.fullmatch(code)}
        flags |= {
            code: 1 for code in found.values() if _DEAD.fullmatch(code) and code not in _WORDS
        }
    # Codes for a column of 1s and 2s must not turn round the 0s and 1s of its neighbour.
    if "0" not in found.values() or "0" in stated:
        meanings = flags | _WORDS | stated
    else:
        meanings = stated | flags | _WORDS
    values = cells.map({cell: meanings.get(code) for cell, code in found.items()})
    unknown = [cell for cell, code in found.items() if code not in meanings]
    return values.astype(np.float64), cells[cells.isin(unknown)]


def read_status(records: Records, column: str, endpoint: str) -> pd.Series:
    """Return a column as 1 (event), 0 (censored) or NaN, and refuse any other coding."""
    values, unknown = decode_status(records, column, endpoint)
    if len(unknown):
        found = sorted(c for c in records.column(column).unique() if not is_missing(c, NO_NUMBER))
        records.fail(
            f"the status {unknown.iloc[0]!r} is neither 1 (event) nor 0 (censored); the column "
            f"holds {listing(found, 8)}. Recode it, or say what each code means, as in "
            "status_codes={'1': 0, '2': 1, '9': None}. If these are competing causes, pass "
            f"causes=[{endpoint!r}].",
            unknown[:1] if len(unknown) > len(values) / 10 > 2 else unknown,
        )
    return values


def has_cause_codes(records: Records, column: str) -> bool:
    """Say whether a status holds 0 and whole numbers above 1, and nothing else."""
    codes = {_code(c) for c in records.column(column).unique() if not is_missing(c, NO_NUMBER)}
    return "0" in codes and bool(codes - {"0", "1"}) and all(map(str.isdecimal, codes))


def read_coded_causes(records: Records, column: str) -> tuple[pd.Series, dict[int, str]]:
    """Return a status that names each event's cause as codes, 0 for censored, and their labels."""
    status, _ = decode_status(records, column)
    cells = records.column(column)
    stated = {_code(str(code)) for code in records.table.reading.status_codes or {}}
    blank = cells.map(lambda cell: is_missing(cell, NO_NUMBER) or _code(cell) in stated)
    event = (status != 0).astype(np.float64).mask(status.isna() & blank)
    if (event == 1).sum() == event.count() and not all(
        map(str.isdecimal, map(_code, cells[~blank]))
    ):
        records.table.note(
            "dropped",
            f"no value of {column!r} reads as censored, so each is a cause. If one means "
            "censored, say so, as in status_codes={'waiting': 0}.",
        )
    return _numbered(records, event, cells)


def read_cause_column(
    records: Records, column: str, event: pd.Series
) -> tuple[pd.Series, dict[int, str]]:
    """Split events by a column such as the cause of death, and return the codes and labels."""
    cells = records.column(column).reindex(event.index, fill_value="")
    labels = categories(cells)
    if (unknown := (event > 0) & labels.isna()).any():
        text = f"{unknown.sum()} event(s) have no {column!r}; their cause is {_UNKNOWN_CAUSE!r}."
        records.table.note("read", text)
    # The living may have a label of their own, such as 'Living' or 0, but not a cause.
    causes = [
        c for c in labels[event > 0].dropna().unique() if (_FLAGS | _WORDS).get(_code(c)) != 0
    ]
    if len(wrong := cells[(event == 0) & labels.isin(causes)]):
        records.fail(
            f"the cause {wrong.iloc[0]!r} is given for a patient who is censored. Correct the "
            "cause or the status.",
            wrong,
        )
    labels = labels.where(labels.isin(causes), _UNKNOWN_CAUSE)
    if event.max() > 1:  # the status has its own codes, and the column labels them
        names = labels[event > 0].groupby(event).unique()
        if (names.map(len) > 1).any():
            records.table.fail("a code of the status has several causes.", column=column)
        return event, {int(code): name[0] for code, name in names.items()}
    return _numbered(records, event, labels)


def _numbered(
    records: Records, event: pd.Series, cells: pd.Series
) -> tuple[pd.Series, dict[int, str]]:
    """Give each cause a code: its own number if it has one, and otherwise by the alphabet."""
    labels = categories(cells[event == 1]).fillna(_UNKNOWN_CAUSE)
    codes = {}
    for name in labels.unique():
        if number := re.fullmatch(r"(-?\d+)(?:[.,]0*)?(?: ?:.*)?", name):
            codes[name] = int(number[1])
    if negative := [name for name, code in codes.items() if code < 1]:
        problem = f"{negative[0]!r} is not the number of a cause. Number the causes from 1."
        records.fail(problem, cells[labels.index[labels.isin(negative)]])
    names = {code: name.partition(":")[2].strip() or str(code) for name, code in codes.items()}
    for name in sorted(set(labels) - set(codes), key=str.casefold):
        codes[name] = max(codes.values(), default=0) + 1
        names[codes[name]] = name
    return event.mask(event == 1, labels.map(codes)), names


def _legend(column: str) -> dict[str, int]:
    """Return what a column's name says that its numbers mean."""
    pairs = ((a or d, name_key(b or c)) for a, b, c, d in _LEGEND.findall(column.lower()))
    words = _WORDS | {"censor": 0, "censoring": 0}
    legend = {number: words[word] for number, word in pairs if word in words}
    if len(legend) == 1 and (number := next(iter(legend))) in "01":
        legend[str(1 - int(number))] = 1 - legend[number]
    return legend


def _code(cell: str) -> str:
    """Return a status as '1' for '1.0' and '1:DECEASED', and as 'dead' for 'Dead.'."""
    if match := re.fullmatch(r"([01]) ?:(.*)", cell):
        # '1:LIVING' contradicts itself, and so is left for the user to settle.
        agrees = _WORDS.get(name_key(match[2].lower())) != 1 - int(match[1])
        return match[1] if agrees else cell
    if match := re.fullmatch(r"(-?\d+)([.,]0*)?([eE]\+?0+)?", cell):
        return match[1]
    return cell if re.search(r"\d", cell) else name_key(cell.lower())
