"""What the cells of a status column mean: an event, censoring, or one of several causes.

A meaning is taken only from a declaration, from words in the tables below, or from a flag (1/0,
yes/no) under a name that leaves no doubt. Every other cell is handed back as unknown.
"""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from sksurvomics.core.leaks import name_key
from sksurvomics.core.recoding import relabelled
from sksurvomics.core.units import DAYS, unit_name
from sksurvomics.core.views import label
from sksurvomics.io.tables.cells import MISSING, NO_NUMBER, is_missing
from sksurvomics.io.tables.records import Records, categories

_DEATH = {"dead", "death", "died", "deceased"}
_RELAPSE = {"progressed", "progression", "recurred", "recurrence", "relapse", "relapsed"}
_ALIVE = {"alive", "living", "survived", "surviving", "survivor"}
_NOT = {"no", "not", "non", "without"}
_WORDS = dict.fromkeys([*_DEATH, *_RELAPSE, "event", "uncensored"], 1)
_WORDS |= dict.fromkeys([*_ALIVE, "censored", "censor", "censoring", "lost", "ltfu"], 0)
_LABELS = {
    "dead with tumor": 1,
    "alive or dead tumor free": 0,
    **dict.fromkeys(["disease free", "diseasefree", "progressionfree"], 0),
    **dict.fromkeys(["lost to follow up", "lost to followup", "lost to fu"], 0),
}
_FLAGS = dict.fromkeys(["1", "true", "t", "yes", "y"], 1)
_FLAGS |= dict.fromkeys(["0", "false", "f", "no", "n"], 0)
# A label with one of these words may be a reason for censoring, so it is no cause until declared.
_LIKE_CENSORING = {
    *(*_ALIVE, *_NOT, "censored", "censor", "censoring", "cens", "lost", "follow", "followup"),
    *("withdraw", "withdrawn", "withdrawal", "withdrew", "consent", "drop", "dropped", "dropout"),
    *("discontinued", "refused", "moved", "emigrated", "emigration", "transferred", "left", "lfu"),
    *("study", "trial", "end", "completed", "administrative", "admin", "cutoff", "contact", "fu"),
    *("ongoing", "active", "waiting", "remission", "stable", "free", "well", "ned", "awd"),
    *("ltf", "none", "ok"),
}
# Under these names, 1 is censored. A name that only hints at that leaves its flags in doubt:
# 'Censor' and 'cens' are 1 for the dead in some well-known data, and 0 in others.
_OPPOSITE = {*_ALIVE, "censored", "censorship", "cnsr"}
_HINTS = (
    *("cens", "cnsr", "csr", "aliv", "lives", " live ", "living", "surviv", "remission", " ned "),
    *("lost", "ltfu", "ongoing", "withdr", "revers", "invert", "noevent", "nonevent", "notdead"),
)
# '1', '1.0', '1:DECEASED' or '1 (death)'.
_NUMBERED = re.compile(r"(-?\d+)(?:[.,]0*)?(?:[eE]\+?0+)? ?((?:[:=(\[]|- ).*)?")
_UNKNOWN_CAUSE = "unknown"
UNNAMED = "survival"  # the endpoint of a plain 'time' and 'status'


def words_of(text: str) -> list[str]:
    """Return the words and numbers of a label, in lower case."""
    return re.findall(r"\d+|[^\W\d_]+", text.lower())


def legend_of(column: str) -> dict[str, str]:
    """Return what a column's name says of its codes, as in ``status (1=dead, 0=alive)``."""
    is_explicit = "=" in column
    legend = {}
    name, *remarks = re.split(r"[(),;\[\]:]" if is_explicit else r"[(),;\[\]]", column)
    for part in name, *remarks:
        words = words_of(part)
        codes = [at for at, word in enumerate(words) if word.isdecimal() and len(word) == 1]
        if not codes or codes[-2:] == [len(words) - 2, len(words) - 1]:  # 'event (0/1)'
            continue
        if codes[-1] == len(words) - 1:
            spans = zip([-1, *codes], codes, strict=False)  # 'dead=1 alive=0'
        else:
            spans = zip(codes, [*codes[1:], len(words)], strict=True)  # '1=dead 0=alive'
        for at, (start, end) in zip(codes, spans, strict=True):
            legend[words[at]] = " ".join(words[start + 1 : end])
            if words[at] in "01" and legend[words[at]] and unit_name(words[start + 1]) not in DAYS:
                is_explicit |= part in remarks or (at == start and words[at + 1] in _WORDS | _FLAGS)
    # A lone number, as in 'pfs2_event' or 'relapse (1 year)', is part of the name.
    is_legend = is_explicit or (len(legend) > 1 and "1" in legend)
    return {code: text for code, text in legend.items() if is_legend and text != "otherwise"}


