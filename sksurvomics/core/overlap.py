"""Patients who are in two cohorts, under the same ID or another."""

import re
from collections.abc import Iterator, Sized
from itertools import product
from math import ceil

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.genes import match_genes
from sksurvomics.core.leaks import name_key
from sksurvomics.core.matching import same_view
from sksurvomics.core.tables import has_values
from sksurvomics.core.views import CLINICAL, RESERVED, assay_of, label, parse_views, split_name

Matrix = NDArray[np.float32]
Tables = dict[str, pd.DataFrame]

# Issued by a registry, so never given to two patients. A TCGA sample starts with its patient.
_ACCESSION = re.compile(
    r"(TCGA-\w\w-\w{4}|TARGET-\d\d-\w{6})(-.*)?"
    r"|((GSM|[SED]R[RSX]|SAM[NED]A?|EGAN)\d{4,}|[0-9A-F]{8}(-[0-9A-F]{4}){3}-[0-9A-F]{12})"
)
# What any study may call its patients.
_NUMBERED = re.compile(r"([a-z]{0,3}|patient|sample|subject|case|tumou?r|donor)[\W_]*\d+[a-z]?")
_FEWEST_FEATURES, _MOST_FEATURES = 30, 3000
_COHORT = 20  # patients, from which a cohort's own means and axes can be estimated
_STANDS_OUT = 6.5  # deviations above a patient's correlations with everyone else
_BEYOND_DOUBT = 0.7  # a correlation, once the main axes are removed
_SAME_COPY_NUMBERS = 0.95  # unrelated tumours gain and lose the same arms
_ROWS = 500  # of each cohort, from which its main axes are found
_ALL_PAIRS = 4096  # patients, up to which each is compared with every other
_ROUNDS, _BUCKET = 32, 128  # beyond that, each meets so many likely matches so many times


def shared_patients(first: Cohort | pd.DataFrame, second: Cohort | pd.DataFrame) -> pd.DataFrame:
    """Find the patients who are in both of two cohorts.

    Two patients are the same if their omics profiles match far better than any other pair's, on
    whatever platforms, or if they share an ID. Since unrelated studies reuse IDs such as ``1`` or
    ``P001``, an ID that no registry issued counts only if the patients' data agree, or if there
    are no data to compare and the ID is more than a number. The time taken grows in step with the
    patients: if both cohorts have over 4,096, only likely pairs of profiles are compared.

    Parameters
    ----------
    first, second : Cohort or DataFrame
        Cohorts, or tables with ``view__feature`` columns that are indexed by patient ID.

    Returns
    -------
    DataFrame
        A row for each such patient: the IDs in ``first`` and ``second``, and ``evidence``, which
        is ``"ID"`` or ``"profile"``.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> X = make_cohort(100, {"rna": ("count", 200)}, missing=0, random_state=0).to_x()
    >>> len(shared_patients(X[:60], X[57:].rename(index=lambda name: f"{name}-copy")))
    3
    """
    (ours, our_ids), (theirs, their_ids) = _tables(first), _tables(second)
    their_keys = {_id_key(name): name for name in their_ids}
    namesakes = {a: their_keys[key] for a in our_ids if (key := _id_key(a)) in their_keys}
    pairs: dict[tuple[object, object], str] = {}
    agreements: list[bool | None] = [*_record_agreements(ours, theirs, namesakes)]
    views = {view: _Profiles(a, b) for view, a, b in _common_views(ours, theirs)}
    for view, profiles in views.items():
        alike = profiles.matches(assay_of(view) == "cnv")
        # A quiet genome resembles none in particular, so copy numbers cannot speak against a match.
        others = [views[other] for other in views if other != view and assay_of(other) != "cnv"]
        if not profiles.are_many(alike):
            alike = [pair for pair in alike if not _ruled_out(pair, others)]
        pairs |= {pair: "profile" for pair in alike if not _registered_apart(*pair)}
        agreements.append(profiles.agreement(namesakes))
    # A few namesakes agree by chance, so the verdict is on all of them together.
    verdicts = [agreement for agreement in agreements if agreement is not None]
    for a, b in namesakes.items():
        confirmed = any(verdicts) if verdicts else not _NUMBERED.fullmatch(label(a).lower())
        if confirmed or _ACCESSION.fullmatch(label(a).upper()):
            pairs[a, b] = "ID"
    rows = [(*pair, evidence) for pair, evidence in pairs.items()]
    return pd.DataFrame(rows, columns=["first", "second", "evidence"])


