"""The reference patients that attributions are measured from."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sksurvomics.core.messages import listing
from sksurvomics.core.views import Features, Views, as_index, check_view_names
from sksurvomics.inspection._explained import ExplainedModel, Matrix, Patients, Rows

_RULES = ("sample", "mean", "zero")


class Baselines:
    """Makes baselines that have every view, from background patients who may not.

    Parameters
    ----------
    model : ExplainedModel
    data : Views
        The background, with the user's columns.
    background : Patients
        The same after the column-wise steps.
    rule : str or mapping of view to str
        The argument ``baseline`` of ``explain``.
    """

    def __init__(
        self,
        model: ExplainedModel,
        data: Views,
        background: Patients,
        rule: str | Mapping[str, str],
    ):
        rules = rule if isinstance(rule, Mapping) else dict.fromkeys(model.views, rule)
        check_view_names(rules, model.views, "baseline")
        if unknown := [rule for rule in rules.values() if rule not in _RULES]:
            raise ValueError(f"Unknown baseline {listing(unknown, 1)}. Use {listing(_RULES)}.")
        self.model, self.background = model, background
        self.rules = [rules.get(view, "sample") for view in model.views]
        zeroed = [view for view in model.views if rules.get(view) == "zero"]
        self.zero = model.encode(_zero_row(data, zeroed))[0] if zeroed else np.zeros(0)
        for j in model.labels:
            if (v := model.view_of[j]) >= 0 and self.rules[v] == "mean":
                raise ValueError(
                    f"View {model.views[v]!r} holds labels, which have no mean. Give it the "
                    "baseline 'sample', or put ViewScaler first."
                )

    def check_covers(self, patients: Patients) -> None:
        """Refuse a background that offers no comparison for a view that the patients have."""
        for v, view in enumerate(self.model.views):
            needed = patients.present[:, v].any() and (self.model.view_of == v).any()
            if needed and self.rules[v] != "zero" and not self.background.present[:, v].any():
                raise ValueError(
                    f"No background patient has the view {view!r}, so there is nothing to compare "
                    "it with. Pass the training patients as background."
                )

    def draw(self, stratum: str, count: int, match_mean: bool) -> Matrix:
        """Return at most ``count`` baselines for the patients of a stratum.

        They are the background patients at evenly spaced quantiles of the output. One who lacks
        a view borrows it from a neighbour in that order. With ``match_mean``, all are then
        shifted by the same amount, so that their mean is that of the whole background.
        """
        background = self.background
        ranked = np.argsort(background.output, kind="stable")
        peers = background.strata[ranked] == stratum
        pool = np.flatnonzero(peers) if peers.sum() > 1 else np.arange(len(ranked))
        count = min(count, len(pool)) if "sample" in self.rules else 1
        chosen = pool[((np.arange(count) + 0.5) * len(pool) / count).astype(np.intp)]
        baselines = background.matrix[ranked[chosen]]
        for v, rule in enumerate(self.rules):
            columns = as_index(np.flatnonzero(self.model.view_of == v))
            has = background.present[ranked, v]
            donors = pool[has[pool]] if has[pool].sum() > 1 else np.flatnonzero(has)
            if rule == "zero":
                baselines[:, columns] = self.zero[columns]
            elif len(donors) and rule == "mean":
                baselines[:, columns] = self._mean(ranked[donors], columns)
            elif len(donors):
                nearest = donors[np.searchsorted(donors, chosen).clip(max=len(donors) - 1)]
                block = background.matrix[ranked[nearest]][:, columns]
                if match_mean:
                    block = block + self._mean(ranked[donors], columns) - block.mean(0, np.float64)
                baselines[:, columns] = block
        return baselines

    def _mean(self, rows: Rows, columns: Rows | slice) -> Matrix:
        total, count = np.zeros((2, self.background.matrix[0, columns].size))
        for part in self.model.chunks(rows):
            block = self.background.matrix[part][:, columns]
            total += np.nansum(block, axis=0, dtype=np.float64)
            count += (~np.isnan(block)).sum(axis=0)
        with np.errstate(invalid="ignore"):
            return total / count


def _zero_row(data: Views, views: list[str]) -> Features:
    """Return one patient whose values in these views are 0, in the user's own units."""
    row = pd.DataFrame(data.X).iloc[:1]
    for view in views:
        frame = data.frame(view).infer_objects()
        if text := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]:
            raise ValueError(
                f"View {view!r} has no zero, as {listing(text)} hold labels. Set baselines by "
                "view, as in baseline={'mutation': 'zero'}."
            )
    where = np.concatenate([data.positions[view] for view in views])
    zeros = pd.DataFrame(np.zeros((1, len(where)), np.float32), row.index, row.columns[where])
    row = pd.concat([row.drop(columns=zeros.columns), zeros], axis=1)[row.columns]
    return row if data.is_frame else row.to_numpy()
