"""What the report says beyond the comparison's own verdict and methods."""

from collections.abc import Container
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from sksurvomics._views import CLINICAL
from sksurvomics.model_selection._inference import ALPHA
from sksurvomics.model_selection._tables import AVAILABILITY

if TYPE_CHECKING:
    from sksurvomics.inspection import Attributions
    from sksurvomics.model_selection import Comparison

_ENDPOINTS = {
    "os": "overall survival",
    "dss": "disease-specific survival",
    "pfs": "progression-free survival",
    "pfi": "progression-free interval",
    "dfs": "disease-free survival",
    "dfi": "disease-free interval",
    "rfs": "relapse-free survival",
}
_ATTRIBUTION_METHODS = {
    "exact": "computed exactly",
    "integrated_gradients": "computed by integrated gradients (Sundararajan et al., 2017)",
    "shap": "sampled SHAP values (Lundberg and Lee, 2017)",
}


class Answer(NamedTuple):
    """The page's first sentence, and whether it reports an established gain."""

    text: str
    established: bool = False


def endpoint_name(endpoint: str) -> str:
    """Spell out a usual abbreviation, keeping it beside."""
    name = _ENDPOINTS.get(endpoint.lower())
    return f"{name.capitalize()} ({endpoint})" if name else endpoint


def answer(result: "Comparison") -> Answer:
    """Say in one sentence which model leads, and whether it beats the baselines."""
    summary, leader = result.summary, result.leader
    if leader is None:
        only = "Only baselines have scores." if (summary.status == "ok").any() else ""
        return Answer(only or "No model finished, so there is no result.")
    if not result.baselines:
        return Answer(
            f"“{leader}” has the best score, but there is no baseline to test it against."
        )
    if (summary.status[result.baselines] != "ok").any():
        return Answer(
            f"“{leader}” has the best score, but a baseline has none, so no gain is shown."
        )
    reference = (
        "clinical data alone" if CLINICAL in result.baselines else "knowing which assays were run"
    )
    row = summary.loc[leader]
    if row.gain_established:
        return Answer(f"“{leader}” leads, and predicts better than {reference}.", True)
    if summary.gain_established.any():
        other = summary.index[summary.gain_established][0]
        return Answer(
            f"“{leader}” has the best score, but it is “{other}” that is shown to predict "
            f"better than {reference}.",
            True,
        )
    if AVAILABILITY in result.baselines and row.delta_vs_clinical > 0 and row.p_vs_clinical < ALPHA:
        return Answer(
            f"“{leader}” beats clinical data alone, but the gain may come from which assays were "
            "run rather than from their results."
        )
    if summary.index[0] in result.baselines:
        return Answer(f"No model predicts better than {reference}; “{leader}” comes closest.")
    return Answer(
        f"“{leader}” has the best score, but is not shown to predict better than {reference}."
    )


def meaning(result: "Comparison", model: str | None) -> str:
    """Put a model's C, and the clinical one, in everyday terms."""
    if model is None:
        return ""
    scores = result.summary.c_index
    pair = "two new patients" + (" of the same stratum" if result.cohort["n_strata"] else "")
    clinical = scores.get(CLINICAL) if model != CLINICAL else None
    return (
        f"Given {pair}, “{model}” picks the one whose event comes first {scores[model]:.1%} of "
        "the time. "
        + (f"Clinical data alone manage {clinical:.1%}, and a" if pd.notna(clinical) else "A")
        + " coin gets 50%. This share is the C-index, or C."
    )


def methods(
    result: "Comparison",
    figures: Container[str],
    attributions: "Attributions | None",
    importance: pd.DataFrame | None,
) -> str:
    """Extend the comparison's methods with the models, and with what the figures add."""
    models = (f"'{name}' ({_chain(described)})" for name, described in result.models.items())
    sentences = [f"The models were {', '.join(models)}."]
    if "risk_groups" in figures:
        sentences.append(
            "Risk groups are thirds of the held-out risk, ranked within each fold"
            + " and stratum" * bool(result.cohort["n_strata"])
            + " and averaged over repeats" * (result.design["n_repeats"] > 1)
            + ", and were compared by the log-rank test."
        )
    if "calibration" in figures:
        sentences.append(
            "Calibration compares held-out survival probabilities, in fifths, with Kaplan–Meier "
            "estimates."
        )
    if attributions is not None:
        how = _ATTRIBUTION_METHODS[attributions.method]
        sentences.append(f"Attributions for {len(attributions.values):,} patients were {how}.")
    if importance is not None and "method" in importance.attrs:
        text = importance.attrs["method"]
        sentences.append(f"The importance of views is the {text[0].lower()}{text[1:]}")
    design, marker, software = result.methods().rpartition("The seed was")
    return " ".join([design.strip(), *sentences, marker + software]).strip()


def _chain(described: Any) -> str:
    """Name the estimators in a model's stored description, in order."""
    if not isinstance(described, dict):
        return str(described)
    if "steps" in described:
        return ", then ".join(_chain(step) for _, step in described["steps"])
    name = str(described.get("class", "")).partition(" #")[0].rpartition(".")[2]
    inner = described.get("estimator")
    return f"{name} of {_chain(inner)}" if isinstance(inner, dict) else name