def _tables(source: Cohort | pd.DataFrame) -> tuple[Tables, pd.Index]:
    """Return the views with bare feature names, any outcomes among the clinical data, and IDs."""
    if isinstance(source, Cohort):
        records = [source.views.get(CLINICAL), source.outcomes]
        return source.views | {CLINICAL: pd.concat(records, axis=1)}, source.patients
    data = parse_views(
        source[~source.index.duplicated()] if source.index.has_duplicates else source
    )
    tables = {
        view: data.frame(view).rename(columns=lambda name: split_name(name)[1], copy=False)
        for view in data.features
    }
    return tables, data.ids


def _id_key(name: object) -> str:
    text = label(name).upper()
    match = _ACCESSION.fullmatch(text.replace(".", "-"))  # R writes TCGA.A1.A0SB
    return (match[1] or match[3]) if match else text


def _registered_apart(a: object, b: object) -> bool:
    """Whether TCGA or TARGET knows them as two patients, however alike their tumours are."""
    first, second = _id_key(a), _id_key(b)
    patients = (_ACCESSION.fullmatch(key) for key in (first, second))
    return first != second and all(match and match[1] for match in patients)


def _ruled_out(pair: tuple[object, object], others: list["_Profiles"]) -> bool:
    """Whether two look-alikes both have other assays, and are unalike in all of them."""
    return {profiles.agreement(dict([pair])) for profiles in others} - {None} == {False}


def _record_agreements(
    ours: Tables, theirs: Tables, namesakes: dict[object, object]
) -> Iterator[bool]:
    """Say, for each varied number such as age or follow-up, whether namesakes mostly share it."""
    a, b = (
        tables.get(CLINICAL, pd.DataFrame()).select_dtypes("number").rename(columns=name_key)
        for tables in (ours, theirs)
    )
    for name in a.columns.intersection(b.columns):
        mine, other = a[name].reindex(namesakes), b[name].reindex(namesakes.values())
        mine, other = (side.to_numpy(float, na_value=np.nan) for side in (mine, other))
        known = ~np.isnan(mine + other)
        if known.any() and a[name].value_counts(normalize=True).max() < 0.2:
            yield bool(np.mean(np.abs(mine - other)[known] < min(1, a[name].std() / 10)) > 0.5)


def _common_views(ours: Tables, theirs: Tables) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Yield both cohorts' tables of each omics view, on the features that they have in common."""
    for view, a in ours.items():
        if view in RESERVED or (other := same_view(view, ours, theirs)) is None:
            continue
        matches = match_genes(a.columns, theirs[other].columns)
        common = np.flatnonzero(matches >= 0)
        common = common[:: max(ceil(len(common) / _MOST_FEATURES), 1)]
        if len(common) >= _FEWEST_FEATURES:
            a, b = a.iloc[:, common], theirs[other].iloc[:, matches[common]]
            a, b = a[has_values(a)], b[has_values(b)]
            # Many patients share a pattern of mutations, or a quiet genome's copy numbers.
            if len(a) and len(b) and a.iloc[:200, :200].stack().nunique() > 10:
                yield view, a, b


