"""Encoding of clinical columns: numbers, categories, and ordered levels such as stage."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.messages import listing
from sksurvomics.core.views import BLANK_AMONG_NUMBERS, label
from sksurvomics.preprocessing._numeric import NumericScaler

_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4}
_GRADED = re.compile(
    r"(?:(?:stage|grade|iss|y?[cp]?[tnm]|g)[ _]?)?(iv|i{1,3}|\d)([a-d]?\d?)(?:mic?| ?\(.*\))?"
)
_FEW_LEVELS = 10  # digits stored as text are labels up to this many values

Place = tuple[int, str]  # a stage and its substage


def _keys(column: pd.Series) -> NDArray[np.object_]:
    """Return labels that ignore case and stray spaces; '' where blank."""
    codes, values = pd.factorize(column.astype(object))
    return np.array([*(label(value).casefold() for value in values), ""], dtype=object)[codes]


def _numbers(column: pd.Series) -> NDArray[np.float64]:
    values = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(
        np.float64, na_value=np.nan
    )
    rest = column[np.isnan(values)]
    if len(text := rest[~np.isin(_keys(rest), ["", *BLANK_AMONG_NUMBERS])]):
        raise ValueError(
            f"Column {column.name!r} is numeric, but also holds {listing(text.unique())}. "
            "Replace those with numbers or blanks, or make it a pandas category."
        )
    return values[:, None]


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


def _grade(key: str) -> Place | None:
    if key.isdecimal():  # a score such as Gleason's 10 is one number, not 1 with a suffix
        return int(key), ""
    match = _GRADED.fullmatch(key)
    return None if match is None else (_ROMAN.get(match[1]) or int(match[1]), match[2])


class NumberEncoder:
    """A numeric clinical column, scaled like an omics feature."""

    def __init__(self, column: pd.Series, method: str, log1p: bool):
        self.names = [str(column.name)]
        self.scaler = NumericScaler(_numbers(column), method, log1p, None, detect_counts=False)

    def transform(self, column: pd.Series, out: NDArray[Any]) -> None:
        """Write the column to the one row of ``out``."""
        self.scaler.transform(_numbers(column), out)


class CategoryEncoder:
    """A categorical column as 0/1 indicators.

    Ordered levels get one indicator per step up, so that a ridge penalty pulls neighbouring
    levels together. Others are compared with the commonest level. A label that only one
    patient has is not kept: it says nothing about others, and may identify them. A label that
    was not kept is read as its neighbours in the order, or else as the training mean.
    """

    def __init__(self, column: pd.Series):
        keys = _keys(column)
        known, counts = np.unique(keys[keys != ""], return_counts=True)
        levels = [known[k] for k in np.argsort(-counts, kind="stable") if counts[k] > 1]
        spelling = {
            label(v).casefold(): label(v) for v in sorted(column.dropna().unique(), key=label)
        }
        ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
        self.order = _keys(column.cat.categories.to_series()).tolist() if ordered else []
        self.graded = not ordered
        places = self._places(levels)
        ladder = sorted(places, key=places.__getitem__)
        if len(ladder) < 3:
            ladder = levels[:1]
        self.levels = ladder + [key for key in levels if key not in ladder]
        codes = np.eye(len(self.levels))
        codes[: len(ladder), : len(ladder)] = np.tri(len(ladder))
        rows = pd.Index(self.levels, dtype=object).get_indexer(keys)
        mean = codes[rows[rows >= 0]].mean(axis=0) if levels else np.zeros(0)
        self.codes = np.vstack([codes, mean])[:, 1:]
        self.names = [
            f"{column.name}{'>=' if key in ladder else '='}{spelling[key]}"
            for key in self.levels[1:]
        ]
        if not self.names:  # a constant column stays, as zeros
            self.names, self.codes = [str(column.name)], np.zeros((len(self.levels) + 1, 1))

    def transform(self, column: pd.Series, out: NDArray[Any]) -> None:
        """Write the indicators to the rows of ``out``."""
        which, keys = pd.factorize(_keys(column))
        out[:] = np.array([self.codes[self._rows(key)].mean(axis=0) for key in keys])[which].T

    def _places(self, keys: list[str]) -> dict[str, Place]:
        """Return the place in the order of each label that has one."""
        if self.graded:
            return {key: place for key in keys if (place := _grade(key))}
        return {key: (self.order.index(key), "") for key in keys if key in self.order}

    def _rows(self, key: str) -> list[int]:
        """Return the rows of ``codes`` that stand for a label; the last is the training mean."""
        if key in self.levels:
            return [self.levels.index(key)]
        places = self._places([*self.levels, key])
        if (place := places.pop(key, None)) is None:
            return [-1]
        # A bare number far from the others is a code, such as 9 for an unknown grade.
        reach = 1 if key.isdecimal() and self.graded else np.inf
        near = {other for other in places.values() if abs(other[0] - place[0]) <= reach}
        near = {other for other in near if other[0] == place[0]} or near  # IIIC is a III first
        below = max((other for other in near if other <= place), default=None)
        above = min((other for other in near if other >= place), default=None)
        return [self.levels.index(k) for k, at in places.items() if at in (below, above)] or [-1]


def fit_encoder(column: pd.Series, method: str, log1p: bool) -> NumberEncoder | CategoryEncoder:
    """Learn the encoding that suits a clinical column."""
    return NumberEncoder(column, method, log1p) if _is_numeric(column) else CategoryEncoder(column)
