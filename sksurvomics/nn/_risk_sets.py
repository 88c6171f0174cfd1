"""Sums over risk sets in torch, in log space.

No shape depends on a value, so a GPU never has to report back in the middle of a step.
"""

import torch
from torch import Tensor

NEGLIGIBLE = 60.0  # exp(-60) times any number of patients vanishes in a float64 sum


class RiskSets:
    """Patients sorted by stratum, and then from the latest time to the earliest.

    A patient is at risk from their own position to the end of their stratum or, with delayed
    entry, to the last time after their entry. The methods take values in that order.

    Attributes
    ----------
    last_tied : Tensor
        The last position that has the same stratum and time.
    """

    def __init__(self, time: Tensor, entry: Tensor | None, strata: Tensor | None):
        key, self.order = _sort_key(time, time, strata).sort()
        self.last_tied = torch.searchsorted(key, key, right=True).sub_(1)
        self.zeros = time.new_zeros(len(time), dtype=torch.float64)
        self.strata = None if strata is None else self.sorted(strata)
        self.blocks = None
        if entry is not None:
            entry_key = _sort_key(entry, time, strata).index_select(0, self.order)
            self.blocks = _blocks(stop=torch.searchsorted(key, entry_key))

    def sorted(self, values: Tensor) -> Tensor:
        """Put one value per patient in this order, as float64."""
        return values.index_select(0, self.order).double()

    def unsorted(self, values: Tensor) -> Tensor:
        """Put values back in the patients' own order."""
        return values.index_copy(0, self.order, values)

    def sum_over_tied(self, values: Tensor) -> Tensor:
        """Return, for each patient, the sum over those of the same stratum and time."""
        return self._sum_by_time(values).index_select(0, self.last_tied)

    def log_sum_at_risk(self, score: Tensor) -> Tensor:
        """Return the log of the sum of ``exp(score)`` over those at risk at each patient's time."""
        if self.blocks is not None:
            sums = _log_sum_through(score, *self.blocks)
        elif self.strata is not None:
            # Lifting each stratum far above the one before restarts the running sum.
            self.lift = self.strata * (score.max() - score.min() + NEGLIGIBLE)
            sums = (score + self.lift).logcumsumexp(0) - self.lift
        else:
            sums = score.logcumsumexp(0)
        return sums.index_select(0, self.last_tied)

    def log_sum_while_at_risk(self, events: Tensor, log_total: Tensor) -> Tensor:
        """Return the log of the sum of ``events / total`` over the times a patient is at risk.

        ``log_total`` is the result of :meth:`log_sum_at_risk`.
        """
        steps = self._sum_by_time(events).log_().sub_(log_total)
        if self.blocks is not None:
            return _log_sum_through(steps, *reversed(self.blocks))
        if self.strata is not None:
            return (steps - self.lift).flip(0).logcumsumexp(0).flip(0) + self.lift
        return steps.flip(0).logcumsumexp(0).flip(0)

    def _sum_by_time(self, values: Tensor) -> Tensor:
        return self.zeros.index_add(0, self.last_tied, values)


def _sort_key(moment: Tensor, time: Tensor, strata: Tensor | None) -> Tensor:
    """Return a number that rises with the stratum, and within a stratum falls with ``moment``."""
    if strata is None:
        return -moment
    n_later = torch.searchsorted((-time).sort().values, -moment)
    return strata * len(time) + n_later


def _blocks(stop: Tensor) -> tuple[Tensor, Tensor]:
    """Return the blocks that make up each span from j to ``stop[j]``, and those that hold each j.

    Subtracting those who have not entered from a running sum would cancel its digits. Instead,
    positions are grouped into blocks of 1, 2, 4, ... (a segment tree), of which a span needs at
    most two of each length. Block 0 stands for none.
    """
    position = torch.arange(len(stop), device=stop.device)
    level = torch.arange(len(stop).bit_length(), device=stop.device)[:, None]
    first_block = 1 + level * len(stop)
    # A level's blocks from `low` to `high` lie within the span. The next level takes those
    # that pair up, which leaves at most one at each end.
    low, high = -(-position >> level), stop >> level
    ends = torch.stack([low, high - 1]) + first_block
    unpaired = (torch.stack([low, high]) & 1) * (low < high)
    return (ends * unpaired).flatten(0, 1), first_block + (position >> level)


def _log_sum_through(values: Tensor, into: Tensor, out_of: Tensor) -> Tensor:
    """Add ``exp(values[j])`` to the blocks ``into[:, j]``, and sum those in ``out_of[:, i]``."""
    block, repeated = into.flatten(), values.repeat(len(into))
    peak = values.new_full((1 + len(values) * len(values).bit_length(),), -1e300)
    peak.scatter_reduce_(0, block, repeated, "amax")
    relative = (repeated - peak.index_select(0, block)).exp()
    log_sum = torch.zeros_like(peak).index_add(0, block, relative).clamp(min=1).log() + peak
    return log_sum.index_select(0, out_of.flatten()).view_as(out_of).logsumexp(0)
