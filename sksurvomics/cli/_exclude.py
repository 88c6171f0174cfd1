"""The option ``--exclude``."""

from collections.abc import Sequence

import pandas as pd

from sksurvomics.cli._checks import Mistake
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL


def exclude_columns(cohort: Cohort, names: Sequence[str]) -> None:
    """Take clinical columns out of a cohort, under any spelling that the readers would match."""
    for name in names:
        clinical = cohort.views.get(CLINICAL, pd.DataFrame())
        matches = [column for column in clinical if name_key(column) == name_key(name)]
        if not matches:
            known = listing(clinical.columns, 30) or "none"
            raise Mistake(f"--exclude: {name!r} is not among the clinical columns: {known}.")
        cohort.views[CLINICAL] = clinical.drop(columns=matches)
        if cohort.views[CLINICAL].empty:
            del cohort.views[CLINICAL]
