"""Encoding of clinical columns: numbers, categories, and ordered levels such as stage.

``facts`` is what the user has declared of a column, as in ``X.attrs["columns"]``.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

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
from sksurvomics.cox import Floats
from sksurvomics.preprocessing._checks import GROUP, Finding, median_range, tails, wild_patients
from sksurvomics.preprocessing._numeric import NumericScaler, Values, even_rows

Facts = Mapping[str, Any]


class Labels:
    """A column's labels, in lower case and without stray spaces.

    Attributes
    ----------
    keys : ndarray
        Each row's label; '' where it is blank.
    spellings : dict of str to str
        One way in which each label is written.
    """

    def __init__(self, column: pd.Series):
        codes, values = pd.factorize(column.values)
        written = [label(value) for value in values]
        self.ids = column.index
        self.keys = np.array([*map(str.casefold, written), ""], dtype=object)[codes]
        self.spellings = {text.casefold(): text for text in sorted(written) if text}

    def counts(self) -> dict[str, int]:
        """Return how many patients have each label, commonest first."""
        counts = Counter(key for _, key in set(zip(self.ids, self.keys, strict=True)) if key)
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


class Encoder:
    """What is learned from one clinical column.

    Attributes
    ----------
    names : list of str
        The output columns.
    feature : str
        The input column, without its view.
    unit, title : str or None
        As declared in training; the unit may also come from the column's name.
    ignored : bool
        Whether every patient counts as blank.
    summary : dict
        For a paper's first table: the patients with and without a value, and its rounded
        ``quartiles`` or the ``counts`` of the values that three share. Empty for a few patients.
    """

    def __init__(self, column: pd.Series, facts: Facts):
        self.names, self.ignored = [str(column.name)], False
        self.feature = split_name(column.name)[1]
        self.unit, self.title = stated_unit(self.feature, facts), facts.get("title")
        self.summary: dict[str, Any] = {}

    def _summarise(self, column: pd.Series, n_known: int, counts: Mapping[str, int]) -> None:
        if n_known >= GROUP:
            n_missing = column.index.nunique(dropna=False) - n_known
            shared = {value: int(count) for value, count in counts.items() if count >= 3}
            self.summary = {"n_known": n_known, "n_missing": n_missing, "counts": shared}

    def _refusal(self, column: pd.Series, facts: Facts, detail: str, **guess: Any) -> Finding:
        """Return a refusal whose remedy ends in the lines that would settle it."""
        name = facts.get("name", self.feature)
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
        values = self.numbers(column)
        ids, values = column.index[~np.isnan(values)], values[~np.isnan(values)]
        rows, each = even_rows(ids, values)
        block = values[rows, None] if len(values) else np.full((1, 1), np.nan)
        self.scaler = NumericScaler(block, method, "log1p" if log1p else None, fewest=fewest * each)
        ids, typical = _by_patient(ids, values)
        self.tails = tails(typical, 0.025) if self.informative and len(ids) >= GROUP else None
        distinct = np.unique(values).tolist()
        if self.informative and len(distinct) <= 5 and set(distinct) <= set(range(6)):
            self.codes = [int(value) for value in distinct]
        few = len(distinct) <= 6
        self._summarise(column, len(ids), Counter(map(label, typical)) if few else {})
        if self.summary and not few:
            quartiles = np.quantile(typical, [0.25, 0.5, 0.75])
            self.summary["quartiles"] = [float(f"{value:.3g}") for value in quartiles]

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
        table = self.scaler.describe().assign(unit=self.unit)
        if self.tails is not None:
            table[["least", "most"]] = self.tails[0, 1:]
        return table.assign(median=self.summary.get("quartiles", [np.nan] * 3)[1])

    def made_up(self, count: int, rng: np.random.Generator) -> Floats:
        """Return how far some made-up patients' output lies from the average."""
        return rng.standard_normal((count, 1)) * self.scaler.deviation * self.scaler.gain

    def check(self, column: pd.Series, facts: Facts) -> Finding | None:
        """Say whether the values can be in the training unit and coding."""
        values, text = self._read(column)
        if text:
            guess = guess_labels(text, list(map(str, self.codes)))
            labels = {old: int(new) if new != old else "" for old, new in guess.items()}
            detail = f"was numeric in training, but holds {listing(text)}"
            return self._refusal(column, facts, detail, labels=labels)
        factor = unit_factor(facts.get("unit"), self.unit)
        if facts.get("unit") and self.unit and factor != 1 and (factor or "factor" not in facts):
            detail = f"is in {facts['unit']}, but was in {self.unit} in training"
            return self._refusal(column, facts, detail, factor=factor or 1, unit=self.unit)
        known = ~np.isnan(values)
        is_settled = factor == 1 or "factor" in facts or ("labels" in facts and self.codes)
        if is_settled or not known.any():
            return None
        distinct = np.unique(values[known]).tolist()
        recoded = len(self.codes) == len(distinct) == 2 and distinct != self.codes
        recoded = recoded and (known.sum() >= GROUP or np.ptp(distinct) == np.ptp(self.codes))
        if recoded and min(*distinct, *self.codes) <= 0:  # 2 and 3 for 1 and 2 are later stages
            labels = dict(zip(map(label, distinct), self.codes, strict=True))
            detail = "is coded {} and {}, but was {} and {}".format(*labels, *self.codes)
            return self._refusal(column, facts, f"{detail} in training", labels=labels)
        if self.tails is None:
            return None
        ids, values = _by_patient(column.index[known], values[known])
        wild = self._is_wild(values, self.tails)
        everyone = wild.all() or self._in_other_unit(values, self.tails)
        if not (everyone or wild.any()):
            return None
        median, (low, high) = np.median(values if everyone else values[wild]), self.tails[-1, 1:]
        detail = (
            f"seems to be in another unit: it holds values such as {median:.5g}, and most "
            f"training values lay between {low:.3g} and {high:.3g}"
        )
        factor = self._likely_factor(float(np.median(values)))
        doubt = self._refusal(column, facts, detail, factor=factor)
        return doubt if everyone else wild_patients(wild, ids, doubt)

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

    def _in_other_unit(self, values: Floats, tails: Floats) -> bool:
        (low, high), median = median_range(tails, len(values)), np.median(values)
        if len(values) < 3 or low <= median <= high:
            return False
        (low, high), (mean, deviation) = tails[-1, 1:], self._typical()
        # In a fold of a sorted table, the values go on from where the training values were cut off.
        nearest, side = (values.min(), 2) if median > high else (values.max(), 1)
        is_cut_off = abs(tails[1, side] - tails[-1, side]) < deviation
        if is_cut_off and np.isclose(nearest, tails[1, side], rtol=0.1):
            return False
        # Centimetres for millimetres stay near the range, but shrink level and spread alike.
        shrunk = 0 < median < mean / 5 and 0 < values.std() < deviation / 3
        return shrunk or max(low - median, median - high) > (4 if self.codes else 2.5) * deviation

    def _is_wild(self, values: Floats, tails: Floats) -> NDArray[np.bool_]:
        """One value may be extreme, the more so in a skewed column; 0 is 0 in any unit."""
        (low, high), deviation = tails[-1, 1:], self._typical()[1]
        reach = 10 * max(high - low, 4 * deviation)
        least, most = low - reach, high + reach
        if low > 0 and not self.codes:
            least = low / 10 if high < 10 * low else least
            most = high * max(high / low, 4) + deviation
        least, most = min(least, tails[0, 1]), max(most, tails[0, 2])
        return ((values < least) | (values > most)) & (values != 0)

    def numbers(self, column: pd.Series) -> Floats:
        """Return the values, with NaN for a blank."""
        values, text = self._read(column)
        if text:
            raise ValueError(
                f"Column {column.name!r} is numeric, but also holds {listing(text)}. "
                "Replace those with numbers or blanks, or make it a pandas category."
            )
        if np.isinf(values).any():
            raise ValueError(f"There are infinite values in {column.name!r}. Make them blank.")
        return values

    def _read(self, column: pd.Series) -> tuple[Floats, list[str]]:
        """Return the numbers, and any text that stands for none. 'yes' and 'G2' can be codes."""
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            return column.to_numpy(np.float64), []
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        values = numbers.to_numpy(np.float64, na_value=np.nan, copy=True)
        labels = Labels(column.where(np.isnan(values)))
        text, codes = labels.spellings, list(map(str, self.codes))
        stages = places(self.feature, [*text, *codes]) if len(codes) > 2 else {}
        stages = {key: (*place[:2], "") for key, place in stages.items()}
        for key, code in same_labels(text, codes, stages).items():
            values[labels.keys == key] = int(code)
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
    listed : bool
        Whether the column was a pandas category, whose folds list the whole table's labels.
    """

    def __init__(self, column: pd.Series, facts: Facts, fewest: int):
        super().__init__(column, facts)
        labels = Labels(column)
        counts, spelling = labels.counts(), labels.spellings
        n_known = column.index[labels.keys != ""].nunique(dropna=False)
        levels = [key for key, count in counts.items() if count > 1 and n_known >= fewest]
        self._summarise(column, n_known, {spelling[key]: counts[key] for key in levels})
        self.n_rare, self.listed = len(counts) - len(levels), column.dtype == "category"
        self.order = _categories(column) if self.listed and column.dtype.ordered else []
        self.graded = not self.order and has_order(self.feature, counts)
        found = self._places(levels)
        ladder = sorted(found, key=found.__getitem__)
        if len(ladder) < 3:
            ladder = levels[:1]
        self.levels = ladder + [key for key in levels if key not in ladder]
        self.spellings = [spelling[key] for key in self.levels]
        codes = np.eye(len(self.levels))
        codes[: len(ladder), : len(ladder)] = np.tri(len(ladder))
        sizes = np.array([counts[key] for key in self.levels])
        mean = sizes @ codes / sizes.sum()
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
        which, keys = pd.factorize(Labels(column).keys)
        rows = self._rows(keys) if self.informative else {}
        out[:] = np.array([self.codes[rows.get(key, [-1])].mean(axis=0) for key in keys])[which].T

    def filled(self, column: pd.Series) -> NDArray[np.bool_]:
        """Say whose label is filled in, by the training mean or from its neighbours."""
        keys = Labels(column).keys
        return ~np.isin(keys, [] if self.ignored else list(self._same(set(keys))))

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
        labels = Labels(column)
        strange = [k for k in labels.spellings if k not in self.levels and not means_unknown(k)]
        if not strange:
            return None
        same = self._same({*labels.spellings, *_categories(column)})
        unseen = [key for key in strange if not (key in same or self._is_other_stage(key, labels))]
        lacking = [key for key in self.levels if not (key in same.values() or means_unknown(key))]
        declared = [*facts.get("labels", {}).values(), *facts.get("order", ())]
        doubtful = sorted(set(unseen) - {label(value).casefold() for value in declared})
        counts = labels.counts()
        n_unseen, n_doubtful = (sum(counts[key] for key in keys) for keys in (unseen, doubtful))
        n_all = sum(counts.values())
        detail = (
            f"holds {listing(labels.spellings[key] for key in unseen)} for {n_unseen} of "
            f"{n_all} patient(s), where training had {listing(self.spellings, 10)}"
        )
        # A fold of plain text lists no labels. Other words would replace them about one for one.
        is_fold = not self.listed and len(lacking) >= len(doubtful) + 3
        is_common = n_doubtful >= max(3, n_all / 20)
        suspect = self._admits_no_other(doubtful) or (is_common and not is_fold)
        may_be_training = n_doubtful == len(doubtful) <= self.n_rare
        if lacking and suspect and not may_be_training:
            known = [self.spellings[self.levels.index(key)] for key in lacking]
            guess = guess_labels([labels.spellings[key] for key in doubtful], known)
            detail += "" if self.listed else ". For cross-validation, make it a pandas category"
            return self._refusal(column, facts, detail, labels=guess)
        if n_unseen < n_all / 10:  # any fold has a few rare labels
            return None
        detail, remedy = f"Column {column.name!r} {detail}.", "Such a label is filled in."
        return Finding(str(column.name), "new_labels", False, detail, remedy)

    def _is_other_stage(self, key: str, labels: Labels) -> bool:
        """Whether a label is a further step on the levels' own scale, and so none of them."""
        stages = places(self.feature, [*self.levels, key])
        own = [stages[level] for level in self.levels if level in stages]
        if key.isdecimal():  # several bare numbers in place of words may count from 0
            n_numbers = sum(map(str.isdecimal, labels.spellings))
            are_codes = n_numbers > 1 and not self.levels[0].isdigit()
            return self.graded and not are_codes and key in self._rows([key])
        is_new = key in stages and stages[key] not in own
        return key in self.order or (is_new and stages[key][0] in {place[0] for place in own})

    def _admits_no_other(self, keys: Collection[str]) -> bool:
        """Sex, and yes or no, have no further kinds. Numbers in place of words are codes."""
        pairs = ("female", "male"), ("no", "yes")
        if any(len(same_labels(pair, self.levels)) == 2 for pair in pairs):
            return True
        in_words = not self.graded and not any(key[0].isdigit() for key in self.levels)
        return in_words and all(key.isdecimal() for key in keys)

    def _places(self, keys: Collection[str]) -> dict[str, Place]:
        """Return the place in the order of each label that has one."""
        if self.graded:
            return places(self.feature, keys)
        return {key: ("", self.order.index(key), "") for key in keys if key in self.order}

    def _same(self, keys: Collection[str]) -> dict[str, str]:
        """Return the level that each label is, or is a substage of."""
        stages = self._places([*self.levels, *keys])
        whole = {key: (*place[:2], "") for key, place in stages.items()}
        return same_labels(keys, self.levels, whole) | same_labels(keys, self.levels, stages)

    def _rows(self, keys: Collection[str]) -> dict[str, list[int]]:
        """Return the levels that stand for each label that is not unknown."""
        if set(keys) <= {*self.levels, ""}:
            return {key: [at] for at, key in enumerate(self.levels)}
        rows = {key: [self.levels.index(same)] for key, same in self._same(keys).items()}
        stages = self._places([*self.levels, *keys])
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


