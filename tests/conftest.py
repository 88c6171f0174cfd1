import os

# Test workers share the cores, and nested thread pools would fight over them.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("MPLBACKEND", "Agg")

from pathlib import Path  # noqa: E402

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

from sksurvomics import make_cohort  # noqa: E402

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds cohorts/, formats/ and downloads/."""
    folder = os.environ.get("SKSURVOMICS_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SKSURVOMICS_TEST_DATA names no folder")
    return Path(folder)


@pytest.fixture
def cohort():
    views = {"rna": ("count", 30), "protein": ("continuous", 12), "mutation": ("binary", 8)}
    return make_cohort(150, views, random_state=0)
