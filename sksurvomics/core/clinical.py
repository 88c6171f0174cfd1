"""The ways in which cohorts write the same clinical variable: its labels, and its unit."""

import math
import re
from collections.abc import Collection, Iterable

from sksurvomics.core.leaks import name_key

#: A stage and its substage, such as (2, "a").
Place = tuple[int, str]

_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4}
_GRADED = re.compile(
    r"(?:(?P<word>stage|grade|iss|g)[ _]?|y?[cp]?(?P<tnm>[tnm])[ _]?)?"
    r"(?P<level>iv|i{1,3}|\d)(?P<part>[a-d]?\d?)(?:mic?| ?\(.*\))?"
)
_HIGHEST = {"t": 4, "n": 3, "m": 1}  # so the leukaemia subtypes M0 to M7 have no order
_DIFFERENTIATION = {"well": 1, "moderate": 2, "moderately": 2, "poor": 3, "poorly": 3}
_ORDERED_NAME = re.compile(r"stag|grad|score|risk|iss|ecog|gleason|karnofsky|performance|figo|ipi")
_UNORDERED_NAME = re.compile(r"cluster|type|group|class|site|cent(re|er)|batch|(^|_)arm($|_)")

_MEANINGS = {
    "female": {"f", "female", "woman", "women"},
    "male": {"m", "male", "man", "men"},
    "yes": {"1", "y", "yes", "t", "true", "present", "pos", "positive", "mut", "mutant", "mutated"},
    "no": {"0", "n", "no", "f", "false", "absent", "neg", "negative", "wt", "wildtype"},
}
_UNKNOWN = re.compile(
    r"\W*(|na|n/a|nan|unk|unknown|missing|not[ _].*|(stage|grade|g|y?[cp]?[tnm])[ _]?x)\W*"
)

# What a column of such a name may have to be multiplied or divided by.
_UNIT_FACTORS = {
    r"(^|_)(age|time|duration|days|months|years)($|_)": (12, 365.25 / 12, 365.25),
    r"weight": (2.20462, 1000),
    r"height": (2.54, 100),
    r"": (10, 100, 1000),
}


def grade(label: str) -> Place | None:
    """Return the place of a label in lower case, such as ``stage iiia``, ``pt2`` or ``g3``."""
    if label.isdecimal():  # a score such as Gleason's 10 is one number, not 1 with a suffix
        return int(label), ""
    if (word := re.sub(r"[ _-]differentiated$", "", label)) in _DIFFERENTIATION:
        return _DIFFERENTIATION[word], ""
    if (match := _GRADED.fullmatch(label)) is None:
        return None
    level = _ROMAN.get(match["level"]) or int(match["level"])
    return (level, match["part"]) if level <= _HIGHEST.get(match["tnm"], 9) else None


def has_order(column: object, labels: Iterable[str]) -> bool:
    """Whether labels in lower case are stages or grades. Bare numbers need a name that says so."""
    name, labels = name_key(column), [label for label in labels if not means_unknown(label)]
    if _ORDERED_NAME.search(name):
        return True
    matches = [match for label in labels if (match := _GRADED.fullmatch(label))]
    if _UNORDERED_NAME.search(name) or not all(grade(match[0]) for match in matches):
        return False
    graded = [label for label in labels if grade(label) and not label[0].isdigit()]
    return 2 * len(graded) >= len(labels) and len({match["tnm"] for match in matches} - {None}) < 2


def means_unknown(label: str) -> bool:
    """Whether a label in lower case stands for a blank, as ``unknown`` and ``tx`` do."""
    return label not in ("+", "-") and _UNKNOWN.fullmatch(label) is not None


def same_label(label: str, known: Collection[str]) -> str | None:
    """Return the one known label that is another spelling of ``label``; all are in lower case.

    Examples
    --------
    >>> same_label("f", ["female", "male"]), same_label("er+", ["negative", "positive"])
    ('female', 'positive')
    """
    if label in known:
        return label
    found = [other for other in known if _letters(other) == _letters(label)]
    # Among the codes 0, 1 and 2, or 1 and 2, nobody can say that 1 means yes.
    if not found and not any(other.isdecimal() and int(other) > 1 for other in known):
        found = [other for other in known if _meanings(other) & _meanings(label)]
    return found[0] if len(found) == 1 else None


def _letters(label: str) -> str:
    """Drop spaces and punctuation, but not a sign, a decimal mark or a comparison."""
    return re.sub(r"(?<=[a-z])[ _./-]+(?=[a-z\d])", "", label)


def _meanings(label: str) -> set[str]:
    if sign := re.fullmatch(r"(?:\w+ ?)?([+-])|\w+[ _-](pos|neg)(?:itive|ative)?", label):
        return {"yes" if (sign[1] or sign[2]) in ("+", "pos") else "no"}
    return {meaning for meaning, words in _MEANINGS.items() if _letters(label) in words}


def unit_factor(column: object, typical: float, wanted: float) -> float | None:
    """Return the change of unit that brings a typical value near another; None if none does.

    Examples
    --------
    >>> unit_factor("age", 59, 22000), unit_factor("size", 2.3, 26), unit_factor("size", 5, 26)
    (365.25, 10, None)
    """
    if min(typical, wanted) <= 0:
        return None
    name = name_key(column)
    factors = next(found for pattern, found in _UNIT_FACTORS.items() if re.search(pattern, name))
    misfit = {
        factor: abs(math.log(typical * factor / wanted))
        for factor in (*factors, *(1 / factor for factor in factors))
    }
    best = min(misfit, key=misfit.__getitem__)
    # The nearer the unit is to no change at all, the better it has to fit.
    return best if misfit[best] < min(math.log(1.6), abs(math.log(best)) / 3) else None
