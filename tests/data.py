"""Small inputs that several test files share."""

import numpy as np
import pandas as pd

from sksurvomics.core.outcome import make_outcome
from sksurvomics.core.views import parse_views
from sksurvomics.evaluation import Prediction, Record, Settings, check_sample

# Ten patients with tied times, few enough to sum over risk sets by hand.
TIME = np.array([2, 3, 3, 3, 5, 7, 7, 9, 11, 12.0])
EVENT = np.array([1, 1, 1, 0, 1, 1, 1, 0, 1, 0], dtype=bool)
X1 = np.array([1.5, 0.5, 1, -0.5, -1, 0.8, 0, 0.3, -1.2, -0.4])
X2 = np.array([0, 1, 0, 1, 1, 0, 0, 1, 1, 0.0])
Y = make_outcome(EVENT, TIME)


def regression(n=120, p=4, seed=0, tied=True):
    """Simulate one view whose first three columns drive the hazard."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, p))
    time = rng.exponential(10 * np.exp(-Z[:, :3] @ [0.8, -0.6, 0.4][:p]))
    X = pd.DataFrame(Z * rng.uniform(0.5, 3, p) + 2, columns=[f"a__{j}" for j in range(p)])
    return X, make_outcome(rng.random(n) < 0.7, np.ceil(time) if tied else time)


def codes(result):
    """Return the codes of a result's findings."""
    return [finding.code for finding in result.findings()]


def record_of(y, tests, risks, cohorts=None):
    """Return the record of some models' risks of all patients, from each fold or named cohort."""
    sample = check_sample(parse_views(np.zeros((len(y), 1))), y, None, None, None)
    everyone = sample.as_set(Settings(np.zeros(0), np.zeros(0), 0.95, 0))
    sets = [everyone.take(test) for test in tests]
    for k, (held, test) in enumerate(zip(sets, tests, strict=True)):
        held.cohort = cohorts and cohorts[k]
        for name, by_fold in risks.items():
            held.predictions[name] = Prediction(by_fold[k][test], cohort_risk=by_fold[k])
    return Record(sets, everyone, len(y) - np.mean([len(test) for test in tests]))
