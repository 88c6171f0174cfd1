"""The result of ``explain``."""

import os
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.checks import check_count
from sksurvomics.core.extras import require
from sksurvomics.core.gene_sets import GeneSets, set_columns
from sksurvomics.core.output import table_text, write_text
from sksurvomics.core.views import Views, as_index, check_view_names, column_chunks, split_name

if TYPE_CHECKING:
    from shap import Explanation

_TOP_COLUMNS = ["view", "rank", "feature", "column", "mean_abs", "mean_signed", "direction"]
_ROUNDING = 1e-6  # a gap below this is no gap, even if the output has no spread


class Attributions:
    """Each column's share of each patient's risk or latent factor. Get one from :func:`explain`.

    Attributes
    ----------
    values : DataFrame
        Shaped like ``X``. A row sums to ``prediction`` minus ``base_value``. For the risk, the
        unit is the log hazard ratio, and a positive value means an earlier event.
    base_value, prediction : Series
        For each patient, the mean output of their baselines, and their own output.
    gap : Series
        What each patient's values leave unexplained.
    completeness_gap : float
        The largest absolute gap, over the standard deviation of the output in ``X`` and the
        background.
    data : DataFrame
        ``X`` itself.
    views : list of str
        The views of ``X``, strata aside.
    present : DataFrame
        Patients × views: who has which.
    method, target : str
        How the values were found, and what they explain.
    """

    def __init__(
        self,
        data: Views,
        values: NDArray[np.floating],
        base_value: NDArray[np.floating],
        prediction: NDArray[np.floating],
        spread: float,
        method: str,
        target: str,
    ):
        names = None if data.is_frame else [f"x{j}" for j in range(data.X.shape[1])]
        self.data = data.X if data.is_frame else pd.DataFrame(data.X, columns=names, copy=False)
        patients = self.data.index
        self.values = pd.DataFrame(values, patients, self.data.columns, copy=False)
        self.base_value = pd.Series(base_value, patients, name="base_value")
        self.prediction = pd.Series(prediction, patients, name=target)
        gap = prediction - base_value - values.sum(axis=1, dtype=np.float64)
        self.gap = pd.Series(gap, patients, name="gap")
        spread = spread or float(np.abs(prediction - base_value).max())  # as for a lone patient
        self.completeness_gap = float(np.abs(gap).max() / max(spread, _ROUNDING))
        self.views, self.method, self.target = data.features, method, target
        self.present = pd.DataFrame({view: data.present(view) for view in self.views}, patients)
        self._positions = data.positions

    def top(self, n: int | None = 10, view: str | None = None) -> pd.DataFrame:
        """Return each view's features with the largest mean absolute attribution.

        Means are over the patients who have the view. Features without any effect are left out.

        Parameters
        ----------
        n : int or None, default=10
            Features per view; None for all.
        view : str, optional
            Only this view.

        Returns
        -------
        DataFrame
            ``view``, ``rank``, ``feature``, ``column`` (its name in ``X``), ``mean_abs``,
            ``mean_signed`` and ``direction``. The last is Spearman's correlation of value and
            attribution: positive if higher values raise the output, and NaN for labels.
        """
        check_count(1 if n is None else n, "n")
        tables = [self._top_of(name, n) for name in self._chosen(view) if self.present[name].any()]
        tables = [table for table in tables if len(table)]
        return (
            pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_TOP_COLUMNS)
        )

    def by_view(self) -> pd.DataFrame:
        """Return patients × views: the sum of each view's attributions."""
        sums = {view: self._block(view).sum(axis=1, dtype=np.float64) for view in self.views}
        return pd.DataFrame(sums, self.values.index)

    def to_tsv(self, path: str | os.PathLike[str], n: int | None = 10) -> None:
        """Write :meth:`top` as a tab-separated table.

        Parameters
        ----------
        path : path
            The file to write.
        n : int or None, default=10
            Features per view; None for all.
        """
        write_text(path, table_text(self.top(n), index=False, sep="\t"))

    def by_set(self, sets: GeneSets) -> pd.DataFrame:
        """Return the values summed over each gene set, patients × sets, the largest first.

        Parameters
        ----------
        sets : path or mapping
            A GMT file, or gene sets by name. A gene counts in every set that lists it, and in every
            omics view. Large sets tend to have large sums.

        Returns
        -------
        DataFrame
        """
        columns, values = set_columns(sets, self.values.columns.tolist()), self.values.to_numpy()
        sums = {name: values[:, at].sum(axis=1) for name, at in columns.items()}
        table = pd.DataFrame(sums, self.values.index)
        return table[table.abs().mean().sort_values(ascending=False, kind="stable").index]

    def to_shap(self, view: str | None = None) -> "Explanation":
        """Return a ``shap.Explanation``, for shap's own plots.

        Parameters
        ----------
        view : str, optional
            Only this view's features, under their short names, and the patients who have it.
            The other views' attributions then join the base values.

        Returns
        -------
        shap.Explanation
            Labels are NaN in its ``data``, and kept in its ``display_data``.
        """
        shap = require("shap", "explain")
        values, data, base = self.values, self.data, self.base_value
        names = list(map(str, data.columns))
        if view is not None:
            self._chosen(view)
            part = self.present[view].to_numpy(), as_index(self._positions[view])
            base = (base + self.by_view().drop(columns=view).sum(axis=1))[part[0]]
            values, data = values.iloc[part], data.iloc[part]
            names = [split_name(column)[1] for column in data.columns]
        numbers = _numbers(data)
        return shap.Explanation(
            values.to_numpy(),
            base_values=base.to_numpy(),
            data=numbers,
            display_data=None if _numeric(data).all() else data.to_numpy(),
            feature_names=names,
        )

    def __repr__(self) -> str:
        n, p = self.values.shape
        return (
            f"Attributions({n} patients × {p} columns; target {self.target!r}; "
            f"method {self.method!r}; completeness gap {self.completeness_gap:.1%})"
        )

    def _chosen(self, view: str | None) -> list[str]:
        views = self.views if view is None else [view]
        check_view_names(views, self.views, "view")
        return views

    def _block(self, view: str) -> NDArray[np.floating]:
        return self.values.iloc[:, as_index(self._positions[view])].to_numpy()

    def _top_of(self, view: str, n: int | None) -> pd.DataFrame:
        block, has = self._block(view), self.present[view].to_numpy()
        sums = [np.abs(chunk).sum(axis=1, dtype=np.float64) for _, chunk in column_chunks(block)]
        size = np.concatenate(sums) / has.sum()
        best = np.argsort(-size, kind="stable")[:n]
        best = best[size[best] > 0]
        data, values = self.data.iloc[has, self._positions[view][best]], block[np.ix_(has, best)]
        columns = [
            view,
            np.arange(1, len(best) + 1),
            [split_name(column)[1] for column in data.columns],
            data.columns,
            size[best],
            values.mean(axis=0, dtype=np.float64),
            _spearman(_numbers(data), values),
        ]
        return pd.DataFrame(dict(zip(_TOP_COLUMNS, columns, strict=True)))


def _numeric(data: pd.DataFrame) -> NDArray[np.bool_]:
    return np.array([dtype.kind in "biuf" for dtype in data.dtypes], dtype=bool)


def _numbers(data: pd.DataFrame) -> NDArray[np.float64]:
    numbers, numeric = np.full(data.shape, np.nan), _numeric(data)
    numbers[:, numeric] = data.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
    return numbers


def _spearman(data: NDArray[np.floating], values: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return each column's rank correlation, over the patients whose value is known."""
    a, b = pd.DataFrame(data).rank(), pd.DataFrame(values).where(~np.isnan(data)).rank()
    a, b = a - a.mean(), b - b.mean()
    return ((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())).to_numpy()
