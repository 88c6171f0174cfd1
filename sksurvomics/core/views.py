"""The feature contract: one table whose columns are named ``view__feature``.

This is the only place that parses column names into views.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.messages import listing

SEPARATOR = "__"
CLINICAL = "clinical"
STRATA = "strata"
RESERVED = (CLINICAL, STRATA)
#: The strata column that says which of several combined cohorts a patient is from.
ORIGIN = f"{STRATA}{SEPARATOR}cohort_of_origin"
EVERYONE = ""  # the name of the cohort, where there is only one
ANY_OTHER = "(any other)"  # stands for a cohort, or a stratum, that a model has not seen
LATENT = "latent"
_FEWEST_PATIENTS = 5
UNNAMED = "x"  # the single view of a plain array
# Among text these are labels: a negative result, no treatment, not detected.
BLANK_AMONG_NUMBERS = frozenset({"-", "none", "nd", "n.d."})

#: The assays that measure how much of each gene product there is.
EXPRESSION = ("rna", "mirna", "protein")
_ASSAYS = {  # the first that matches
    "mutation": r"mut|snv|variant|^maf$",
    "cnv": r"cnv|(?<![a-z])s?cna|copy|gistic",
    "methylation": r"meth",
    "mirna": r"mir|micro_?rna",
    "protein": r"prot|rppa",
    "rna": r"rna|expr|^ge?x$|^exp$|transcript|counts|tpm|[fr]pkm|microarray",
}

#: What users pass as ``X``.
Features: TypeAlias = pd.DataFrame | NDArray[Any]
Positions = dict[str, NDArray[np.intp]]


def split_name(column: object) -> tuple[str, str]:
    """Return a column's view and feature."""
    view, separator, feature = str(column).partition(SEPARATOR)
    return (view, feature) if separator else (UNNAMED, view)


def assay_of(view: str) -> str | None:
    """Return the assay that a view's name stands for, such as ``"rna"`` for ``"expression"``."""
    return next((assay for assay, name in _ASSAYS.items() if re.search(name, view.lower())), None)


def view_positions(columns: Sequence[Any], views: Mapping[str, Any] | None = None) -> Positions:
    """Map each view to its column positions, by prefix or else by the ``views`` mapping."""
    found: dict[str, list[int]] = {}
    bare = []
    for position, column in enumerate(columns):
        view, separator, _ = str(column).partition(SEPARATOR)
        if separator:
            found.setdefault(view, []).append(position)
        else:
            bare.append(column)
    if found and bare:
        raise ValueError(
            f"X mixes 'view__feature' columns with bare ones: {listing(bare)}. "
            "Give every column a prefix, such as 'clinical__age', or none."
        )
    if found:
        _refuse_renamed(columns, found)
        return {view: np.array(positions, dtype=np.intp) for view, positions in found.items()}
    everything = np.arange(len(columns))
    if views is None:
        return {UNNAMED: everything}
    rule = f"views must give each of X's {len(columns)} columns to exactly one view"
    try:
        positions = {view: np.atleast_1d(everything[where]) for view, where in views.items()}
    except IndexError:
        raise ValueError(f"{rule}, by slices or positions within that range.") from None
    used = np.sort(np.concatenate([everything[:0], *positions.values()]))
    if not np.array_equal(used, everything) or not all(map(len, positions.values())):
        raise ValueError(f"{rule}, and leave no view empty.")
    return positions


def _refuse_renamed(columns: Sequence[Any], found: Mapping[str, list[int]]) -> None:
    """Refuse reserved columns behind a further prefix, which would make strata a feature."""
    omics = (str(columns[at]) for view in found if view not in RESERVED for at in found[view])
    if renamed := [name for name in omics if "__clinical__" in name or "__strata__" in name]:
        raise ValueError(
            f"An earlier step has put its own prefix on {listing(renamed)}, which hides the "
            "views. Give ColumnTransformer or FeatureUnion verbose_feature_names_out=False."
        )


def check_view_names(names: Any, known: Any, parameter: str) -> None:
    """Refuse view names that the data do not have."""
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"{parameter} names the unknown view {listing(unknown)}. "
            f"Choose from {listing(known, 20)}."
        )


def as_index(positions: NDArray[np.intp]) -> slice | NDArray[np.intp]:
    """Turn consecutive positions into a slice, which indexes without a copy."""
    if len(positions) and (np.diff(positions) == 1).all():
        return slice(int(positions[0]), int(positions[-1]) + 1)
    return positions


def any_known(block: NDArray[Any]) -> NDArray[np.bool_]:
    """Return which rows have any value."""
    known = pd.notna(block[:, 0])
    known[~known] = pd.notna(block[~known]).any(axis=1)
    return known


