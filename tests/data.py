"""Small inputs that several test files share."""

import numpy as np
import pandas as pd

from sksurvomics.core.outcome import make_outcome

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
