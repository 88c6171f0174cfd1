"""Encoding of clinical columns: numbers, categories, and ordered levels such as stage.

``facts`` is what the user has declared of a column, as in ``X.attrs["columns"]``.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.clinical import (
    Place,
    guess_labels,
    has_order,
    means_unknown,
    places,
    same_labels,
    stated_unit,
    unit_factor,
)
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.recoding import toml_lines
from sksurvomics.core.tables import MAX_CODES
from sksurvomics.core.units import DAYS
from sksurvomics.core.views import BLANK_AMONG_NUMBERS, label, split_name
from sksurvomics.preprocessing._checks import GROUP, Finding, median_range, tails, wild_patients
from sksurvomics.preprocessing._kernels import Floats, Values
from sksurvomics.preprocessing._numeric import NumericScaler, even_rows

Facts = Mapping[str, Any]


def _keys(column: pd.Series) -> NDArray[np.object_]:
    """Return labels that ignore case and stray spaces; '' where blank."""
    codes, values = pd.factorize(column.astype(object))
    return np.array([*(label(value).casefold() for value in values), ""], dtype=object)[codes]


def label_counts(column: pd.Series) -> pd.Series:
    """Return how many patients have each label, in lower case, commonest first."""
    pairs = zip(column.index.factorize()[0].tolist(), _keys(column), strict=True)
    counts = Counter(key for _, key in set(pairs) if key)
    return pd.Series(dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))), dtype=int)


def spellings_of(column: pd.Series) -> dict[str, str]:
    """Return one way in which each label in lower case is written."""
    return {text.casefold(): text for text in sorted(map(label, column.dropna().unique()))}


def declared_labels(facts: Facts) -> set[str]:
    """Return the labels that the user has vouched for, in lower case."""
    return {
        label(v).casefold() for v in (*facts.get("labels", {}).values(), *facts.get("order", ()))
    }


def is_common(n_patients: int, everyone: int) -> bool:
    """Whether labels that another table lacks are too many to be a rare kind of patient."""
    return n_patients >= max(3, 0.05 * everyone)


class Encoder:
    """What is learned from one clinical column.

    Attributes
    ----------
    names : list of str
        The output columns.
    unit, title : str or None
        As declared in training; the unit may also come from the column's name.
    ignored : bool
        Whether every patient counts as blank.
    """

    def __init__(self, column: pd.Series, facts: Facts):
        self.names, self.ignored = [str(column.name)], False
        self.unit = stated_unit(split_name(column.name)[1], facts)
        self.title = facts.get("title")

    def changed(self, **attributes: Any) -> Self:
        """Return a copy with some attributes replaced."""
        other = copy(self)
        vars(other).update(attributes)
        return other

    @staticmethod
    def _refusal(column: pd.Series, facts: Facts, detail: str, **guess: Any) -> Finding:
        """Return a refusal whose remedy ends in the lines that would settle it."""
        name = facts.get("name", split_name(column.name)[1])
        shown = facts.get("name", column.name)
        if "labels" in guess:
            advice = 'Say what each label stands for: itself if it is a new kind, or "" for a blank'
        else:
            guess["factor"] = float(f"{guess['factor'] * facts.get('factor', 1):.6g}")
            advice = "Say what to multiply the values by, or 1 if they are right as they are"
        remedy = f"{advice}. This guess is for cohort.toml, or recode=:\n"
        remedy += toml_lines({"columns": {name: guess}})
        code = "labels" if "labels" in guess else "unit"
        return Finding(str(column.name), code, True, f"Column {shown!r} {detail}.", remedy)


class NumberEncoder(Encoder):
    """A numeric clinical column, scaled like an omics feature.

    Attributes
    ----------
    tails : ndarray or None
        The means of the lowest and the highest training values, up to 2.5% of them.
    codes : list of int
        The training values, if they are a few whole numbers such as 0 and 1.
    """

    def __init__(self, column: pd.Series, facts: Facts, method: str, log1p: bool, fewest: int):
        super().__init__(column, facts)
        self.codes: list[int] = []
        self.tails: Floats | None = None
        values = self.numbers(column)
        ids, values = column.index[~np.isnan(values)], values[~np.isnan(values)]
        rows, each = even_rows(ids, values)
        block = values[rows, None] if len(values) else np.full((1, 1), np.nan)
        self.scaler = NumericScaler(block, method, "log1p" if log1p else None, fewest=fewest * each)
        if not self.informative:
            return
        if ids.nunique() >= GROUP:
            self.tails = tails(values, ids, 0.025)
        distinct = np.unique(values)
        if len(distinct) <= 5 and set(distinct) <= set(range(6)):
            self.codes = [int(value) for value in distinct]

    @property
    def informative(self) -> bool:
        """Whether the column can change a prediction."""
        return bool(self.scaler.gain[0]) and not self.ignored

    def transform(self, column: pd.Series, out: Values) -> None:
        """Write the column to the one row of ``out``."""
        values = np.full(len(column), np.nan) if self.ignored else self.numbers(column)
        self.scaler.transform(values[:, None], out)

    def filled(self, column: pd.Series) -> NDArray[np.bool_]:
        """Say whose value is filled in."""
        return np.ones(len(column), dtype=bool) if self.ignored else np.isnan(self.numbers(column))

    def describe(self) -> pd.DataFrame:
        """Return this column's row of ``ViewScaler.describe_columns``."""
        return self.scaler.describe().assign(unit=self.unit)

    def made_up(self, count: int, rng: np.random.Generator) -> Floats:
        """Return how far some made-up patients' output lies from the average."""
        return rng.standard_normal((count, 1)) * self.scaler.deviation * self.scaler.gain

    def in_unit(self, unit: str, factor: float) -> Self:
        """Return an encoder for values in another unit, which ``factor`` turns into this one."""
        scaler = self.scaler.on_scale(None, lambda values: values / factor)
        ends = None if self.tails is None else self.tails / [1, factor, factor]
        return self.changed(scaler=scaler, tails=ends, unit=unit, codes=[])

    def check(self, column: pd.Series, facts: Facts) -> Finding | None:
        """Say whether the values can be in the training unit and coding."""
        values, text = self._read(column)
        if len(text):
            detail = f"was numeric in training, but holds {listing(text)}"
            guess = guess_labels(text, list(map(str, self.codes)))
            labels = {old: int(new) if new != old else "" for old, new in guess.items()}
            return self._refusal(column, facts, detail, labels=labels)
        ids, values = column.index[np.isfinite(values)], values[np.isfinite(values)]
        factor = unit_factor(facts.get("unit"), self.unit)
        if facts.get("unit") and self.unit and factor != 1 and (factor or "factor" not in facts):
            detail = f"is in {facts['unit']}, but was in {self.unit} in training"
            return self._refusal(column, facts, detail, factor=factor or 1, unit=self.unit)
        if not len(values):
            return None
        distinct, n_patients = np.unique(values), ids.nunique(dropna=False)
        settled = factor == 1 or "factor" in facts or "labels" in facts
        recoded = len(self.codes) == len(distinct) == 2 and set(distinct) != set(self.codes)
        if (
            recoded
            and not settled
            and (n_patients >= GROUP or np.ptp(distinct) == np.ptp(self.codes))
        ):
            labels = dict(zip(map(label, distinct), self.codes, strict=True))
            detail = "is coded {} and {}, but was {} and {}".format(*labels, *self.codes)
            return self._refusal(column, facts, f"{detail} in training", labels=labels)
        if self.tails is None:
            return None
        low, high = self.tails[-1, 1:]
        trained = f"most training values lay between {low:.3g} and {high:.3g}"
        typical = values if ids.is_unique else pd.Series(values, ids).groupby(level=0).median()
        median = float(np.median(typical))
        wild = self._is_wild(values)
        other_unit = not settled and len(typical) >= 3 and self._in_other_unit(np.asarray(typical))
        if not (other_unit or wild.any()):
            return None
        detail = f"seems to be in another unit: its median is {median:.5g}, and {trained}"
        doubt = self._refusal(column, facts, detail, factor=self._likely_factor(median))
        if other_unit or wild.all():
            return None if settled else doubt
        cause = f"it holds {values[wild.argmax()]:.5g}, as if in another unit, and {trained}"
        found = wild_patients(wild, ids, doubt._replace(detail=cause), f"Column {column.name!r}")
        if found and found.refused:  # these may be sicker patients, and no mistake
            return None if settled else found._replace(remedy=f"Correct them. {doubt.remedy}")
        return found

    def _typical(self) -> tuple[float, float]:
        """Return the training mean and deviation, in the column's own unit."""
        mean, scale = map(float, self.scaler.mean_and_scale(0))
        if self.scaler.log is None:
            return mean, scale
        return float(np.expm1(mean)), float(np.exp(mean) * scale)

    def _likely_factor(self, median: float) -> float:
        is_time = self.unit in DAYS or "age" in name_key(self.names[0]).split("_")
        factors = np.array([12, 365.25 / 12, 365.25] if is_time else [10, 100, 1000])
        factors, mean = np.concatenate([[1], factors, 1 / factors]), self._typical()[0]
        if min(median, mean) <= 0:
            return 1
        return float(factors[np.abs(np.log(factors * median / mean)).argmin()])

    def _in_other_unit(self, values: Floats) -> bool:
        assert self.tails is not None
        (low, high), (mean, deviation) = median_range(self.tails, len(values)), self._typical()
        first, median, third = np.quantile(values, [0.25, 0.5, 0.75])
        if low <= median <= high:
            return False
        low, high = self.tails[-1, 1:]
        if max(low - median, median - high) > (4 if self.codes else 2.5) * deviation:
            return True
        # Centimetres for millimetres stay near the range, but shrink level and spread alike.
        spread = (third - first) / 1.35
        return bool(0 < median < mean / 5 and 0 < spread < deviation / 3)

    def _is_wild(self, values: Floats) -> NDArray[np.bool_]:
        """One value may be extreme, the more so in a skewed column; 0 is 0 in any unit."""
        assert self.tails is not None
        (low, high), deviation = self.tails[-1, 1:], self._typical()[1]
        reach = 10 * max(high - low, 4 * deviation)
        least, most = low - reach, high + reach
        if low > 0 and not self.codes:
            least = low / 10 if high < 10 * low else least
            most = high * max(high / low, 4) + deviation
        least, most = min(least, self.tails[0, 1]), max(most, self.tails[0, 2])
        return ((values < least) | (values > most)) & (values != 0)

    def numbers(self, column: pd.Series) -> Floats:
        """Return the values, with NaN for a blank."""
        values, text = self._read(column)
        if len(text):
            raise ValueError(
                f"Column {column.name!r} is numeric, but also holds {listing(text)}. "
                "Replace those with numbers or blanks, or make it a pandas category."
            )
        return values

    def _read(self, column: pd.Series) -> tuple[Floats, list[str]]:
        """Return the numbers, and any text that stands for none. 'yes' and 'G2' can be codes."""
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            return column.to_numpy(np.float64), []
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        values = numbers.to_numpy(np.float64, na_value=np.nan, copy=True)
        text = spellings_of(column[np.isnan(values)])
        codes, keys, feature = list(map(str, self.codes)), _keys(column), split_name(column.name)[1]
        stages = places(feature, [*text, *codes]) if len(codes) > 2 else {}
        stages = {key: (*place[:2], "") for key, place in stages.items()}
        for key, code in same_labels(text, codes, stages).items():
            values[keys == key] = int(code)
            del text[key]
        blanks = {key for key in text if key in BLANK_AMONG_NUMBERS or means_unknown(key)}
        return values, [written for key, written in text.items() if key not in blanks]


