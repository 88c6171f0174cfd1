"""Which figures a comparison's report has, each as an image to embed."""

from functools import partial
from typing import Any

import pandas as pd
from sklearn.decomposition import PCA

from sksurvomics import plotting
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.walker import walk
from sksurvomics.evaluation import Comparison
from sksurvomics.inspection import Attributions
from sksurvomics.plotting import call_views, latent_values
from sksurvomics.report._html import render
from sksurvomics.report._reviewed import AtHorizon

_PAIRWISE = range(6, 18)  # the table is enough for fewer models, and more names do not fit
_TOP_FEATURES = 40  # over all views, in their one figure
_MAX_PATH_VIEWS = 6  # the paths between more are a tangle at this size


class Figures:
    """The figures of a report by name, leaving out those that have nothing to show."""

    def __init__(self, comparison: Comparison, time_unit: str | None):
        self.comparison, self.time_unit = comparison, time_unit
        self.finished = comparison.summary.index[comparison.summary.status == "ok"]

    def of_comparison(self) -> dict[str, Any]:
        """Return the scores and, for many models, the pairwise tests."""
        result, found = self.comparison, dict[str, Any]()
        if len(self.finished):
            found["comparison"] = render(plotting.plot_comparison, result)
        if len(self.finished) in _PAIRWISE:
            found["pairwise"] = render(plotting.plot_pairwise, result)
        return found

    def of_predictions(self, model: str | None, at: AtHorizon | None) -> dict[str, Any]:
        """Return a model's risk groups, calibration and decision curves."""
        if model is None:
            return {}
        result, draw = self.comparison, partial(render, time_unit=self.time_unit)
        held_out = result.held_out(model)
        end = held_out.time.quantile(0.98) or None  # the last few patients would take half the axis
        found = {"risk_groups": draw(plotting.plot_risk_groups, result, model, max_time=end)}
        if at is not None:
            found["decision_curves"] = render(plotting.plot_decision_curves, at.decision_curves)
        if held_out[list(result.horizons)].notna().all(axis=None):
            found["calibration"] = draw(plotting.plot_calibration, result, model)
        return found

    def of_cohort(self, cohort: Cohort | None) -> dict[str, Any]:
        """Return the coverage of views and the OncoPrint."""
        found = {}
        if len(self.comparison.cohort["patterns"]) > 1:
            found["coverage"] = render(plotting.plot_coverage, self.comparison)
        if cohort is not None and call_views(cohort):
            found["oncoprint"] = render(plotting.plot_oncoprint, cohort, genes=15)
        return found

    def of_explanation(
        self, attributions: Attributions | None, importance: pd.DataFrame | None, model: Any
    ) -> dict[str, Any]:
        """Return what the explained model relies on."""
        found: dict[str, Any] = {}
        if importance is not None:
            found["importance"] = render(plotting.plot_view_importance, importance)
        embedding = next((s for s in walk(model).steps if hasattr(s, "view_correlations")), None)
        if embedding is not None and len(embedding.view_correlations()) <= _MAX_PATH_VIEWS:
            found["paths"] = render(plotting.plot_path_diagram, model)
        if attributions is None:
            return found
        if n_views := len(attributions.top(1)):
            count = min(max(_TOP_FEATURES // n_views, 3), 10)
            found["features"] = render(plotting.plot_top_features, attributions, count)
        latent = latent_values(model, attributions.data) if hasattr(model, "predict") else None
        if latent is not None and latent.shape[1] > 1 and len(latent) > 20:
            # UMAP would take longer to start than the whole report takes to write.
            reducer = PCA(2, svd_solver="full")
            found["latent"] = render(
                plotting.plot_latent_space, model, attributions.data, reducer=reducer
            )
        return found

    def of_training(self) -> dict[str, Any]:
        """Return each neural model's convergence."""
        result = self.comparison
        names = [name for name in result.summary.index if name in result.histories]
        return {"training": {n: render(plotting.plot_convergence, result, n) for n in names}}
