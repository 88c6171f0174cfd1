"""A folder with a table per view."""

from pathlib import Path

import pandas as pd

from sksurvomics.cohort import Cohort


def read_cohort(path: str | Path) -> Cohort:
    """Read a folder with ``outcome.csv`` and a table per view."""
    tables = {
        file.name.split(".")[0]: pd.read_csv(file, index_col=0, converters={0: str})
        for file in sorted(Path(path).glob("*.csv*"))
    }
    outcomes = tables.pop("outcome", None)
    return Cohort(tables, outcomes)
