"""The peers of the accuracy benchmark, each behind the same plain preprocessing."""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sksurv.ensemble import RandomSurvivalForest
from sksurv.functions import StepFunction
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator

from sksurvomics import MultiViewCox, SelectViews, concordance_index


class Plain(TransformerMixin, BaseEstimator):
    """One-hot categories, arcsinh for counts, z-scores (0.5 for binary) within ±4, NaN to 0."""

    def fit(self, X, y=None):
        table = pd.get_dummies(X, dtype=float)
        self.columns_ = table.columns
        view = table.columns.str.partition("__").get_level_values(0)
        self.counts_ = (table.max().groupby(view).transform("max") > 50).to_numpy() & (
            view != "clinical"
        )
        values = self._values(X)
        binary = (np.isin(values, [0, 1]) | np.isnan(values)).all(axis=0)
        with warnings.catch_warnings(action="ignore"):
            self.mean_ = np.nanmean(values, axis=0)
            self.scale_ = np.where(binary, 0.5, np.nanstd(values, axis=0) + 1e-9)
        return self

    def _values(self, X):
        values = (
            pd.get_dummies(X, dtype=float)
            .reindex(columns=self.columns_, fill_value=0)
            .to_numpy(float)
        )
        return np.where(self.counts_, np.arcsinh(values), values)

    def transform(self, X):
        values = np.nan_to_num(np.clip((self._values(X) - self.mean_) / self.scale_, -4, 4))
        return pd.DataFrame(values, X.index, self.columns_.str.replace("__", " "))  # one view


class TunedCoxnet(BaseEstimator):
    """scikit-survival's Coxnet, with the best of 20 penalties by inner C."""

    def __init__(self, clinical_factor=1.0, folds=3):
        self.clinical_factor = clinical_factor
        self.folds = folds

    def fit(self, X, y):
        factor = np.where(X.columns.str.startswith("clinical "), self.clinical_factor, 1.0)
        X = X.to_numpy()

        def coxnet(X, y, **options):
            with warnings.catch_warnings(action="ignore"):
                return CoxnetSurvivalAnalysis(l1_ratio=0.5, penalty_factor=factor, **options).fit(
                    X, y
                )

        # The grid reaches 5% of the penalty at which the first omics feature enters.
        alphas = coxnet(X, y, n_alphas=20, alpha_min_ratio=0.05 * self.clinical_factor).alphas_
        scores = np.zeros(len(alphas))
        for train, test in StratifiedKFold(self.folds, shuffle=True, random_state=0).split(
            X, y["event"]
        ):
            coefs = coxnet(X[train], y[train], alphas=alphas).coef_
            scores[: coefs.shape[1]] += [concordance_index(y[test], r) for r in (X[test] @ coefs).T]
        self.model_ = coxnet(X, y, alphas=alphas[: scores.argmax() + 1], fit_baseline_model=True)
        return self

    def predict(self, X):
        return self.model_.predict(X.to_numpy())

    def predict_survival_function(self, X):
        return self.model_.predict_survival_function(X.to_numpy())


class BinnedForest(RandomSurvivalForest):
    """A survival forest whose training times are rounded up to 40 quantiles, for speed."""

    def fit(self, X, y):
        edges, y = np.quantile(y["time"], np.linspace(0, 1, 41)[1:]), y.copy()
        y["time"] = edges[np.searchsorted(edges, y["time"])]
        return super().fit(X, y)


class KaplanMeier(BaseEstimator):
    """One curve for everyone: the reference for Brier scores."""

    def fit(self, X, y):
        self.curve_ = StepFunction(*kaplan_meier_estimator(y["event"], y["time"]))
        return self

    def predict(self, X):
        return np.zeros(len(X))

    def predict_survival_function(self, X):
        return np.array([self.curve_] * len(X))


PEERS = {
    "Kaplan-Meier": KaplanMeier(),
    "Clinical CoxPH": make_pipeline(
        SelectViews("clinical"), Plain(), CoxPHSurvivalAnalysis(alpha=1)
    ),
    "One ridge": make_pipeline(Plain(), MultiViewCox(hyperprior=False)),
    "Forest": make_pipeline(Plain(), BinnedForest(200, min_samples_leaf=10, random_state=0)),
    "Coxnet": make_pipeline(Plain(), TunedCoxnet()),
    "Coxnet, clinical favoured": make_pipeline(Plain(), TunedCoxnet(0.02)),
}
