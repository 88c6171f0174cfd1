"""A model as a paper would describe it, from its stored parameters."""

from collections.abc import Callable
from typing import Any

from sksurvomics.report._wording import joined, sentences

Json = dict[str, Any]

_MULTIVIEW = (
    "a Cox model with a ridge penalty for each view, chosen by marginal likelihood (van de Wiel "
    "et al., 2021)"
)
_SCALINGS = {
    "auto": "standardised (counts and other abundances on a log scale)",
    "standard": "standardised",
    "rank": "ranked",
    "minmax": "scaled to their range",
}


def models_text(models: dict[str, Any]) -> str:
    """Say what each model is, under the name given, and how its features are prepared."""
    preparations: dict[str, list[str]] = {}
    for name, described in models.items():
        preparations.setdefault(_preparation(described), []).append(name)
    found, first = [], dict[str, str]()
    for name, described in models.items():
        text = _head_text(described)
        alike = first.setdefault(text, name)
        found.append(f"{name} was {text if alike == name else f'built like {_within(alike)}'}.")
    return sentences(
        *found,
        *(
            f"Features were {text}."
            if len(preparations) == 1
            else f"For {joined(map(_within, names))}, features were {text}."
            for text, names in preparations.items()
            if text
        ),
    )


def _within(name: str) -> str:
    """Return a name that starts a sentence as it is written within one."""
    return name[0].lower() + name[1:]


def _steps(described: Any) -> list[Json]:
    """Return a model's steps in order, through pipelines, searches and competing causes."""
    if not isinstance(described, dict):
        return []
    if "steps" in described:
        return [inner for _, step in described["steps"] for inner in _steps(step)]
    return _steps(described.get("estimator")) or [described]


def _head_text(described: Any) -> str:
    """Say what makes the predictions. An estimator that has no words here goes by its name."""
    if not (steps := _steps(described)):
        return "a model of the user's own"
    name = _class_name(head := steps[-1])
    text = _HEADS[name](head) if name in _HEADS else f"the estimator {name}"
    if _class_name(described) == "CauseSpecific":
        text += ", fitted for each competing cause (Putter et al., 2007)"
        described = described["estimator"]
    if "scoring" in described:
        text += ", tuned by cross-validation among the training patients"
    return text


def _preparation(described: Any) -> str:
    return ", then ".join(filter(None, map(_step_text, _steps(described)[:-1])))


def _class_name(described: Json) -> str:
    return str(described.get("class", "")).partition(" #")[0].rpartition(".")[2]


def _step_text(step: Json) -> str:
    name = _class_name(step)
    if name in _REPRESENTATIONS:
        return f"reduced to shared factors by {_REPRESENTATIONS[name]}"
    return _STEPS[name](step) if name in _STEPS else f"passed through {name}"


def _penalty(head: Json) -> str:
    return {0: "ridge", 1: "lasso"}.get(head.get("l1_ratio", 0), "elastic-net")


def _penalised(head: Json) -> str:
    if not head.get("alpha"):
        return "a Cox model (Cox, 1972)"
    return f"a Cox model with a fixed {_penalty(head)} penalty (Simon et al., 2011)"


def _prior(head: Json) -> str:
    if not isinstance(prior := head.get("prior"), dict):
        return ""
    credit = f" ({prior['credit']})" if prior.get("credit") else ""
    return f", guided by gene scores from other patients{credit} as far as the data bore them out"


def _adaptive(head: Json) -> str:
    terms = {
        "bends": "curved effects of clinical variables",
        "sparse": "single strong features (Wang et al., 2020)",
        "interactions": "interactions",
        "time_varying": "effects that change over time",
    }
    allowed = joined([text for option, text in terms.items() if head.get(option)])
    further = f", plus {allowed} where the data supported them" if allowed else ""
    return _MULTIVIEW + further + _prior(head)


def _scaling(step: Json) -> str:
    how = _SCALINGS.get(str(step.get("method")), "scaled")
    most = " and limited to the most variable" if step.get("max_features") else ""
    return f"mean-imputed and {how}{most}"


def _selection(step: Json) -> str:
    if not (keep := step.get("keep")):
        return ""
    views = [keep] if isinstance(keep, str) else keep
    return f"limited to the {joined(views)} data"


_HEADS: dict[str, Callable[[Json], str]] = {
    "AdaptiveCox": _adaptive,
    "MultiViewCox": lambda head: _MULTIVIEW + _prior(head),
    "PenalizedCox": _penalised,
    "PenalizedCoxCV": lambda head: (
        f"a Cox model with one {_penalty(head)} penalty, chosen by the cross-validated partial "
        "likelihood (Verweij and van Houwelingen, 1993)"
    ),
    "SignatureCox": lambda head: (
        f"a Cox model of at most {head['n_features']} omics features and any clinical variables, "
        "chosen by forward selection to reproduce the risk of a ridge Cox model of all features "
        f"(Piironen et al., 2020){_prior(head)}"
    ),
    "DeepCox": lambda _: (
        "a neural network trained on Cox's partial likelihood (Katzman et al., 2018)"
    ),
    "VAECox": lambda _: (
        "a variational autoencoder (Kingma and Welling, 2014) trained jointly with a neural Cox "
        "model"
    ),
    "SurvivalStack": lambda head: (
        f"a stack (Breiman, 1996) of {len(head['estimators'])} models, weighted by their held-out "
        "risks"
    ),
    "CoxPHSurvivalAnalysis": lambda head: _penalised(head | {"l1_ratio": 0}),
    "CoxnetSurvivalAnalysis": lambda head: (
        f"a Cox model with the {_penalty(head)} penalty (Simon et al., 2011)"
    ),
    "RandomSurvivalForest": lambda _: "a random survival forest (Ishwaran et al., 2008)",
    "GradientBoostingSurvivalAnalysis": lambda _: "gradient-boosted regression trees",
}
_REPRESENTATIONS = {
    "MultiViewCCA": "ridge canonical correlation analysis of the views (Carroll, 1968)",
    "DLVPM": "deep latent variable path modelling (Ing et al., 2025)",
    "CLIP": "contrastive learning between the views (Radford et al., 2021)",
    "VICReg": "variance–invariance–covariance regularisation (Bardes et al., 2022)",
    "LeJEPA": "joint-embedding prediction (Balestriero and LeCun, 2025)",
    "DGCCA": "deep generalised canonical correlation analysis (Benton et al., 2019)",
    "VAECox": "a variational autoencoder (Kingma and Welling, 2014)",
    "Pretrained": "a network that was trained on other patients",
    "PCA": "principal component analysis",
}
_STEPS: dict[str, Callable[[Json], str]] = {
    "ViewScaler": _scaling,
    "StandardScaler": lambda _: "standardised",
    "SelectViews": _selection,
    "PresenceFlags": lambda _: "limited to the clinical data and to which assays were run",
    "CoxScreen": lambda _: "screened by univariable Cox tests (Fan et al., 2010)",
    "MatchFeatures": lambda _: "",
}
