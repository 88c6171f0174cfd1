"""Named pipelines that take a cohort's raw ``X``."""

from typing import TYPE_CHECKING, Any

import sksurvomics as sk

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

    from sksurvomics.core.prior import Prior

_REPRESENTATIONS = {
    "dlvpm": "DLVPM",
    "clip": "CLIP",
    "vicreg": "VICReg",
    "lejepa": "LeJEPA",
    "dgcca": "DGCCA",
}

#: The presets that need torch.
NEURAL_PRESETS = (*_REPRESENTATIONS, "deep-cox", "vae")

#: The presets that have factors.
FACTOR_PRESETS = ("cca", *_REPRESENTATIONS, "vae")

#: The presets that take a prior.
PRIOR_PRESETS = ("auto", "multiview-cox", "signature")

#: The presets that a comparison tries by default.
DEFAULT_PRESETS = ("auto", "linear-cox")

#: The names that :func:`make_model` accepts.
PRESETS = ("clinical", "linear-cox", "multiview-cox", "cca", *NEURAL_PRESETS, "signature", "auto")


def _steps(name: str, seed: Any) -> list[tuple[str, Any]]:
    if name == "cca":  # the head shrinks, so it gains from factors too weak to interpret
        return [("embed", sk.MultiViewCCA(64)), ("cox", sk.MultiViewCox())]
    if name in _REPRESENTATIONS:
        embed = getattr(sk, _REPRESENTATIONS[name])(random_state=seed)
        return [("embed", embed), ("cox", sk.MultiViewCox())]
    heads = {
        "clinical": lambda: sk.PenalizedCox(),
        # ViewScaler has set the scales; standardising again would blow up rare mutations.
        "linear-cox": lambda: sk.PenalizedCoxCV(standardize=False),
        "multiview-cox": lambda: sk.MultiViewCox(),
        "deep-cox": lambda: sk.DeepCox(random_state=seed),
        "vae": lambda: sk.VAECox(random_state=seed),
        "signature": lambda: sk.SignatureCox(),
        "auto": lambda: sk.AdaptiveCox(),
    }
    return [("cox", heads[name]())]


def make_model(
    name: str, random_state: int | None = None, *, prior: "Prior | None" = None
) -> "Pipeline":
    """Return a named pipeline that takes a cohort's raw ``X``.

    Its steps are ``scale``, then ``embed`` if it learns a representation, and ``cox``.
    ``signature`` has only ``cox``, which scales the features that it keeps.

    Parameters
    ----------
    name : str
        One of ``PRESETS``. Start with ``"auto"``.
    random_state : int, optional
        Seed of the steps that have one.
    prior : Prior, optional
        Scores from other cohorts, for ``auto``, ``multiview-cox`` and ``signature``.

    Returns
    -------
    sklearn.pipeline.Pipeline

    Examples
    --------
    >>> list(make_model("multiview-cox").named_steps)
    ['scale', 'cox']
    """
    from sklearn.pipeline import Pipeline

    if name not in PRESETS:
        raise ValueError(f"Unknown preset {name!r}. Choose from {', '.join(PRESETS)}.")
    select = [("select", sk.SelectViews("clinical"))] if name == "clinical" else []
    scale = [] if name == "signature" else [("scale", sk.ViewScaler())]
    model = Pipeline([*select, *scale, *_steps(name, random_state)])
    if prior is not None and name not in PRIOR_PRESETS:
        raise ValueError(f"The preset {name!r} takes no prior. Use {', '.join(PRIOR_PRESETS)}.")
    return model if prior is None else model.set_params(cox__prior=prior)
