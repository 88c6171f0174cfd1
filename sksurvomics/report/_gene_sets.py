"""What both pages show of gene sets: their tests, and their share of a model's risk."""

from typing import Any

import pandas as pd

from sksurvomics import plotting
from sksurvomics.model_selection import ALPHA
from sksurvomics.report._html import render
from sksurvomics.report._wording import count_text

GENE_SET_METHOD = (
    "Each gene set was tested for information beyond the clinical variables by a "
    "variance-component score test (Goeman et al., 2005), with the false discovery rate of "
    "Benjamini and Hochberg (1995)."
)
_SHOWN = 10


def gene_set_figures(tests: pd.DataFrame, sums: pd.DataFrame | None) -> dict[str, Any]:
    """Draw the strongest tests, and the sets whose attributions are largest."""
    found = {}
    if len(tests):
        found["gene_set_tests"] = render(plotting.plot_added_value, tests, _SHOWN)
    if sums is not None and sums.any(axis=None):
        found["gene_set_effects"] = render(plotting.plot_gene_sets, sums, _SHOWN)
    return found


def gene_set_text(tests: pd.DataFrame) -> str:
    """Say how many sets hold information."""
    if not len(tests):
        return ""
    if not (n_tested := tests.pvalue.notna().sum()):
        return "There are too few events to test the gene sets."
    return (
        f"Information beyond any clinical variables is found in "
        f"{(tests.pvalue_adjusted < ALPHA).sum() or 'none'} of {count_text(n_tested, 'gene set')}, "
        f"at a false discovery rate of {ALPHA:.0%}."
    )


def mean_effects(sums: pd.DataFrame | None) -> pd.DataFrame:
    """Return the mean size of each set's effect on the risk."""
    sizes = pd.Series() if sums is None else sums.abs().mean()
    return sizes.rename_axis("set").to_frame("mean_abs")
