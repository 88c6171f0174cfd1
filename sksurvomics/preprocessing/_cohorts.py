"""Scaling a view within one cohort, so that cohorts from different platforms are comparable."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from sksurvomics.core.genes import gene_symbols
from sksurvomics.core.views import EXPRESSION, assay_of, split_name
from sksurvomics.preprocessing._moments import Values
from sksurvomics.preprocessing._numeric import NumericScaler, varying
from sksurvomics.preprocessing._ranks import normal_quantiles
from sksurvomics.preprocessing._view_checks import holds_calls

MOST_STRETCH = 5.0
STRETCHED_METHODS = ("auto", "standard")  # the others have a fixed range
FEWEST_RANKED = 200  # among fewer genes, ranks lost as much as they gained


def scale_cohort(
    view: str,
    block: Values,
    features: pd.Index,
    method: str,
    per_feature: bool,
    fewest_ranked: float = FEWEST_RANKED,
) -> NumericScaler:
    """Rank expression within each patient, then centre and scale each feature in the cohort."""
    count = int(varying(block).sum())
    ranks = not per_feature and count >= fewest_ranked and _is_expression(view, block, features)
    rank_values = normal_quantiles(count) if ranks else None
    return NumericScaler(block, method, "detect", not per_feature, rank_values)


def damp_quiet_genes(scaler: NumericScaler) -> None:
    """Shrink the genes whose ranks barely vary on this platform, and so are mostly noise."""
    variance = scaler.deviation[scaler.gain > 0] ** 2
    reliability = variance / (variance + np.median(variance) / 2)
    scaler.gain[scaler.gain > 0] *= reliability / reliability.mean()


def stretch_short_lists(scalers: Collection[NumericScaler]) -> None:
    """Let a cohort that has fewer of the features reach as wide a range of risks as the others."""
    total = np.any([scaler.gain > 0 for scaler in scalers], axis=0).sum()
    for scaler in scalers:
        if scaler.risk_variance > 1:  # correlated features can stand in for each other
            common = 1 - 1 / scaler.risk_variance
            stretch = 1 + common * (total / np.count_nonzero(scaler.gain) - 1)
            scaler.stretch = float(min(stretch, MOST_STRETCH))


def _is_expression(view: str, block: Values, features: pd.Index) -> bool:
    """Go by the view's name or, if that says nothing, by whether its features are genes."""
    if holds_calls(block):
        return False
    if (assay := assay_of(view)) is not None:
        return assay in EXPRESSION
    names = [split_name(name)[1] for name in features[:: -(-len(features) // 100)]]
    return bool(np.mean([symbol is not None for symbol in gene_symbols(names)]) > 0.5)
