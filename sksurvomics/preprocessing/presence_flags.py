"""Which assays were run, as features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import Tags

from sksurvomics.core.base import StrOptions, ViewTransformer
from sksurvomics.core.matching import input_names, match_views
from sksurvomics.core.outcome import Target
from sksurvomics.core.views import CLINICAL, RESERVED, SEPARATOR, Features


class PresenceFlags(ViewTransformer):
    """Add a 0/1 column, ``has_<view>``, for each omics view.

    Which assays were run can itself predict survival. A model of the clinical columns and
    these flags shows how much, with no omics value at all.

    Parameters
    ----------
    omics : {"drop", "keep", "zero"}, default="drop"
        What becomes of the omics values: dropped, kept, or kept with 0 for NaN.
    into : str, default="clinical"
        The view that the flags join.
    views : mapping of str to slice, optional
        The views of an array, or of a frame without prefixes.
    """

    _parameter_constraints = {
        "omics": [StrOptions({"drop", "keep", "zero"})],
        "into": [str],
        "views": [Mapping, None],
    }

    def __init__(
        self, omics: str = "drop", *, into: str = CLINICAL, views: Mapping[str, Any] | None = None
    ):
        self.omics = omics
        self.into = into
        self.views = views

    def fit(self, X: Features, y: Target | None = None) -> "PresenceFlags":
        """Find the omics views.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            Columns named ``view__feature``.
        y : ignored

        Returns
        -------
        self
        """
        data = self._start_fit(X)
        data.need_omics(1, "PresenceFlags")
        for view in data.omics:
            data.raw(view)  # refuses text now, not at the first transform
        self.flagged_ = data.omics
        return self

    def transform(self, X: Features) -> Features:
        """Return any omics values kept, the flags, then the reserved views.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        DataFrame or ndarray
        """
        data = match_views(self, X)
        blocks = [data.raw(view) for view in self.flagged_ if self.omics != "drop"]
        if self.omics == "zero":
            blocks = [np.where(np.isnan(block), 0, block) for block in blocks]
        flags = np.column_stack([data.present(view) for view in self.flagged_])
        block = np.hstack([*blocks, flags], dtype=np.float32)
        table = data.output(block, self._output_names()[: block.shape[1]])
        if data.is_frame:
            table.attrs = data.X.attrs  # what is declared of the clinical columns
        return table

    def _output_names(self) -> list[str]:
        names = {view: input_names(self)[where] for view, where in self.views_.items()}
        omics = [name for view in self.flagged_ if self.omics != "drop" for name in names[view]]
        flags = [f"{self.into}{SEPARATOR}has_{view}" for view in self.flagged_]
        return omics + flags + [name for view in RESERVED for name in names.get(view, ())]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
