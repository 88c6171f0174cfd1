import numpy as np
import pandas as pd
import pytest

from sksurvomics import make_cohort
from sksurvomics.core.outcome import make_outcome


@pytest.fixture(scope="session")
def xy():
    views = {"rna": ("count", 20), "protein": ("continuous", 8), "mutation": ("binary", 6)}
    return make_cohort(120, views, random_state=0).to_xy("os")


@pytest.fixture(scope="session")
def small():
    """Few enough columns to list every coalition, and no missing view."""
    views = {"rna": ("continuous", 2), "protein": ("continuous", 2)}
    return make_cohort(120, views, missing=0, interaction=1, random_state=1).to_xy("os")


@pytest.fixture(scope="session")
def planted():
    """Independent features, of which one in each of two views drives the hazard."""
    rng = np.random.default_rng(0)
    n, widths = 400, {"rna": 30, "mutation": 15, "junk": 10}
    X = pd.DataFrame(
        rng.standard_normal((n, sum(widths.values())), dtype=np.float32),
        columns=[f"{view}__g{j}" for view, width in widths.items() for j in range(width)],
    )
    mutations = X.columns[X.columns.str.startswith("mutation")]
    X[mutations] = (X[mutations] > 0.5).astype(np.float32)
    time = rng.exponential(np.exp(-1.2 * X.rna__g7 + 2.0 * X.mutation__g3))
    X.loc[rng.random(n) < 0.1, mutations] = np.nan
    return X, make_outcome(rng.random(n) < 0.8, time)
