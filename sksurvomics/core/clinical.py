"""The few other ways of writing a clinical name, label or unit that cannot be mistaken.

Labels are in lower case here. Whatever these rules do not settle, the user declares.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksurvomics.core.leaks import name_key
from sksurvomics.core.units import DAYS, unit_name

#: Where a stage lies: the letter T, N or M if it has one, its numeral, and its substage.
Place = tuple[str, int, str]

_STAGE = re.compile(
    r"(?:(?:ajcc|figo|who|iss)[ _]?)?(?:(?:stage|grade|g)[ _]?|y?[cp]?(?P<tnm>[tnm])[ _]?)?"
    r"(?P<numeral>iv|i{1,3}|\d)(?P<part>(?:[a-d]\d?)?)(?:mic?| ?\(.*\))?"
)
# A sign, a decimal mark and a comparison are no punctuation.
_PUNCTUATION = re.compile(r"(?<=[a-z])(?:[ _.,/]+|-)(?=[a-z\d])")
_UNKNOWN = {"", "na", "n/a", "nan", "unk", "unknown", "missing", "gx", "grade x", "stage x"}
_UNKNOWN |= {f"{when}{letter}x" for when in ("", "c", "p", "yp") for letter in "tnm"}
_UNKNOWN |= {f"not {word}" for word in ("available", "applicable", "reported", "known", "done")}
_UNKNOWN |= {f"not {word}" for word in ("evaluated", "assessed", "tested", "specified")}

_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4}
_HIGHEST = {"t": 4, "n": 3, "m": 1}  # so the leukaemia subtypes M0 to M7 have no order
_DIFFERENTIATION = {"well": 1, "moderate": 2, "moderately": 2, "poor": 3, "poorly": 3}
_ORDERED = {"stage", "staging", "grade", "grading", "score", "risk", "iss", "ipi", "figo", "ecog"}
_ORDERED |= {"gleason", "karnofsky", "performance", "differentiation"}
_UNORDERED = {"cluster", "type", "subtype", "site", "centre", "center", "batch", "arm"}

# 1 is never positive: as a score of staining, it is negative.
_SYNONYMS = (
    {"f", "female", "woman", "women"},
    {"m", "male", "man", "men"},
    {"1", "y", "yes", "t", "true"},
    {"0", "n", "no", "false"},
    {"y", "yes", "true", "present", "pos", "positive", "+"},
    {"n", "no", "false", "absent", "neg", "negative", "-"},
    {"mut", "mutant", "mutated"},
    {"wt", "wildtype"},
)
_NAMES = {"gender": "sex", "sex_at_birth": "sex"}
_UNITS = (DAYS, {"mm": 1.0, "cm": 10.0}, {"kg": 1.0, "lb": 0.45359237})
_ADULT, _OLDEST = 18, 125  # years


def column_key(name: object) -> str:
    """Return what is the same in all spellings of a clinical column's name."""
    key = name_key(name) or str(name)
    return _NAMES.get(key, key)


def means_unknown(label: str) -> bool:
    """Whether a label stands for a blank, as ``unknown`` and ``tx`` do."""
    return label.strip("[]?. ").replace("_", " ") in _UNKNOWN or label in ("--", "'--")


def grade(label: str) -> tuple[int, str] | None:
    """Return the numeral and substage of a label such as ``stage iiia``, ``pt2`` or ``g3``."""
    if label.isdecimal():  # a score such as Gleason's 10 is one number
        return int(label), ""
    word = label.removesuffix("differentiated").rstrip(" _-")
    if word in _DIFFERENTIATION:
        return _DIFFERENTIATION[word], ""
    match = _STAGE.fullmatch(label)
    if match is None:
        return None
    numeral = _ROMAN.get(match["numeral"]) or int(match["numeral"])
    return (numeral, match["part"]) if numeral <= _HIGHEST.get(match["tnm"], 9) else None


def places(column: object, labels: Collection[str]) -> dict[str, Place]:
    """Return the place of each label that is a stage or grade, in a column that holds such."""
    words = name_key(column).split("_")
    # A bare 2 is T2 in a column named like t_stage, and not in one named stage.
    letter = next((word for word in words if word in _HIGHEST), "")
    # Risk and performance can be poor, too.
    differentiated = "grade" in words or any(label.startswith("well") for label in labels)
    found = {}
    for label in labels:
        place, match = grade(label), _STAGE.fullmatch(label)
        if place and (differentiated or label not in _DIFFERENTIATION):
            found[label] = (match["tnm"] if match and match["tnm"] else letter, *place)
    return found


