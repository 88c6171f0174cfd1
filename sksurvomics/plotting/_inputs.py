"""What several plots read from a comparison."""

import pandas as pd

from sksurvomics.evaluation import Comparison


def chosen_model(comparison: Comparison, model: str | None) -> str:
    """Return the model to draw: by default the leader, or else the best baseline."""
    return model if model is not None else comparison.leader or finished(comparison).index[0]


def finished(comparison: Comparison) -> pd.DataFrame:
    """Return the summary of the models that have scores."""
    summary = comparison.summary[comparison.summary.status == "ok"]
    if summary.empty:
        raise ValueError("No model finished, so there is nothing to draw. See .failures.")
    return summary


def level_text(comparison: Comparison) -> str:
    """Return the level of the intervals, such as ``95%``."""
    return f"{100 * comparison.design['confidence_level']:g}%"
