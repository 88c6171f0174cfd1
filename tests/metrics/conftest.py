import json
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def r():
    """What R computed; see reference/values.R."""
    return json.loads((Path(__file__).parent / "reference" / "values.json").read_text())


@pytest.fixture
def d(r):
    """The simulated cohort that R was given: tied times, entry, causes, strata and weights."""
    return pd.DataFrame(r["data"])