def take_columns(X: Features, positions: NDArray[np.intp]) -> Features:
    """Return some columns of a frame or array; a long run of them is not copied."""
    where = as_index(positions)
    if not isinstance(X, pd.DataFrame):
        return X[:, where]
    if (len(positions) < 5000 and len(positions) * len(X) < 2**20) or not isinstance(where, slice):
        return X.iloc[:, where]
    # pandas 2 copies a slice of a mixed frame, but not what is left after `del`.
    part, wanted = X.copy(deep=False), np.zeros(X.shape[1], dtype=int)
    wanted[where] = 1
    part.columns = wanted
    part.insert(X.shape[1], 0, 0, allow_duplicates=True)  # `del` would shatter a lone block
    del part[0]
    part.columns = X.columns[where]
    return part


def column_chunks(block: NDArray[Any]) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Yield cache-sized runs of columns as C-ordered features × patients; do not write to them."""
    width = max(16, 2**17 // max(len(block), 1))
    for start in range(0, block.shape[1], width):
        at = slice(start, start + width)
        chunk = np.ascontiguousarray(block[:, at].T)
        chunk.flags.writeable = False  # also spares numba a second compilation for memory maps
        yield at, chunk


@dataclass(frozen=True)
class Views:
    """A checked ``X``, with access to its views by name.

    Attributes
    ----------
    X : DataFrame or ndarray
        The table, with its columns in the order seen in ``fit``.
    positions : dict
        Column positions of every view, the reserved ones included.
    """

    X: Any
    positions: Positions

    def __len__(self) -> int:
        return int(self.X.shape[0])

    @property
    def is_frame(self) -> bool:
        """Whether the input was a DataFrame."""
        return isinstance(self.X, pd.DataFrame)

    @property
    def omics(self) -> list[str]:
        """Names of the views that are not reserved."""
        return [view for view in self.positions if view not in RESERVED]

    @property
    def features(self) -> list[str]:
        """Names of the views that may enter a model: all but the strata."""
        return [view for view in self.positions if view != STRATA]

    @property
    def ids(self) -> pd.Index:
        """The patients' IDs; row numbers for an array."""
        return self.X.index if self.is_frame else pd.RangeIndex(len(self))

    def names(self, view: str) -> pd.Index:
        """Return the names of a view's columns; x0, x1, ... for an array."""
        where = self.positions[view]
        return self.X.columns[where] if self.is_frame else pd.Index([f"x{i}" for i in where])

    def rows(self, which: NDArray[Any]) -> "Views":
        """Return the same views for some of the patients, by mask or position."""
        return Views(self.X.iloc[which] if self.is_frame else self.X[which], self.positions)

    def need_omics(self, count: int, who: str) -> None:
        """Refuse data with fewer than ``count`` omics views."""
        if len(self.omics) >= count:
            return
        hint = (
            "An earlier step may have dropped the column names: call "
            ".set_output(transform='pandas') on it, or pass views={'rna': slice(0, 500), ...}."
            if self.omics == [UNNAMED]
            else "Add omics columns named 'view__feature'."
        )
        raise ValueError(
            f"{who} needs at least {count} omics view(s), but found {len(self.omics)} in "
            f"{self.X.shape[1]} feature(s). {hint}"
        )

    def frame(self, view: str) -> pd.DataFrame:
        """Return a view's columns as they came, strings included."""
        part = take_columns(self.X, self.positions[view])
        return part if self.is_frame else pd.DataFrame(part, columns=self.names(view))

    def raw(self, view: str) -> NDArray[Any]:
        """Return a view as float32 or float64, unchecked. It may share memory with ``X``."""
        block = np.asarray(take_columns(self.X, self.positions[view]))
        if block.dtype in (np.float32, np.float64):
            return block
        if block.dtype.kind in "biuf":
            return block.astype(np.float32 if block.dtype.itemsize <= 2 else np.float64)
        if self.is_frame and any(dtype.kind in "mM" for dtype in self.frame(view).dtypes):
            raise ValueError(f"View {view!r} holds dates or durations. Convert them to numbers.")
        try:
            return np.where(pd.isna(block), np.nan, block.astype(object)).astype(np.float64)
        except ValueError as error:
            raise ValueError(
                f"View {view!r} holds text ({error}). Only 'clinical__*' columns may, "
                "and they need ViewScaler ahead of this step to encode them."
            ) from None

    def refuse_infinite(self, view: str, block: NDArray[Any]) -> None:
        """Name the columns of ``block`` that hold an infinite value."""
        if (infinite := np.isinf(block).any(axis=0)).any():
            columns = listing(self.names(view)[infinite])
            raise ValueError(
                f"View {view!r} has infinite values in {columns}. "
                "Replace them with NaN or a finite value; log(0) is a common cause."
            )

    def observed(self, view: str) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Return a view and who has it. Rows are finite or all NaN; do not write to them."""
        block = self.raw(view)
        with np.errstate(over="ignore", invalid="ignore"):
            suspect = ~np.isfinite(block.sum(axis=1))
        present = np.ones(len(block), dtype=bool)
        if suspect.any():
            rows = block[suspect]
            self.refuse_infinite(view, rows)
            blank = np.isnan(rows)
            present[suspect] = ~blank.all(axis=1)
            if (scattered := blank[present[suspect]].any(axis=0)).any():
                columns = listing(self.names(view)[scattered])
                raise ValueError(
                    f"View {view!r} has scattered NaN in {columns}. "
                    "A view must be whole or all NaN for a patient: put ViewScaler first to impute."
                )
        return block, present

    def filled(self, view: str) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Return a C-ordered float32 copy of a view, zero where missing, and who has it."""
        block, present = self.observed(view)
        block = np.array(block, dtype=np.float32, order="C")
        block[~present] = 0
        return block, present

    def present(self, view: str) -> NDArray[np.bool_]:
        """Return who has any value in a view, which may still hold text or scattered NaN."""
        return any_known(np.asarray(take_columns(self.X, self.positions[view])))

    def enough_patients(self, present: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Count a view that very few patients have as missing: its means would be their values."""
        return present & (self.ids[present].nunique() >= min(_FEWEST_PATIENTS, self.ids.nunique()))

    def strata(self, any_cohort: bool = False) -> NDArray[np.str_] | None:
        """Return each patient's stratum as text, or None if there are no strata.

        With ``any_cohort``, combined cohorts are not told apart.
        """
        if STRATA not in self.positions:
            return None
        frame = self.frame(STRATA)
        if any_cohort and ORIGIN in frame:
            frame = frame.assign(**{ORIGIN: ANY_OTHER})
        if (blank := frame.isna().any(axis=1)).any():
            raise ValueError(
                f"{blank.sum()} patient(s) have no stratum in {listing(frame.columns)}. "
                "Give them a label of their own, or drop them."
            )
        return np.array([" / ".join(map(label, row)) for row in frame.to_numpy(dtype=object)])

    def cohorts(self) -> dict[str, NDArray[np.intp]]:
        """Return the rows of each cohort of origin."""
        if not self.is_frame or ORIGIN not in self.X.columns:
            return {EVERYONE: np.arange(len(self))}
        codes, cohorts = pd.factorize(self.X[ORIGIN])
        if (codes < 0).any():
            raise ValueError(f"{(codes < 0).sum()} patient(s) have no cohort in {ORIGIN!r}.")
        return {label(cohort): np.flatnonzero(codes == k) for k, cohort in enumerate(cohorts)}

    def output(
        self, block: NDArray[Any], names: Sequence[str], keep: Sequence[str] = RESERVED
    ) -> Any:
        """Return ``block`` followed by the views in ``keep``, as a frame if a frame came in."""
        kept = [self.frame(view) for view in keep if view in self.positions]
        if not self.is_frame:
            return np.hstack([block, *(part.to_numpy() for part in kept)]) if kept else block
        frame = pd.DataFrame(block, index=self.X.index, columns=pd.Index(names), copy=False)
        return side_by_side([frame, *kept])


def side_by_side(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join frames that share an index, without copying their blocks."""
    no_copy = {"copy": False} if pd.__version__ < "3" else {}  # the default from pandas 3
    return frames[0] if len(frames) == 1 else pd.concat(frames, axis=1, **no_copy)


def label(value: object) -> str:
    """Return a category as text, the same whether it was read as 2, 2.0 or '2'."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return str(value).strip()


def strata_codes(strata: ArrayLike | None, n_rows: int) -> NDArray[np.intp]:
    """Return labels as 0, 1, ... in sorted order; all 0 for None."""
    if strata is None:
        return np.zeros(n_rows, dtype=np.intp)
    codes = pd.factorize(np.ravel(strata), sort=True)[0]  # a one-column table will do
    if len(codes) != n_rows or (codes < 0).any():
        raise ValueError(f"strata must hold one label for each of {n_rows} patients, none blank.")
    return codes


def strata_of(X: Features) -> NDArray[np.str_] | None:
    """Return the strata of any ``X``; None unless it is a frame with ``strata__*`` columns."""
    if not isinstance(X, pd.DataFrame):
        return None
    prefix = STRATA + SEPARATOR
    where = [i for i, column in enumerate(X.columns) if str(column).startswith(prefix)]
    return Views(X, {STRATA: np.array(where)}).strata() if where else None


def check_table(X: Features) -> Any:
    """Return ``X`` as a frame with unique, flat column names, or as a 2-D array."""
    if not isinstance(X, pd.DataFrame):
        from sklearn.utils import check_array

        return check_array(X, dtype=None, ensure_all_finite=False)
    if isinstance(X.columns, pd.MultiIndex):
        raise ValueError("X has MultiIndex columns. Flatten them: X.columns.map('__'.join).")
    if not X.columns.is_unique:
        repeated = X.columns[X.columns.duplicated()].unique()
        raise ValueError(f"X repeats the columns {listing(repeated)}. Rename or drop the copies.")
    if 0 in X.shape:
        raise ValueError(f"X is empty: it has {X.shape[0]} patients and {X.shape[1]} columns.")
    return X


def parse_views(X: Features, views: Mapping[str, Any] | None = None) -> Views:
    """Split ``X`` into views, outside any estimator."""
    X = check_table(X)
    columns = X.columns.tolist() if isinstance(X, pd.DataFrame) else range(X.shape[1])
    return Views(X, view_positions(columns, views))
