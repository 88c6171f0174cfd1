"""The Cox partial likelihood as a torch loss.

No shape here depends on a value, so a GPU never has to report back in the middle of a step.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from sksurvomics.core.outcome import check_entry, check_status, check_time, check_weight
from sksurvomics.core.views import strata_codes

_NEGLIGIBLE = 60.0  # exp(-60) times any number of patients vanishes in a float64 sum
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
    row order nor large risks matter. Without events the loss is a differentiable 0.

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
    loss = _loss(risk.flatten(), ties, **(_checked(risk, given) if check_input else given))
    return loss.to(torch.promote_types(risk.dtype, torch.float32))


def _loss(
    risk: Tensor,
    ties: str,
    time: Tensor,
    event: Tensor,
    entry: Tensor | None = None,
    strata: Tensor | None = None,
    weight: Tensor | None = None,
) -> Tensor:
    if not len(risk):
        return risk.sum()
    # Latest time first within each stratum, so that a running sum is a risk set.
    key, order = _sort_key(time, time, strata).sort()
    last_tied = torch.searchsorted(key, key, right=True) - 1

    def sum_over_tied(values: Tensor) -> Tensor:
        return torch.zeros_like(values).index_add_(0, last_tied, values).index_select(0, last_tied)

    risk, event = risk.index_select(0, order).double(), event.index_select(0, order).double()
    score, event_weight = risk, event
    if weight is not None:
        weight = weight.index_select(0, order).double()
        event, event_weight = event * (weight > 0), event * weight
        score = risk + weight.where(weight > 0, 1).log()
        score = score.where(weight > 0, score.detach().min() - _NEGLIGIBLE)

    if entry is not None:
        leaves_at = torch.searchsorted(key, _sort_key(entry, time, strata).index_select(0, order))
        log_total = _log_sums_with_entry(score, leaves_at)
    elif strata is not None:
        # Lifting each stratum far above the one before restarts the running sum.
        lift = strata.index_select(0, order) * (score.max() - score.min() + _NEGLIGIBLE).detach()
        log_total = (score + lift).logcumsumexp(0) - lift
    else:
        log_total = score.logcumsumexp(0)
    log_total = log_total.index_select(0, last_tied)

    set_weight = event_weight
    if ties == "efron":
        # Of d tied events, the l-th has l/d of their share of the risk set removed.
        one_of_tied = event / sum_over_tied(event).clamp_(min=1)
        count = event.cumsum(0)
        removed = (count - count.index_select(0, last_tied)) * one_of_tied
        tied_share = sum_over_tied((score - log_total).exp() * event)
        log_total = log_total + (removed * tied_share).log1p()
        if weight is not None:  # tied events share their mean weight
            set_weight = sum_over_tied(event_weight) * one_of_tied
    return (log_total.dot(set_weight) - risk.dot(event_weight)) / event_weight.sum().clamp_(_TINY)


def _sort_key(moment: Tensor, time: Tensor, strata: Tensor | None) -> Tensor:
    """Return a number that rises with the stratum, and within a stratum falls with ``moment``."""
    if strata is None:
        return -moment
    n_later = torch.searchsorted((-time).sort().values, -moment)
    return strata * len(time) + n_later


def _log_sums_with_entry(score: Tensor, stop: Tensor) -> Tensor:
    """Return, at each position i, the log of the sum of ``exp(score[j])`` over j <= i < stop[j].

    Subtracting those who have not entered from a running sum would cancel its digits. Instead,
    each patient's span of positions is cut into blocks whose lengths are powers of two (a segment
    tree), and a position adds up the blocks that it lies in. That takes O(n log n).
    """
    n = len(score)
    position = torch.arange(n, device=score.device)
    level = torch.arange(n.bit_length(), device=score.device)[:, None]
    unused = len(level) * n
    # A level's blocks from `low` to `high` lie within the span. The next level takes those
    # that pair up, which leaves at most one at each end.
    low, high = -(-position >> level), stop >> level
    first = (level * n + low).where((low < high) & (low & 1 == 1), unused)
    last = (level * n + high - 1).where((low < high) & (high & 1 == 1), unused)
    block, scores = torch.cat([first, last]).flatten(), score.repeat(2 * len(level))

    peak = score.new_full((unused + 1,), -torch.inf)
    peak.scatter_reduce_(0, block, scores.detach(), "amax")
    relative = (scores - peak.index_select(0, block)).exp()
    log_sum = torch.zeros_like(peak).index_add(0, block, relative).clamp(min=1).log() + peak
    containing = level * n + (position >> level)
    return log_sum.index_select(0, containing.flatten()).view_as(containing).logsumexp(0)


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
