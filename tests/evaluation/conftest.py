import pytest
from pandas.testing import assert_frame_equal

from sksurvomics import make_cohort


@pytest.fixture(scope="session")
def simulated():
    return make_cohort(150, {"rna": ("continuous", 8)}, omics_effect=1.5, random_state=0).to_xy(
        "os"
    )


@pytest.fixture
def xy(simulated):
    """A simulated cohort with clinical columns and a view that some patients lack."""
    return simulated[0].copy(), simulated[1].copy()


@pytest.fixture
def omics(xy):
    """The same patients with no clinical view and nothing missing, and so with no baseline."""
    return xy[0].filter(like="rna__").fillna(0), xy[1]


@pytest.fixture(scope="session")
def assert_same():
    def check(a, b):
        for name in "summary", "added_value", "horizon_scores", "pairwise", "scores", "predictions":
            tables = (getattr(c, name).drop(columns="fit_time", errors="ignore") for c in (a, b))
            assert_frame_equal(*tables, check_exact=True)

    return check