class Status:
    """A status column, decoded.

    Attributes
    ----------
    event : Series
        1 for an event, 0 for censoring, and NaN where the cell is blank or unknown.
    unknown : Series
        The cells whose meaning is not certain.
    labels : list of str
        What the column holds, but for blanks.
    """

    def __init__(self, records: Records, column: str, endpoint: str, has_causes: bool = False):
        self.cells, self._endpoint = records.column(column), endpoint
        self._legend = legend_of(column)
        self._is_cbioportals = records.table.reading.portal == "cBioPortal"
        self._flags = _flags(column.partition("(")[0].replace("=", " ") if self._legend else column)
        codes = {cell: _code(cell) for cell in self.cells.unique()}
        stated = {_code(str(c)): v for c, v in (records.table.reading.status_codes or {}).items()}
        # Codes for a column of 1s and 2s must not turn round the 0s and 1s of its neighbour.
        held = {code for cell, code in codes.items() if not is_missing(cell, NO_NUMBER)}
        # 'None' is a blank among flags, but among words it may mean that there was no event.
        self._blanks = NO_NUMBER if any(code in _FLAGS for code in held) else MISSING
        if "0" in held - set(stated) and held <= set(self._flags):
            stated = {}
        declared = records.table.reading.declared(column).get("labels", {})
        stated |= {_code(str(old)): new for old, new in declared.items()}
        self._stated = {cell: stated[code] for cell, code in codes.items() if code in stated}
        meanings = {cell: self._meaning(cell, has_causes) for cell in codes}
        events = [c for c, meaning in meanings.items() if meaning == 1 and c not in self._stated]
        deaths = [cell for cell in events if _DEATH.intersection(words_of(self.name(cell)))]
        relapses = [cell for cell in events if _RELAPSE.intersection(words_of(self.name(cell)))]
        # Beside relapse, death is the same event only in progression-free survival and the like.
        if set(relapses) - set(deaths) and not (has_causes or endpoint.endswith("fs")):
            meanings |= dict.fromkeys(deaths)
        if has_causes and 0 not in meanings.values() and not self._stated:
            # Nothing is known to mean censored, so the lowest code may, or any unknown word.
            numbers = [cell for cell in events if _code(cell).isdecimal() and not self._legend]
            words = [c for c in events if c not in numbers and _said(self.name(c), "") is None]
            meanings |= dict.fromkeys([*sorted(numbers)[:1], *words])
        self.event = self.cells.map(meanings).astype(np.float64)
        self.unknown = self.cells[self.cells.isin([c for c in codes if meanings[c] is None])]
        self.labels = sorted({*self.cells[self.event.notna()], *self.unknown})

    def name(self, cell: str) -> str:
        """Return what a cell is called: by a declaration, its own words, or the legend."""
        number, words = _split(cell)
        if isinstance(stated := self._stated.get(cell), str):
            return stated
        return (words.strip(":=-()[] ") or self._legend.get(number, number)) if number else cell

    def _meaning(self, cell: str, has_causes: bool) -> float | None:
        """Return 1, 0, NaN for a blank, or None for a cell that cannot be read with certainty."""
        name, (number, words) = self.name(cell), _split(cell)
        if cell in self._stated and not isinstance(self._stated[cell], str):
            name = label(self._stated[cell])  # None, like "", spells a blank
        if is_missing(name, self._blanks):
            # A legend may call a code unknown. If it gives it no words, it was not understood.
            return None if number and not name and cell not in self._stated else np.nan
        if cell in self._stated:
            return _FLAGS.get(name, _said(name, "", 1 if has_causes else None))
        said = self._flags.get(_code(name), _said(name, "" if has_causes else self._endpoint))
        if has_causes and name not in _FLAGS and (said is None or name.lower().startswith("non")):
            said = 1 if _is_cause(name) else None  # 'non-relapse' may be short for such a death
        if number and words:  # cBioPortal's 1 is always the event. '1:LIVING' contradicts itself.
            flag = self._flags.get(number, 1 if has_causes else None)
            is_sure = said == flag or (said is None and self._is_cbioportals)
            return flag if is_sure else None
        if number and self._legend and number not in self._legend:
            # '(1=death)' leaves 0 for the opposite.
            is_pair = {number, *self._legend} == {"0", "1"}
            other = self._meaning(min(self._legend), False) if is_pair else None
            return None if other is None else 1 - other
        return said

    def causes(self) -> tuple[pd.Series, dict[int, str]]:
        """Return each event's cause as a code, 0 for the censored, and the name of each code."""
        return _numbered(self.event, self.cells, self.name)


def _is_cause(name: str) -> bool:
    """Say whether a label is a cause's number, or words that cannot be a reason for censoring."""
    words = set(filter(str.isalpha, words_of(name)))
    if not words:
        return name.isdecimal()
    return not words & _LIKE_CENSORING or bool(words & {*_DEATH, "mortality"})