class CategoryEncoder(Encoder):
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
    n_rare : int
        How many labels were not kept.
    codes : ndarray
        The indicators of each level, and last those of a blank.
    order : list of str
        The labels of an ordered pandas category.
    graded : bool
        Whether the labels are stages or grades, whose spelling gives their order.
    """

    def __init__(self, column: pd.Series, facts: Facts, fewest: int):
        super().__init__(column, facts)
        counts, spelling = label_counts(column), spellings_of(column)
        enough = column.index[_keys(column) != ""].nunique(dropna=False) >= fewest
        levels = counts.index[(counts > 1) & enough].tolist()
        self.n_rare = len(counts) - len(levels)
        ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
        self.order = _keys(column.cat.categories.to_series()).tolist() if ordered else []
        self.graded = not ordered and has_order(split_name(column.name)[1], counts.index)
        found = self._places(column, levels)
        ladder = sorted(found, key=found.__getitem__)
        if len(ladder) < 3:
            ladder = levels[:1]
        self.levels = ladder + [key for key in levels if key not in ladder]
        self.spellings = [spelling[key] for key in self.levels]
        codes = np.eye(len(self.levels))
        codes[: len(ladder), : len(ladder)] = np.tri(len(ladder))
        mean = np.average(codes, axis=0, weights=counts[self.levels]) if levels else np.zeros(0)
        self.codes = np.vstack([codes, mean])[:, 1:]
        if len(self.levels) > 1:
            signs = {key: ">=" if key in ladder else "=" for key in self.levels[1:]}
            self.names = [f"{column.name}{sign}{spelling[key]}" for key, sign in signs.items()]
        else:  # a constant column stays, as zeros
            self.codes = np.zeros((len(self.levels) + 1, 1))

    @property
    def informative(self) -> bool:
        """Whether the column can change a prediction."""
        return len(self.levels) > 1 and not self.ignored

    def transform(self, column: pd.Series, out: Values) -> None:
        """Write the indicators to the rows of ``out``."""
        which, keys = pd.factorize(_keys(column))
        rows = self._rows(column, keys) if self.informative else {}
        out[:] = np.array([self.codes[rows.get(key, [-1])].mean(axis=0) for key in keys])[which].T

    def filled(self, column: pd.Series) -> NDArray[np.bool_]:
        """Say whose label is filled in, by the training mean or from its neighbours."""
        keys = _keys(column)
        return ~np.isin(keys, [] if self.ignored else list(self._same(column, set(keys))))

    def describe(self) -> pd.DataFrame:
        """Return this column's rows of ``ViewScaler.describe_columns``."""
        table, labels = pd.DataFrame({"blank": self.codes[-1]}), self.spellings
        if len(labels) > 1:
            ends = zip(self.names, labels[1:], strict=True)
            steps = [name[: -len(level)].endswith(">=") for name, level in ends]
            table["kind"] = np.where(steps, "step", "indicator")
            table["level"], table["reference"] = labels[1:], np.where(steps, labels[:-1], labels[0])
            table["codes"] = [dict(zip(labels, c.tolist(), strict=True)) for c in self.codes[:-1].T]
        return table

    def made_up(self, count: int, rng: np.random.Generator) -> Floats:
        """Return how far some made-up patients' output lies from the average."""
        if len(self.levels) < 2:
            return np.zeros((count, 1))
        codes = np.column_stack([self.codes, np.ones(len(self.codes))])
        shares = np.linalg.solve(codes[:-1].T, codes[-1]).clip(0)
        return self.codes[rng.choice(len(shares), count, p=shares / shares.sum())] - self.codes[-1]

    def check(self, column: pd.Series, facts: Facts) -> Finding | None:
        """Say whether unseen labels are new kinds of patient, or may be old kinds in other words.

        They are new kinds if the table has all the training labels too, in any of its patients.
        """
        written = spellings_of(column)
        if set(written) <= set(self.levels):
            return None
        counts = label_counts(column)
        counts = counts[[key in self.levels or not means_unknown(key) for key in counts.index]]
        listed = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else []
        same = self._same(column, {*counts.index, *(label(value).casefold() for value in listed)})
        # A bare number beside the stages may be a code of another kind.
        placed = {key for key in self._rows(column, counts.index) if not key.isdecimal()}
        unseen = counts.drop([*same, *placed], errors="ignore")
        if unseen.empty:
            return None
        lacking = [key for key in self.levels if not (key in same.values() or means_unknown(key))]
        doubtful = unseen.drop(list(declared_labels(facts)), errors="ignore")
        # Another numeral is another stage, even where the model keeps no order.
        stages = places(split_name(column.name)[1], [*self.levels, *doubtful.index])
        if set(self.levels) <= set(stages):
            own = {stages[key] for key in self.levels}
            others = (k for k, at in stages.items() if at not in own and at[0] == min(own)[0])
            doubtful = doubtful.drop([key for key in others if not key.isdecimal()])
        detail = (
            f"holds {listing(written[key] for key in unseen.index)} for {unseen.sum()} of "
            f"{counts.sum()} patient(s), but the model knows {listing(self.spellings, 10)}"
        )
        suspect = is_common(doubtful.sum(), counts.sum()) or self._admits_no_other(doubtful.index)
        may_be_training = doubtful.sum() == len(doubtful) <= self.n_rare
        if lacking and suspect and not may_be_training:
            known = [self.spellings[self.levels.index(key)] for key in lacking]
            guess = guess_labels([written[key] for key in doubtful.index[:20]], known)
            return self._refusal(column, facts, detail, labels=guess)
        if unseen.sum() < counts.sum() / 10:  # any fold has a few rare labels
            return None
        detail, remedy = f"Column {column.name!r} {detail}.", "Such a label is filled in."
        return Finding(str(column.name), "new_labels", False, detail, remedy)

    def _admits_no_other(self, keys: Collection[str]) -> bool:
        """Sex, and yes or no, have no further kinds. Numbers in place of words are codes."""
        pairs = ("female", "male"), ("no", "yes")
        if any(len(same_labels(pair, self.levels)) == 2 for pair in pairs):
            return True
        in_words = not self.graded and not any(key[0].isdigit() for key in self.levels)
        return in_words and all(key.isdecimal() for key in keys)

    def _places(self, column: pd.Series, keys: Collection[str]) -> dict[str, Place]:
        """Return the place in the order of each label that has one."""
        if self.graded:
            return places(split_name(column.name)[1], keys)
        return {key: ("", self.order.index(key), "") for key in keys if key in self.order}

    def _same(self, column: pd.Series, keys: Collection[str]) -> dict[str, str]:
        """Return the level that each label is, or is a substage of."""
        stages = self._places(column, [*self.levels, *keys])
        whole = {key: (*place[:2], "") for key, place in stages.items()}
        return same_labels(keys, self.levels, whole) | same_labels(keys, self.levels, stages)

    def _rows(self, column: pd.Series, keys: Collection[str]) -> dict[str, list[int]]:
        """Return the levels that stand for each label that is not unknown."""
        rows = {key: [self.levels.index(same)] for key, same in self._same(column, keys).items()}
        stages = self._places(column, [*self.levels, *keys])
        known = {at: stages[key] for at, key in enumerate(self.levels) if key in stages}
        for key in set(keys) & set(stages) - set(rows):
            letter, numeral, _ = place = stages[key]
            # A bare number far from the others is a code, such as 9 for an unknown grade.
            reach = 1 if key.isdecimal() and self.graded else np.inf
            near = {p for p in known.values() if p[0] == letter and abs(p[1] - numeral) <= reach}
            near = {other for other in near if other[1] == numeral} or near  # IIIC is a III first
            below = max((other for other in near if other <= place), default=None)
            above = min((other for other in near if other >= place), default=None)
            if near:
                rows[key] = [at for at, other in known.items() if other in (below, above)]
        return rows


def fit_encoder(
    column: pd.Series, facts: Facts, method: str, log1p: bool, fewest: int
) -> NumberEncoder | CategoryEncoder:
    """Learn the encoding that suits a clinical column."""
    if column.dtype.kind in "mM":
        raise ValueError(
            f"Column {column.name!r} holds dates or durations. Convert it to a number."
        )
    known = column.dropna()
    # A fold may hold none of a rare label: a category takes whatever comes later.
    is_numeric = not (known.empty or isinstance(column.dtype, pd.CategoricalDtype))
    if is_numeric and any(isinstance(value, str) for value in known.unique()):
        parsed = pd.to_numeric(known.astype(object), errors="coerce")
        is_numeric = parsed.nunique() > MAX_CODES and parsed.notna().mean() > 0.8
    if is_numeric:
        return NumberEncoder(column, facts, method, log1p, fewest)
    return CategoryEncoder(column, facts, fewest)