class _Profiles:
    """Two cohorts' profiles, without what a platform or a subtype adds to them."""

    def __init__(self, a: pd.DataFrame, b: pd.DataFrame):
        self.ids = a.index, b.index
        # Ranks undo any change of scale. A few patients can only borrow the other cohort's means.
        if min(len(a), len(b)) < _COHORT:
            ranks = [t.rank(axis=1, pct=True).to_numpy(np.float32) for t in (a, b)]
            both = _standardised(np.vstack(ranks))
            scores = [both[: len(a)], both[len(a) :]]
        else:
            scores = [_standardised(t.rank(pct=True).to_numpy(np.float32)) for t in (a, b)]
            scores = [_standardised(s - s.mean(axis=1, keepdims=True)) for s in scores]
        # Patients of one subtype are alike along the main axes, and only there.
        sample = np.vstack([s[:: ceil(len(s) / _ROWS)] for s in scores])
        count = min(30, len(sample) // 10, sample.shape[1] // 5)
        axes = np.linalg.svd(sample, full_matrices=False)[2][:count]
        self.a, self.b = (_unit_rows(s - s @ axes.T @ axes) for s in scores)
        self.least = np.tanh(_STANDS_OUT / np.sqrt(sample.shape[1] - count))

    def matches(self, copy_numbers: bool) -> list[tuple[object, object]]:
        """Return the pairs that are each other's best match, and far better than the next best."""
        forward, backward = _best_matches(self.a, self.b)
        found = {}
        for i, (j, best, usual) in enumerate(zip(*forward, strict=True)):
            usual = max(usual, backward[2][j])
            if backward[0][j] == i and best > self.least and np.arctanh(best) > 2 * usual:
                found[self.ids[0][i], self.ids[1][j]] = best
        # About one patient in a hundred has a look-alike, through a rare subtype or contamination.
        # A match as weak as theirs, which another platform makes it, counts only if there are many.
        least = _SAME_COPY_NUMBERS if copy_numbers else 0 if self.are_many(found) else _BEYOND_DOUBT
        return [pair for pair, correlation in found.items() if correlation > least]

    def are_many(self, matches: Sized) -> bool:
        """Whether there are more matches than look-alikes explain."""
        return len(matches) >= max(5, 0.015 * min(len(self.a), len(self.b)))

    def agreement(self, namesakes: dict[object, object]) -> bool | None:
        """Whether most namesakes are among each other's closest matches; None if none is here."""
        i = self.ids[0].get_indexer(list(namesakes))
        j = self.ids[1].get_indexer(list(namesakes.values()))
        both = np.flatnonzero((i >= 0) & (j >= 0))[:_ROWS]
        if not len(both):
            return None
        own = np.einsum("ij,ij->i", self.a[i[both]], self.b[j[both]])
        others = self.a[i[both]] @ self.b[:: ceil(len(self.b) / _ALL_PAIRS)].T
        closest = (others > own[:, None] + 1e-5).mean(axis=1) < 0.02
        return bool(np.mean(closest & (own > self.least / 3)) > 0.5)


def _standardised(values: Matrix) -> Matrix:
    frame = pd.DataFrame(values)
    return np.nan_to_num(((frame - frame.mean()) / (frame.std() + 1e-6)).to_numpy(np.float32))


def _unit_rows(values: Matrix) -> Matrix:
    return values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-6)


def _best_matches(a: Matrix, b: Matrix) -> list[tuple[NDArray[np.intp], Matrix, Matrix]]:
    """Return, for each side, its rows' best match, their correlation, and the third best's z."""
    sides = [(np.full(len(s), -1), *np.zeros((2, len(s)), np.float32)) for s in (a, b)]
    for rows, columns in _likely_pairs(a, b):
        block = np.clip(a[rows] @ b[columns].T, 0, 0.9999)
        views = (block, rows, columns), (block.T, columns, rows)
        for (at, best, third), (correlation, own, other) in zip(sides, views, strict=True):
            top = correlation.max(axis=1)
            better = top > best[own]
            at[own[better]] = other[correlation.argmax(axis=1)[better]]
            best[own[better]] = top[better]
            if len(other) > 2:  # the second best may be a further sample of the same patient
                third[own] = np.maximum(third[own], np.partition(correlation, -3)[:, -3])
    return [(at, best, np.arctanh(third)) for at, best, third in sides]


def _likely_pairs(a: Matrix, b: Matrix) -> Iterator[tuple[NDArray[np.intp], ...]]:
    """Yield rows of each cohort to compare with one another.

    In large cohorts, those are the rows on the same side of several random planes (Charikar,
    2002). Of 40,000 patients, a pair with a correlation of 0.7 meets in some round 19 times in 20.
    """
    rng, exhaustive = np.random.default_rng(0), min(len(a), len(b)) <= _ALL_PAIRS
    n_planes = 0 if exhaustive else round(np.log2(np.sqrt(len(a) * len(b)) / _BUCKET))
    for _ in range(1 if exhaustive else _ROUNDS):
        planes = rng.standard_normal((a.shape[1], n_planes), dtype=np.float32)
        codes = [(side @ planes > 0) @ 2 ** np.arange(n_planes) for side in (a, b)]
        ours, theirs = (pd.Series(code).groupby(code).indices for code in codes)
        for code in ours.keys() & theirs.keys():
            buckets = ours[code], theirs[code]
            yield from product(*(np.array_split(r, ceil(len(r) / _ALL_PAIRS)) for r in buckets))
