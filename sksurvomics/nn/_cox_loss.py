"""The Cox partial likelihood as a torch loss."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from sksurvomics.core.outcome import check_entry, check_status, check_time, check_weight
from sksurvomics.core.views import strata_codes
from sksurvomics.nn._risk_sets import NEGLIGIBLE, RiskSets

_TINY = torch.finfo(torch.float64).tiny


def cox_loss(
    risk: Tensor,
    time: Tensor | ArrayLike,
    event: Tensor | ArrayLike,
    ties: str = "efron",
    *,
    entry: Tensor | ArrayLike | None = None,
    strata: Tensor | ArrayLike | None = None,
    weight: Tensor | ArrayLike | None = None,
    check_input: bool = True,
) -> Tensor:
    """Return the negative log partial likelihood, as a mean per event.

    Patients who share a time share a risk set, and sums are taken in log space, so neither
    row order nor large risks matter. Without events the loss is a differentiable 0. It has a
    gradient, but no second derivative.

    Parameters
    ----------
    risk : Tensor of shape (n,) or (n, 1)
        Log hazard ratios.
    time : tensor or array of shape (n,)
        When follow-up ended.
    event : tensor or array of shape (n,)
        True or 1 for an event, False or 0 for censoring.
    ties : {"efron", "breslow"}, default="efron"
        The approximation for tied events.
    entry : tensor or array of shape (n,), optional
        Times of delayed entry. A patient is at risk at time t if ``entry < t <= time``.
    strata : tensor or array of shape (n,), optional
        Labels; a risk set holds one stratum only.
    weight : tensor or array of shape (n,), optional
        Case weights, as in R's ``coxph``. The mean is then per unit of event weight.
    check_input : bool, default=True
        Whether to check and convert the outcomes, which copies them from a GPU. With False,
        they must be valid tensors on the device of ``risk``, and strata must be coded 0, 1, ...

    Returns
    -------
    Tensor
        A scalar, in float32 or better.

    Examples
    --------
    >>> import torch
    >>> round(cox_loss(torch.zeros(3), [1, 2, 3], [1, 1, 1]).item(), 4)  # ln(3!) / 3
    0.5973
    >>> round(cox_loss(torch.zeros(3), [1, 2, 3], [1, 1, 1], entry=[0, 0, 2]).item(), 4)
    0.231
    """
    if ties not in ("efron", "breslow"):
        raise ValueError(f"ties must be 'efron' or 'breslow', not {ties!r}.")
    outcomes = {"time": time, "event": event, "entry": entry, "strata": strata, "weight": weight}
    given: dict = {name: values for name, values in outcomes.items() if values is not None}
    given = _checked(risk, given) if check_input else given
    risk = risk.flatten().to(torch.promote_types(risk.dtype, torch.float32))
    return _CoxLoss.apply(risk, ties, given) if len(risk) else risk.sum()


class _CoxLoss(torch.autograd.Function):
    """The loss with its gradient in closed form. Autograd would add 10% to a narrow fit."""

    @staticmethod
    def forward(ctx: Any, risk: Tensor, ties: str, outcomes: dict[str, Tensor]) -> Tensor:
        with torch.inference_mode():
            loss, ctx.gradient = _loss_and_gradient(risk, ties, **outcomes)
        return loss.to(risk.dtype, copy=True)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        if torch.is_grad_enabled():
            raise RuntimeError("cox_loss has no second derivative; do not pass create_graph=True.")
        return upstream * ctx.gradient, None, None


def _loss_and_gradient(
    risk: Tensor,
    ties: str,
    time: Tensor,
    event: Tensor,
    entry: Tensor | None = None,
    strata: Tensor | None = None,
    weight: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    sets, dtype = RiskSets(time, entry, strata), risk.dtype
    risk, event = sets.sorted(risk), sets.sorted(event)
    score, event_weight = risk, event
    if weight is not None:
        weight = sets.sorted(weight)
        event, event_weight = event * (weight > 0), event * weight
        score = risk + weight.where(weight > 0, 1).log()
        score = score.where(weight > 0, score.min() - NEGLIGIBLE)
    total_weight = event_weight.sum().clamp_(_TINY)

    log_total = sets.log_sum_at_risk(score)
    loss, gradient, counted = (log_total - risk).dot(event_weight), -event_weight, event_weight
    if ties == "efron":
        # Of d tied events, the l-th meets a risk set from which l/d of their share is removed.
        one_of_tied, count = event / sets.sum_over_tied(event).clamp_(min=1), event.cumsum(0)
        removed = count.index_select(0, sets.last_tied).sub_(count).mul_(one_of_tied)
        share = (score - log_total).exp_().mul_(event)
        remaining = torch.ones_like(share).addcmul_(removed, sets.sum_over_tied(share), value=-1)
        if weight is not None:  # tied events share their mean weight
            event_weight = sets.sum_over_tied(event_weight).mul_(one_of_tied)
        loss += remaining.log().dot(event_weight)
        counted = event_weight / remaining
        gradient.addcmul_(share, sets.sum_over_tied(counted * removed), value=-1)
    # Add the expected events: each patient's relative risk times the hazard while at risk.
    gradient += sets.log_sum_while_at_risk(counted, log_total).add_(score).exp_()
    return loss / total_weight, sets.unsorted(gradient.div_(total_weight).to(dtype))


def _checked(risk: Tensor, given: dict[str, Tensor | ArrayLike]) -> dict[str, Tensor]:
    """Check the outcomes as estimators check ``y``, and put them on the device of ``risk``."""
    arrays = {name: _column(values) for name, values in given.items()}
    n = arrays["time"].size
    if risk.shape not in ((n,), (n, 1)) or any(a.shape != (n,) for a in arrays.values()):
        shapes = ", ".join(f"{name} {values.shape}" for name, values in arrays.items())
        raise ValueError(
            "Each argument must hold one value per patient, but the shapes are: "
            f"risk {tuple(risk.shape)}, {shapes}."
        )
    arrays["time"] = check_time(arrays["time"], "time")
    arrays["event"] = check_status(arrays["event"], "event")
    if "entry" in arrays:
        arrays["entry"] = check_entry(arrays["entry"], arrays["time"], name="entry")
    if "strata" in arrays:
        arrays["strata"] = strata_codes(arrays["strata"], n)
    if "weight" in arrays and arrays["weight"].any():  # a batch may hold only weights of 0
        arrays["weight"] = check_weight(arrays["weight"], n)
    return {name: torch.from_numpy(a.copy()).to(risk.device) for name, a in arrays.items()}


def _column(values: Tensor | ArrayLike) -> NDArray:
    array = values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)
    return array[:, 0] if array.shape[1:] == (1,) else array
