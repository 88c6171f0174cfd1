"""A bootstrap sample repeats patients; a copy must not be held out against its original."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from sksurvomics import DeepCox, PenalizedCox, PenalizedCoxCV, SurvivalStack, ViewScaler
from sksurvomics.core.outcome import make_outcome

HEADS = [
    PenalizedCoxCV(),
    SurvivalStack([("loose", make_pipeline(ViewScaler(), PenalizedCox(0.01)))]),
    DeepCox(max_epochs=40, burn_in=10, input_dropout=0, random_state=0),
]


@pytest.mark.parametrize("head", HEADS, ids=["cv", "stack", "network"])
def test_noise_stays_noise_in_a_sample_with_copies(head):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(160, 200))).add_prefix("rna__")
    if isinstance(head, SurvivalStack):
        X["clinical__sex"] = rng.choice(["female", "male"], 160)
    y = make_outcome(rng.random(160) < 0.8, rng.exponential(size=160))
    copies = np.repeat(np.arange(80), 3)
    risk = head.fit(X.iloc[copies], y[copies]).predict(X[80:])
    assert risk.std() < 0.3  # the true risk is constant