def _categories(column: pd.Series) -> list[str]:
    listed = column.dtype.categories if column.dtype == "category" else []
    return [label(value).casefold() for value in listed]


def _by_patient(ids: pd.Index, values: Floats) -> tuple[pd.Index, Floats]:
    """Return each patient once, with the median of their rows."""
    if ids.is_unique:
        return ids, values
    medians = pd.Series(values).groupby(ids, dropna=False).median()
    return medians.index, medians.to_numpy()


def fit_encoder(
    column: pd.Series, facts: Facts, method: str, log1p: bool, fewest: int
) -> NumberEncoder | CategoryEncoder:
    """Learn the encoding that suits a clinical column."""
    if column.dtype.kind in "mM":
        raise ValueError(
            f"Column {column.name!r} holds dates or durations. Convert it to a number."
        )
    # A fold may hold none of a rare label: a category takes whatever comes later.
    is_numeric = column.dtype != "category" and not column.isna().all()
    if is_numeric and any(isinstance(value, str) for value in column.unique()):
        parsed = pd.to_numeric(column.dropna().astype(object), errors="coerce")
        is_numeric = parsed.nunique() > MAX_CODES and parsed.notna().mean() > 0.8
    if is_numeric:
        return NumberEncoder(column, facts, method, log1p, fewest)
    return CategoryEncoder(column, facts, fewest)
