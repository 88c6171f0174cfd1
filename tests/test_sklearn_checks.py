"""scikit-learn's own estimator checks, on every public estimator."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator

from sksurvomics.core.outcome import make_outcome
from tests.estimators import CLASSES, quick


def as_outcome(y, censored):
    """The checks supply class labels or real numbers; read them as times, some of them censored."""
    if y is None:
        return None
    time = np.asarray(y).astype(float).ravel()
    # A function of the value alone, so that repeated and reordered rows keep their status.
    lost = (np.floor(np.abs(time)) % 3 == 2) & (time != time.min(initial=np.inf))
    return make_outcome(~(lost & censored), np.abs(time) + 1)


def adapt(cls, censored):
    """Subclass an estimator to take the checks' plain y, and to see two views in their X."""
    members = {"__module__": __name__}
    needs_y = quick(cls).__sklearn_tags__().target_tags.required
    if needs_y:
        members["fit"] = lambda self, X, y, sample_weight=None: cls.fit(
            self, X, as_outcome(y, censored), sample_weight
        )
    if needs_y and hasattr(cls, "score"):
        members["score"] = lambda self, X, y, sample_weight=None: cls.score(
            self, X, as_outcome(y, censored), sample_weight
        )
    if hasattr(cls, "transform_views"):

        def _start_fit(self, X):
            data = cls._start_fit(self, X)
            columns = np.arange(self.n_features_in_)
            if len(columns) > 1:
                self.views_ = dict(zip("ab", np.array_split(columns, 2), strict=True))
            return type(data)(data.X, self.views_)

        members["_start_fit"] = _start_fit
    for name, method in members.items():
        if callable(method):
            method.__name__ = name
    name = "Censored" * censored + cls.__name__
    globals()[name] = type(name, (cls,), members)  # so that it pickles
    return globals()[name]


ADAPTED = [adapt(cls, False) for cls in CLASSES] + [
    adapt(cls, True) for cls in CLASSES if quick(cls).__sklearn_tags__().target_tags.required
]


def excused(estimator):
    params = estimator.get_params()
    if "cv" in params or "max_epochs" in params:
        why = "repeated rows change the inner folds or batches"
        return {"check_sample_weight_equivalence_on_dense_data": why}
    if "n_features" in params:
        return {"check_sample_weight_equivalence_on_dense_data": "its scaler takes no weights"}
    return {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cls", ADAPTED, ids=lambda cls: cls.__name__)
def test_estimator_checks(cls):
    estimator = quick(cls)
    if "ties" in estimator.get_params():
        estimator.set_params(ties="breslow")  # under Efron, a weight of 2 is not a repeated row
    failures, passed = [], 0
    checks = estimator_checks_generator(
        estimator, expected_failed_checks=excused(estimator), mark="skip"
    )
    for instance, check in checks:
        try:
            check(instance)
            passed += 1
        except Exception as error:
            if type(error).__name__ != "SkipTest":
                failures.append(f"{getattr(check, 'func', check).__name__}: {error!r:.300}")
    assert not failures, "\n".join(failures)
    assert passed >= 35
