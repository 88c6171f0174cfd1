import numpy as np
import pandas as pd
import pytest

from sksurvomics import make_model, make_outcome


@pytest.fixture(scope="session")
def study():
    """Simulated TPM, mutations and clinical data of 400 patients, and their outcomes."""
    rng, n, p = np.random.default_rng(0), 400, 300
    factors = rng.normal(size=(n, 3))
    logs = (
        rng.normal(4, 1.5, p) + factors @ rng.normal(0, 0.35, (3, p)) + rng.normal(0, 0.4, (n, p))
    )
    X = pd.DataFrame(np.exp(logs), [f"P{i}" for i in range(n)]).add_prefix("rna__gene_")
    X[[f"mutation__gene_{j}" for j in range(20)]] = (rng.random((n, 20)) < 0.1).astype(float)
    X = X.assign(
        clinical__age=rng.normal(60, 10, n).round(),
        clinical__size=rng.lognormal(3.1, 0.45, n).round(),
        clinical__treated=rng.integers(0, 2, n),
        clinical__sex=rng.choice(["female", "male"], n),
        clinical__smoker=rng.choice(["no", "yes"], n),
        clinical__stage=rng.choice(["I", "II", "III"], n),
        clinical__site=rng.choice(list("abcdefgh"), n),
    )
    risk = factors[:, 0] + 0.04 * (X.clinical__age - 60) + 0.5 * (X.clinical__smoker == "yes")
    time = rng.exponential(np.exp(-risk))
    return X, make_outcome(time < 2, np.minimum(time, 2)), factors


@pytest.fixture(scope="session")
def model(study):
    """Trained on the first 300."""
    return make_model("multiview-cox").fit(study[0][:300], study[1][:300])


@pytest.fixture
def new(study):
    return study[0][300:].copy()
