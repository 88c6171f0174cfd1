"""What the report says beyond the comparison's own verdict and methods."""

from collections.abc import Container
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import AVAILABILITY
from sksurvomics.model_selection import ALPHA

if TYPE_CHECKING:
    from sksurvomics.evaluation import Comparison
    from sksurvomics.inspection import Attributions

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
    """The page's first sentence, what the tests mean, and whether a gain is established."""

    text: str
    detail: str = ""
    established: bool = False


def endpoint_name(endpoint: str) -> str:
    """Spell out a usual abbreviation, keeping it beside."""
    name = _ENDPOINTS.get(endpoint.lower())
    return f"{name.capitalize()} ({endpoint})" if name else endpoint


def answer(result: "Comparison") -> Answer:
    """Say which model leads, and whether it beats the baselines."""
    summary, leader = result.summary, result.leader
    if leader is None:
        any_score = (summary.status == "ok").any()
        return Answer("Only baselines have scores." if any_score else "No model has a score.")
    best = f"“{leader}” has the best score"
    if not result.baselines:
        return Answer(f"{best}, but there is no baseline to test it against.")
    if (summary.status[result.baselines] != "ok").any():
        return Answer(f"{best}, but a baseline has none, so no gain can be established.")

    clinical = CLINICAL in result.baselines
    better = f"better than {'clinical data alone' if clinical else 'knowing which assays were run'}"
    tried = len(summary) - len(result.baselines)
    allowing = f", allowing for the {tried} models tried" if tried > 1 else ""
    real = f"The gain is established: it is unlikely to be chance{allowing}."
    row, winners = summary.loc[leader], summary.index[summary.gain_established]
    if row.gain_established:
        return Answer(f"“{leader}” leads, and predicts {better}.", real, True)
    if len(winners):
        return Answer(
            f"{best}, but it is “{winners[0]}” that is shown to predict {better}.", real, True
        )
    if row.delta_vs_clinical > 0 and row.p_vs_clinical < ALPHA:
        return Answer(
            f"“{leader}” beats clinical data alone, but the gain may come from which assays were "
            "run rather than from their results.",
            "Who had which assay can itself predict survival, and the model is not shown to do "
            f"better than that{allowing}.",
        )
    if (rivals := summary.c_index[result.baselines]).max() >= row.c_index:
        if rivals.idxmax() == AVAILABILITY and clinical:
            better = "better than clinical data plus knowing which assays were run"
        return Answer(f"No model predicts {better}; “{leader}” comes closest.")
    return Answer(
        f"{best}, but is not shown to predict {better}.",
        f"A lead of this size could be chance{allowing}. That does not rule a gain out: "
        "the intervals show how large one could be.",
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
        + (f"Clinical data alone get {clinical:.1%}, and a" if pd.notna(clinical) else "A")
        + " coin toss gets 50%. This share is the C-index, or C."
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
        return " → ".join(_chain(step) for _, step in described["steps"])
    name = str(described.get("class", "")).partition(" #")[0].rpartition(".")[2]
    inner = described.get("estimator")
    return f"{name} of {_chain(inner)}" if isinstance(inner, dict) else name
