"""The Cox partial likelihood as a torch loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from sksurvomics.core.outcome import Outcome, check_entry, check_status, check_time, check_weight
from sksurvomics.core.views import strata_codes
from sksurvomics.cox import PartialLikelihood

_TINY = torch.finfo(torch.float64).tiny
_MOST_FOR_PAIRS = 4096  # more patients make a table of all pairs slower than a trip to the host


def outcome_fields(outcome: Outcome) -> dict[str, NDArray]:
    """Return what :func:`cox_loss` needs of an outcome, under the names of its arguments."""
    fields: dict[str, NDArray] = {"event": outcome.event, "time": outcome.time}
    if np.ptp(outcome.weight):
        fields["weight"] = outcome.weight
    if outcome.strata.any():
        fields["strata"] = outcome.strata
    if outcome.entry is not None:
        fields["entry"] = outcome.entry
    return fields


def outcome_from(fields: Mapping[str, NDArray | Tensor]) -> Outcome:
    """Undo :func:`outcome_fields`."""
    n = len(fields["time"])
    arrays: dict = {"weight": np.ones(n), "strata": np.zeros(n, np.intp)}
    arrays |= {name: _column(values) for name, values in fields.items()}
    arrays["event"] = arrays["event"].astype(bool, copy=False)
    arrays["weight"] = arrays["weight"].astype(float, copy=False)
    return Outcome(**arrays)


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
    gradient; do not rely on a second derivative.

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
    if risk.is_cpu or len(risk) > _MOST_FOR_PAIRS:
        return _OnHost.apply(risk, ties, given)
    return _over_pairs(risk, ties, **given)


class _OnHost(torch.autograd.Function):
    """The loss and its gradient from the linear models' compiled loops, in linear time."""

    @staticmethod
    def forward(ctx: Any, risk: Tensor, ties: str, fields: dict[str, Tensor]) -> Tensor:
        outcome, values = outcome_from(fields), risk.numpy(force=True)
        counted = outcome.weight > 0
        if not counted.all():
            outcome, values = outcome.rows(counted), values[counted]
        loss, gradient = 0.0, np.zeros(len(risk))
        if n_events := outcome.n_events:
            found = PartialLikelihood(outcome, ties).at(values)
            loss, gradient[counted] = found.loss / n_events, found.gradient / n_events
        ctx.gradient = torch.from_numpy(gradient).to(risk)
        return risk.new_full((), loss)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        if torch.is_grad_enabled():
            raise RuntimeError("cox_loss has no second derivative; do not pass create_graph=True.")
        return upstream * ctx.gradient, None, None


def _over_pairs(
    risk: Tensor,
    ties: str,
    time: Tensor,
    event: Tensor,
    entry: Tensor | None = None,
    strata: Tensor | None = None,
    weight: Tensor | None = None,
) -> Tensor:
    """Return the loss from a table whose row i holds each patient's weight in i's risk set.

    No shape depends on a value, so a GPU never has to report back in the middle of a step.
    """
    weight = torch.ones_like(risk, dtype=torch.float64) if weight is None else weight.double()
    at_risk = time[:, None] <= time
    if strata is not None:
        at_risk &= strata[:, None] == strata
    event_weight, is_event = event * weight, event * weight > 0
    tied = at_risk & at_risk.T & is_event
    if entry is not None:
        at_risk &= entry < time[:, None]
    members, counted = at_risk * weight, event_weight
    if ties == "efron":
        # Of d tied events, the l-th meets a risk set from which l/d of their share is removed.
        share = tied.double() / tied.sum(1, keepdim=True).clamp(min=1)
        members = members * (1 - tied * share.tril(-1).sum(1, keepdim=True))
        counted = share @ weight * is_event  # tied events share their mean weight
    log_total = (members.where(is_event[:, None], 1).log() + risk).logsumexp(1)
    loss = log_total @ counted - risk.double() @ event_weight
    return (loss / event_weight.sum().clamp(min=_TINY)).to(risk.dtype)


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
