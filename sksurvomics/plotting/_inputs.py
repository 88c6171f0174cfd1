"""Checks of the tables and weights that figures are given."""

from collections.abc import Sequence

import pandas as pd

from sksurvomics.core.messages import listing


def check_frame(table: object, columns: Sequence[str], source: str) -> pd.DataFrame:
    """Return a frame that has some rows and these columns. ``source`` says what to pass."""
    if not isinstance(table, pd.DataFrame) or table.empty or not set(columns) <= set(table):
        needed = f", and the columns {listing(columns, 10)}" if columns else ""
        raise ValueError(f"Pass {source}: a DataFrame with at least one row{needed}.")
    return table