def _flags(column: str) -> dict[str, int]:
    """Return what 1 and 0, or yes and no, mean under a name; nothing if that is in doubt."""
    words = name_key(column).split("_")
    is_negated = words.count("no") > words.count("yes") or (_NOT - {"no"}).intersection(words)
    is_half_a_legend = "=" in column or ("0" in words and "1" not in words)
    rest = " ".join(word for word in words if word not in (*_OPPOSITE, "survival"))
    is_hinted = any(hint in f" {rest} " for hint in _HINTS) or words[-1].endswith(("free", "cns"))
    if is_negated or is_half_a_legend or is_hinted:
        return {}
    if _OPPOSITE.intersection(words):
        # In CDISC's CNSR, each reason for censoring has a number.
        reasons = dict.fromkeys("23456789" if "cnsr" in words else "", 0)
        flags = {flag: 1 - value for flag, value in _FLAGS.items()} | reasons
        return flags if {*_DEATH, "event"}.isdisjoint(words) else {}
    if {"survival", "vital", "free"}.intersection(words) and words[-1] != "event":
        return {"1": 1, "0": 0}  # a yes may be to the event, or to the lack of it
    return _FLAGS


def _said(text: str, endpoint: str, otherwise: int | None = None) -> int | None:
    """Return what the words of a label say: 1 for an event, and 0 for censoring."""
    words, marks = words_of(text), set(text).difference(" /,.:;()[]_-")
    # A number or a sign can turn the words round, as in 'deceased=0' and 'relapse (-)'.
    if not "".join(marks).isalpha() or text.rstrip(")] ").endswith("-"):
        return otherwise
    if " ".join(words) in _LABELS:
        return _LABELS[" ".join(words)]
    is_plain = words[0] != "death" or set(words[1:2]) <= {"of", "from", "due", "by", "with"}
    if endpoint in ("os", UNNAMED) and is_plain and words[-1] not in (*_FLAGS, "free"):
        # Of any death, the first word tells: 'AWD (alive with disease)', 'Died of other causes'.
        if words[0] in (*_ALIVE, "ned", "awd") and _DEATH.isdisjoint(words):
            return 0
        if words[0] in (*_DEATH, "dod", "doc") and _ALIVE.isdisjoint(words):
            return 1
    if endpoint == "os" and _RELAPSE.intersection(words):
        return otherwise
    is_negated = words[0] in _NOT or words[-1] == "free"
    if is_negated:
        words = words[1:] if words[0] in _NOT else words[:-1]
    meanings = {_WORDS.get(word) for word in words if word != "or"}
    # 'No relapse or death' is censored, but 'non-relapse death' is not.
    if len(meanings) != 1 or (is_negated and len(words) > 1 and "or" not in words):
        return otherwise
    meaning = meanings.pop()
    if meaning is None:
        return otherwise
    return 1 - meaning if is_negated else meaning


def split_by_cause(
    records: Records, column: str, event: pd.Series
) -> tuple[pd.Series, dict[int, str]]:
    """Split events by a column such as the cause of death, and return the codes and their names."""
    cells = records.column(column).reindex(event.index, fill_value="")
    declared = records.table.reading.declared(column).get("labels", {})
    labels = categories(relabelled(cells, declared).fillna("").map(label))
    # The living may have a label of their own, such as 'Living' or 0, but not a cause.
    causes = [
        c for c in labels[event > 0].dropna().unique() if _FLAGS.get(_code(c), _said(c, "")) != 0
    ]
    if len(wrong := cells[(event == 0) & labels.isin(causes)]):
        problem = f"the cause {wrong.iloc[0]!r} is given for a patient who is censored."
        records.fail(f"{problem} Correct the cause or the status.", wrong)
    if count := ((event > 0) & ~labels.isin(causes)).sum():
        records.table.note(
            "read", f"{count} event(s) have no {column!r}, so it is {_UNKNOWN_CAUSE!r}."
        )
    labels = labels.where(labels.isin(causes), _UNKNOWN_CAUSE)
    if event.max() <= 1:
        return _numbered(event, labels, lambda cell: _split(cell)[1].lstrip(": ") or _code(cell))
    names = labels[event > 0].groupby(event).unique()  # the status has the codes
    if (names.map(len) > 1).any():
        records.table.fail("a code of the status has several causes.", column=column)
    return event, {int(code): name[0] for code, name in names.items()}


def _numbered(
    event: pd.Series, cells: pd.Series, name_of: Callable[[str], str]
) -> tuple[pd.Series, dict[int, str]]:
    """Give each name a code: its cells' own number, or else the next free one, by the alphabet."""
    cells = cells[event == 1]
    names = categories(cells.map(name_of)).fillna(_UNKNOWN_CAUSE)
    codes: dict[str, int] = {}
    for cell, name in sorted(set(zip(cells, names, strict=True))):
        if (number := int(_split(cell)[0] or 0)) > 0 and number not in codes.values():
            codes.setdefault(name, number)
    for name in sorted(set(names) - set(codes), key=str.casefold):
        codes[name] = max(codes.values(), default=0) + 1
    return event.mask(event == 1, names.map(codes)), {code: name for name, code in codes.items()}


def _split(cell: str) -> tuple[str, str]:
    """Return a cell's leading whole number, if it has one, and its words."""
    match = _NUMBERED.fullmatch(cell)
    return (match[1], match[2] or "") if match else ("", cell)


def _code(cell: str) -> str:
    """Return the same text for '1' and '1.0', and for 'Dead.' and 'dead'."""
    number, words = _split(cell)
    return number if number and not words else cell.casefold().rstrip(".")
