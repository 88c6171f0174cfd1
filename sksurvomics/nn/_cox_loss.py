"""The Cox partial likelihood as a torch loss."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksurvomics.core.outcome import check_status, check_time, check_weight
from sksurvomics.core.views import strata_codes

_NEGLIGIBLE = 60.0  # exp(-60) times any number of patients vanishes in a float64 sum


def cox_loss(
    risk: Tensor,
    time: Any,
    event: Any,
    ties: str = "efron",
    *,
    strata: Any = None,
    weight: Any = None,
) -> Tensor:
    """Return the negative log partial likelihood, as a mean per event.

    Patients who share a time share a risk set, and sums are taken in log space, so neither
    row order nor large risks matter. Without events the loss is a differentiable 0.

    Parameters
    ----------
    risk : Tensor of shape (n,) or (n, 1)
        Log hazard ratios.
    time : tensor or array of shape (n,)
        Follow-up times.
    event : tensor or array of shape (n,)
        True or 1 for an event, False or 0 for censoring.
    ties : {"efron", "breslow"}, default="efron"
        The approximation for tied events.
    strata : tensor or array of shape (n,), optional
        Labels; a risk set holds one stratum only.
    weight : tensor or array of shape (n,), optional
        Case weights, as in R's ``coxph``. The mean is then per unit of event weight.

    Returns
    -------
    Tensor
        A scalar, in float32 or better.

    Examples
    --------
    >>> import torch
    >>> round(cox_loss(torch.zeros(3), [1, 2, 3], [1, 1, 1]).item(), 4)  # ln(3!) / 3
    0.5973
    """
    if ties not in ("efron", "breslow"):
        raise ValueError(f"ties must be 'efron' or 'breslow', not {ties!r}.")
    time, event = check_time(_column(time), "time"), check_status(_column(event), "event")
    n = len(time)
    if risk.shape not in ((n,), (n, 1)) or time.shape != (n,) or event.shape != (n,):
        raise ValueError(
            "risk, time and event must hold one value per patient, but have shapes "
            f"{tuple(risk.shape)}, {time.shape} and {event.shape}."
        )
    dtype = torch.promote_types(risk.dtype, torch.float32)
    if weight is not None:
        weight = _column(weight)
    if not event.any() or (weight is not None and not weight[event].any()):
        return risk.to(dtype).sum() * 0
    weight = np.ones(n) if weight is None else check_weight(weight, n)
    stratum = strata_codes(None if strata is None else _column(strata), n)

    # Latest time first within each stratum, so that a running sum is a risk set.
    order = np.lexsort((-time, stratum))
    order = order[weight[order] > 0]
    time, event, weight, stratum = time[order], event[order], weight[order], stratum[order]
    closes = np.append((np.diff(time) != 0) | (np.diff(stratum) != 0), True)
    events = np.flatnonzero(event)
    run_ends = np.flatnonzero(closes)
    set_ends = run_ends[np.searchsorted(run_ends, events)]

    def tensor(values: Any) -> Tensor:
        return torch.as_tensor(values, device=risk.device)

    sorted_risk = risk.reshape(n)[tensor(order)].double()
    score = sorted_risk + tensor(np.log(weight))
    # Lifting each stratum far above the one before restarts the running sum.
    lift = tensor(stratum) * (score.max() - score.min() + _NEGLIGIBLE).detach()
    log_total = (torch.logcumsumexp(score + lift, 0) - lift)[tensor(set_ends)]

    _, first, tie, size = np.unique(set_ends, True, True, True)
    event_weight, at_events = weight[events], tensor(events)
    if ties == "efron" and size.max() > 1:
        share = torch.exp(score[at_events] - log_total)
        tied_share = share.new_zeros(len(size)).index_add(0, tensor(tie), share)[tensor(tie)]
        removed = (np.arange(len(events)) - first[tie]) / size[tie]
        log_total = log_total + torch.log1p(-tensor(removed) * tied_share)
    tie_weight = (np.bincount(tie, event_weight) / size)[tie]
    total = log_total @ tensor(tie_weight) - sorted_risk[at_events] @ tensor(event_weight)
    return (total / event_weight.sum()).to(dtype)


def _column(values: Any) -> Any:
    values = values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
    return values[:, 0] if values.shape[1:] == (1,) else values
