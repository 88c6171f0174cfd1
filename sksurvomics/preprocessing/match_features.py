"""The first step of an adapted model."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import ViewTransformer
from sksurvomics.core.matching import match_columns, unit_conversions, with_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target
from sksurvomics.core.recoding import Declarations, recode
from sksurvomics.core.views import STRATA, check_table, split_name

NEW_COHORT = "new cohort"


class NoSharedFeaturesError(ValueError):
    """The new cohort has none of the features that the model uses."""


class MatchFeatures(ViewTransformer):
    """Give a cohort's columns the names and order that a model expects.

    Genes are matched by identity. Other columns are dropped, an absent feature is blank, and an
    absent stratum is ``"new cohort"``. :func:`adapt` puts this step ahead of a model.

    Parameters
    ----------
    columns : list
        The columns that the model was fitted on.
    recode : mapping, optional
        What the cohort's clinical columns mean, as in :meth:`Cohort.recode`.
    units : mapping of str to str, optional
        The unit of some of the model's clinical columns. Another unit that is known is converted.

    Attributes
    ----------
    sources_ : ndarray of shape (n_columns,)
        For each of ``columns``, the position of its match in ``feature_names_in_``; -1 for none.
    feature_names_in_ : ndarray
        The cohort's columns that are used.
    declared_ : dict
        What is done to each of ``columns``, by ``recode`` and then for its unit.
    converted_ : list of str
        Those of ``columns`` whose unit is converted.
    """

    def __init__(
        self,
        columns: Collection[Any],
        recode: Declarations | None = None,
        units: Mapping[str, str] | None = None,
    ):
        self.columns = columns
        self.recode = recode
        self.units = units

    def fit(self, X: pd.DataFrame, y: Target | None = None) -> "MatchFeatures":
        """Find the model's columns in ``X``.

        Parameters
        ----------
        X : DataFrame
            The new cohort.
        y : ignored

        Returns
        -------
        self
        """
        recoded, declared = _frame(X).copy(deep=False), self.recode or {}
        recoded.attrs = {}  # what the cohort itself declares has been done
        converted = unit_conversions(self.units, recode(X, declared)) if self.units else {}
        for step in filter(None, [declared, converted]):
            recoded = recode(recoded, step)
        positions = match_columns(self.columns, recoded.columns)
        ours = dict(zip(positions, self.columns, strict=True))
        facts = {recoded.columns.get_loc(c): f for c, f in recoded.attrs.get("columns", {}).items()}
        self.declared_ = {ours[at]: fact for at, fact in facts.items() if at in ours}
        names = [how["rename"] for how in converted.values()]
        self.converted_ = [column for column in self.declared_ if split_name(column)[1] in names]
        is_feature = [split_name(column)[0] != STRATA for column in self.columns]
        if not (positions[is_feature] >= 0).any():
            raise NoSharedFeaturesError(
                f"X has none of the model's columns: it has {listing(X.columns, 3)}, and the model "
                f"needs {listing(self.columns, 3)}. Name genes by symbol, Entrez or Ensembl ID."
            )
        used = pd.Index(np.unique(positions[positions >= 0]))
        self.feature_names_in_ = np.array(X.columns[used], dtype=object)
        self.n_features_in_, self.sources_ = len(used), used.get_indexer(positions)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the model's columns.

        Parameters
        ----------
        X : DataFrame
            Patients with the columns seen in ``fit``.

        Returns
        -------
        DataFrame
        """
        check_is_fitted(self)
        positions = match_columns(self.feature_names_in_, _frame(X).columns)
        if len(absent := self.feature_names_in_[positions < 0]):
            raise ValueError(
                f"X lacks {listing(absent)}, which the model needs. Add them, or adapt "
                "the model to X with sksurvomics.adapt(model, X)."
            )
        table = with_columns(X, np.append(positions, -1)[self.sources_], self.columns)
        for column in table.columns[self.sources_ < 0]:
            if split_name(column)[0] == STRATA:
                table[column] = NEW_COHORT
        own = table.attrs["columns"]
        table = recode(table, self.declared_) if self.declared_ else table
        for column in () if self.recode else self.converted_:
            if "factor" not in own.get(column, {}):  # nobody has vouched for the values
                table.attrs["columns"][column] = {}
        return table

    def source_columns(self) -> NDArray[np.intp]:
        """Return, for each output column, its position in ``feature_names_in_``; -1 for none."""
        is_stratum = [split_name(column)[0] == STRATA for column in self.columns]
        return np.where(is_stratum, -1, self.sources_)  # even one read from a clinical column

    def _output_names(self) -> Collection[Any]:
        return self.columns

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _frame(X: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        raise ValueError(
            f"X must be a DataFrame, not {type(X).__name__}: the model was fitted on named "
            "columns. Use cohort.to_x() for a Cohort, and X.iloc[[0]] for one patient."
        )
    return check_table(X)