def has_order(column: object, labels: Iterable[str]) -> bool:
    """Whether labels are stages or grades. Bare numbers need a word in the name that says so."""
    words = set(name_key(column).split("_"))
    labels = [label for label in labels if not means_unknown(label)]
    if any(label.startswith(("stage", "grade")) for label in labels):
        return True
    if words & _UNORDERED:
        return False
    if words & _ORDERED:
        return True
    found = places(column, labels)
    if words & {"group", "class"} or any(_STAGE.fullmatch(k) for k in labels if k not in found):
        return False
    lettered = [label for label in found if not label[0].isdigit()]
    return 2 * len(lettered) >= len(labels) and len({at[0] for at in found.values()} - {""}) < 2


def same_labels(
    given: Collection[str], known: Collection[str], stages: dict[str, Place] | None = None
) -> dict[str, str]:
    """Return the known label that each of a column's labels stands for, where there is just one.

    ``stages`` holds the places of both kinds of label, if they have an order.

    Examples
    --------
    >>> same_labels(["f", "m"], ["female", "male"]), same_labels(["1+"], ["negative", "positive"])
    ({'f': 'female', 'm': 'male'}, {})
    """
    # Beside a 2, nobody can say that 1 means yes.
    digits_are_codes = any(label.isdecimal() and int(label) > 1 for label in (*given, *known))

    def forms(label: str) -> Iterable[object]:
        letters = _PUNCTUATION.sub("", label)
        if label == "f" and "t" in (*given, *known):  # only beside T is F not female
            letters = "false"
        yield letters
        if not (digits_are_codes and label.isdecimal()):
            yield from (k for k, synonyms in enumerate(_SYNONYMS) if letters in synonyms)
        if stages and label in stages:
            yield stages[label]

    written: dict[object, set[str]] = {}
    for label in known:
        for form in forms(label):
            written.setdefault(form, set()).add(label)
    same = {}
    for label in given:
        found = {other for form in forms(label) for other in written.get(form, ())}
        if label in known or len(found) == 1:
            same[label] = label if label in known else found.pop()
    return same


def guess_labels(given: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Return what to suggest for labels as they are written: a known one, or else themselves."""
    if len(given) == len(known) and (len(given) == 1 or all(map(str.isdecimal, given))):
        return dict(zip(sorted(given), sorted(known, key=str.casefold), strict=True))
    words = {label: set(name_key(label).split("_")) for label in (*given, *known)}
    guess = {}
    for label in given:
        alike = [other for other in known if any(map(str.isalpha, words[label] & words[other]))]
        alike = alike if len(alike) == 1 else get_close_matches(label, known, 1, 0.75)
        guess[label] = alike[0] if alike else label
    return guess


def split_unit(name: object) -> tuple[str, str | None]:
    """Return a column's name without the unit that it ends in, and that unit.

    Examples
    --------
    >>> split_unit("Age (in days)"), split_unit("mitoses_per_mm")
    (('age', 'days'), ('mitoses_per_mm', None))
    """
    key = column_key(name)
    stem, _, unit = key.rpartition("_")
    last = stem.rpartition("_")[2]
    if stem and any(unit in units for units in _UNITS) and last != "per" and not last.isdecimal():
        return stem.removesuffix("_in"), unit
    return key, None


def stated_unit(name: object, facts: Mapping[str, Any]) -> str | None:
    """Return the unit that is declared or, for values as they came, that the name states."""
    return facts.get("unit") or (split_unit(name)[1] if facts.get("factor", 1) == 1 else None)


def age_unit(name: object, facts: Mapping[str, Any], values: ArrayLike) -> str | None:
    """Return the one unit that fits a column of ages, if nothing else speaks of its unit."""
    values = np.asarray(values, dtype=np.float64)
    if (
        column_key(name).partition("_at_")[0] != "age"
        or "factor" in facts
        or np.isnan(values).all()
    ):
        return None
    young, oldest = np.nanquantile(values, [0.1, 1])
    if young > _OLDEST and 12 * _OLDEST < oldest <= 366 * _OLDEST:  # not in years, nor months
        return "days"
    return "years" if young >= _ADULT and oldest <= _OLDEST else None


def unit_factor(source: str | None, target: str | None) -> float | None:
    """Return the factor that turns one unit into another; None if it is not known."""
    if source is None or target is None:
        return None
    # A lone m is a metre as often as a month.
    source, target = (str(unit_name(u) if len(u) > 1 else u).lower() for u in (source, target))
    for units in _UNITS:
        if source in units and target in units:
            return units[source] / units[target]
    return 1.0 if source == target else None
