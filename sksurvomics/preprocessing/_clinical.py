"""Encoding of clinical columns: numbers, categories, and ordered levels such as stage."""

from copy import copy, deepcopy

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.clinical import (
    Place,
    grade,
    has_order,
    means_unknown,
    same_label,
    unit_factor,
)
from sksurvomics.core.messages import listing
from sksurvomics.core.views import BLANK_AMONG_NUMBERS, label, split_name
from sksurvomics.preprocessing._findings import (
    ADAPT,
    COHORT,
    GROUP,
    Finding,
    extremes,
    wild_patients,
)
from sksurvomics.preprocessing._moments import Floats, Values
from sksurvomics.preprocessing._numeric import NumericScaler

_FEW_LEVELS = 10  # digits stored as text are labels up to this many values


def _keys(column: pd.Series) -> NDArray[np.object_]:
    """Return labels that ignore case and stray spaces; '' where blank."""
    codes, values = pd.factorize(column.astype(object))
    return np.array([*(label(value).casefold() for value in values), ""], dtype=object)[codes]


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype.kind in "mM":
        raise ValueError(
            f"Column {column.name!r} holds dates or durations. Convert it to a number."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    known = column.dropna()
    if known.empty:  # a fold may hold none of a rare label: a category takes whatever comes later
        return False
    if not any(isinstance(value, str) for value in known.unique()):
        return True
    parsed = pd.to_numeric(known.astype(object), errors="coerce")
    return bool(parsed.nunique() > _FEW_LEVELS and parsed.notna().mean() > 0.8)


class NumberEncoder:
    """A numeric clinical column, scaled like an omics feature.

    Attributes
    ----------
    range : (float, float) or None
        The means of the lowest and the highest 2.5% of the training values.
    codes : list of int
        The training values, if they are a few whole numbers such as 0 and 1.
    ignored : bool
        Whether every patient counts as blank.
    """

    def __init__(self, column: pd.Series, method: str, log1p: bool, fewest: int):
        self.names, self.ignored = [str(column.name)], False
        self.codes: list[int] = []
        values = self._numbers(column)
        self.scaler = NumericScaler(values, method, "log1p" if log1p else None, fewest=fewest)
        self.range: tuple[float, float] | None = None
        if not self.informative:
            return
        values = values[~np.isnan(values)]
        if len(values) >= GROUP:
            self.range = extremes(values, 0.025)
        if len(distinct := np.unique(values)) <= 5 and set(distinct) <= set(range(6)):
            self.codes = [int(value) for value in distinct]

    @property
    def informative(self) -> bool:
        """Whether the column can change a prediction."""
        return bool(self.scaler.gain[0]) and not self.ignored

    def transform(self, column: pd.Series, out: Values) -> None:
        """Write the column to the one row of ``out``."""
        blank = np.full((len(column), 1), np.nan)
        self.scaler.transform(blank if self.ignored else self._numbers(column), out)

    def check(self, column: pd.Series) -> Finding | None:
        """Say whether the values can be in the training unit and coding."""
        subject = f"Column {column.name!r}"
        try:
            values = self._numbers(column)[:, 0]
        except ValueError as error:
            return Finding("labels", True, str(error))
        ids, values = column.index[np.isfinite(values)], values[np.isfinite(values)]
        distinct = np.unique(values).tolist()
        if len(self.codes) == len(distinct) == 2 and set(distinct) != set(self.codes):
            coding = f"{distinct[0]:g} and {distinct[1]:g}"
            text = f"{subject} is coded {coding}, but was {self.codes[0]} and {self.codes[1]}"
            if len(values) >= GROUP or np.diff(distinct) == np.diff(self.codes):
                return Finding("labels", True, f"{text} in training. Recode it.")
        if self.range is None or not len(values):
            return None
        (low, high), deviation = self.range, self._typical()[1]
        trained = f"most training values lay between {low:.3g} and {high:.3g}"
        if len(values) >= GROUP and self._in_other_unit(values):
            text = f"{subject} seems to be in another unit: its median is {np.median(values):.3g}"
            return Finding("scale", True, f"{text}, and {trained}. Convert it, or use {ADAPT}.")
        # One value may be extreme, the more so in a skewed column; 0 is 0 in any unit.
        reach = 10 * max(high - low, 4 * deviation)
        least, most = low - reach, high + reach
        if low > 0 and not self.codes:
            least = low / 10 if high < 10 * low else least
            most = high * max(high / low, 4) + deviation
        wild = ((values < least) | (values > most)) & (values != 0)
        cause = f"it holds {values[wild.argmax()]:.5g}, as if in another unit, and {trained}"
        return wild_patients(wild, ids, subject, cause)

    def adapted(self, column: pd.Series) -> tuple["NumberEncoder", str] | None:
        """Return an encoder for a column in another unit, and what it does; None if none can."""
        values = self._numbers(column)
        typical, new = float(np.nanmedian(values)), deepcopy(self)
        factor = unit_factor(split_name(column.name)[1], typical, self._typical()[0])
        if factor is not None and self.range is not None and self.scaler.log is None:
            new.range, scaler = (self.range[0] / factor, self.range[1] / factor), new.scaler
            scaler.centre, scaler.gain = scaler.centre / factor, scaler.gain * factor
            scaler.quantiles = scaler.quantiles / factor
            how = f"multiplied by {factor:g}" if factor > 1 else f"divided by {1 / factor:g}"
            if not ((finding := new.check(column)) and finding.refused):
                return new, how
        # Values that are only partly wild would bend a new centre and scale.
        if np.isfinite(values).sum() < COHORT or not self._in_other_unit(values[values == values]):
            return None
        new = NumberEncoder(column, self.scaler.method, False, GROUP)
        return new, "centred and scaled within the new cohort"

    def _typical(self) -> tuple[float, float]:
        """Return the training mean and deviation, in the column's own unit."""
        mean, scale = map(float, self.scaler.mean_and_scale(0))
        if self.scaler.log is None:
            return mean, scale
        return float(np.expm1(mean)), float(np.exp(mean) * scale)

    def _in_other_unit(self, values: Floats) -> bool:
        assert self.range is not None
        (low, high), (mean, deviation) = self.range, self._typical()
        first, median, third = np.quantile(values, [0.25, 0.5, 0.75])
        if low <= median <= high:
            return False
        if max(low - median, median - high) > (4 if self.codes else 2.5) * deviation:
            return True
        # Centimetres for millimetres stay near the range, but shrink level and spread alike.
        spread = (third - first) / 1.35
        return bool(0 < median < mean / 5 and 0 < spread < deviation / 3)

    def _numbers(self, column: pd.Series) -> Floats:
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            return column.to_numpy(np.float64)[:, None]
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        values = numbers.to_numpy(np.float64, na_value=np.nan, copy=True)
        keys = np.where(np.isnan(values), _keys(column), "")
        for key in set(keys) - {"", *BLANK_AMONG_NUMBERS}:
            if (code := self._code(key)) is not None:
                values[keys == key] = code
                keys[keys == key] = ""
        if len(text := column[~np.isin(keys, ["", *BLANK_AMONG_NUMBERS])]):
            raise ValueError(
                f"Column {column.name!r} is numeric, but also holds {listing(text.unique())}. "
                "Replace those with numbers or blanks, or make it a pandas category."
            )
        return values[:, None]

    def _code(self, key: str) -> float | None:
        """Read 'yes' as 1 and 'G2' as 2, in a column that held such codes."""
        if not self.codes:
            return None
        if means_unknown(key):
            return np.nan
        if self.codes == [0, 1] and (code := same_label(key, ["0", "1"])):
            return int(code)
        place = grade(key) if len(self.codes) > 2 else None
        return place[0] if place and place[0] in self.codes else None


class CategoryEncoder:
    """A categorical column as 0/1 indicators.

    Ordered levels get one indicator per step up, so that a ridge penalty pulls neighbouring
    levels together. Others are compared with the commonest level. A label that only one
    patient has is not kept: it says nothing about others, and may identify them. A label that
    was not kept is read as another spelling of one that was, as its neighbours in the order, or
    else as the training mean.

    Attributes
    ----------
    levels, spellings : list of str
        The labels that were kept, in lower case and as written; the first is the reference.
    codes : ndarray
        The indicators of each level, and last those of a blank.
    order : list of str
        The labels of an ordered pandas category.
    graded : bool
        Whether the labels are stages or grades, whose spelling gives their order.
    ignored : bool
        Whether every patient counts as blank.
    """

    def __init__(self, column: pd.Series, fewest: int):
        keys, self.ignored = _keys(column), False
        counts = pd.Series(keys[keys != ""]).value_counts().sort_index()
        counts = counts.sort_values(ascending=False, kind="stable")
        levels = counts.index[(counts > 1) & (counts.sum() >= fewest)].tolist()
        spelling = {
            label(v).casefold(): label(v) for v in sorted(column.dropna().unique(), key=label)
        }
        ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
        self.order = _keys(column.cat.categories.to_series()).tolist() if ordered else []
        self.graded = not ordered and has_order(split_name(column.name)[1], counts.index)
        places = self._places(levels)
        ladder = sorted(places, key=places.__getitem__)
        if len(ladder) < 3:
            ladder = levels[:1]
        self.levels = ladder + [key for key in levels if key not in ladder]
        self.spellings = [spelling[key] for key in self.levels]
        codes = np.eye(len(self.levels))
        codes[: len(ladder), : len(ladder)] = np.tri(len(ladder))
        mean = np.average(codes, axis=0, weights=counts[self.levels]) if levels else np.zeros(0)
        self.codes = np.vstack([codes, mean])[:, 1:]
        self.names = [
            f"{column.name}{'>=' if key in ladder else '='}{spelling[key]}"
            for key in self.levels[1:]
        ]
        if not self.names:  # a constant column stays, as zeros
            self.names, self.codes = [str(column.name)], np.zeros((len(self.levels) + 1, 1))

    @property
    def informative(self) -> bool:
        """Whether the column can change a prediction."""
        return len(self.levels) > 1 and not self.ignored

    def transform(self, column: pd.Series, out: Values) -> None:
        """Write the indicators to the rows of ``out``."""
        which, keys = pd.factorize(_keys(column))
        rows = [[-1] if self.ignored else self._rows(key) or [-1] for key in keys]
        out[:] = np.array([self.codes[at].mean(axis=0) for at in rows])[which].T

    def check(self, column: pd.Series) -> Finding | None:
        """Say whether unseen labels are new kinds of patient, or the old kinds in other words."""
        counts = pd.Series(_keys(column)).value_counts()
        counts = counts[[not means_unknown(key) for key in counts.index]]
        rows = {key: self._rows(key) for key in counts.index}
        unseen = counts[[not rows[key] for key in counts.index]]
        if unseen.empty or unseen.sum() < counts.sum() / 3:
            return None
        absent = len(self.levels) - len({row for found in rows.values() for row in found})
        # A recoding brings about as many labels as it replaces; held-out sites or types are fewer.
        recoded = len(counts) > 1 and len(unseen) > absent / 2 > 0 and unseen.sum() >= 3
        recoded |= len(unseen) == len(counts) >= max(len(self.levels), 2)
        # Numbers for words are codes. Sex, and yes or no, have no further kinds.
        in_words = not self.graded and not any(key[0].isdigit() for key in self.levels)
        recoded |= in_words and all(key.isdecimal() for key in unseen.index)
        recoded |= len(unseen) == len(counts) and unseen.sum() >= GROUP and self._is_closed()
        written = column[np.isin(_keys(column), unseen.index)].unique()
        text = (
            f"Column {column.name!r} holds {listing(map(label, written))} for {unseen.sum()} of "
            f"{counts.sum()} patient(s), but the model knows {listing(self.spellings, 10)}."
        )
        if recoded:
            remedy = f"Recode the labels, or leave the column out with {ADAPT}."
            return Finding("labels", True, f"{text} {remedy}")
        return Finding("labels", False, f"{text} Such a label counts as a blank.")

    def respellings(self, labels: pd.Index) -> dict[str, str]:
        """Return the training label that each other spelling is read as."""
        found = {label(value): self._rows(label(value).casefold()) for value in labels}
        return {
            written: self.spellings[rows[0]]
            for written, rows in found.items()
            if len(rows) == 1 and written.casefold() not in self.levels
        }

    def _is_closed(self) -> bool:
        pairs = ("female", "male"), ("no", "yes")
        return any(all(same_label(word, self.levels) for word in pair) for pair in pairs)

    def _places(self, keys: list[str]) -> dict[str, Place]:
        """Return the place in the order of each label that has one."""
        if self.graded:
            return {key: place for key in keys if (place := grade(key))}
        return {key: (self.order.index(key), "") for key in keys if key in self.order}

    def _rows(self, key: str) -> list[int]:
        """Return the levels that stand for a label; none if it is unknown."""
        if level := same_label(key, self.levels):
            return [self.levels.index(level)]
        places = self._places([*self.levels, key])
        if (place := places.pop(key, None)) is None:
            return []
        # A bare number far from the others is a code, such as 9 for an unknown grade.
        reach = 1 if key.isdecimal() and self.graded else np.inf
        near = {other for other in places.values() if abs(other[0] - place[0]) <= reach}
        near = {other for other in near if other[0] == place[0]} or near  # IIIC is a III first
        below = max((other for other in near if other <= place), default=None)
        above = min((other for other in near if other >= place), default=None)
        return [self.levels.index(k) for k, at in places.items() if at in (below, above)]


Encoder = NumberEncoder | CategoryEncoder


def fit_encoder(column: pd.Series, method: str, log1p: bool, fewest: int) -> Encoder:
    """Learn the encoding that suits a clinical column."""
    if _is_numeric(column):
        return NumberEncoder(column, method, log1p, fewest)
    return CategoryEncoder(column, fewest)


def ignoring(encoder: Encoder) -> Encoder:
    """Return an encoder that gives every patient the value of a blank."""
    blank = copy(encoder)
    blank.ignored = True
    return blank
