"""Patients as tensors, and their division into batches."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sksurvomics.core.views import Views


@dataclass(frozen=True)
class Batch:
    """Some patients, or all of them, as a network sees them.

    Attributes
    ----------
    views : dict of str to Tensor
        For each view, the rows of the patients who have it, in order.
    present : dict of str to Tensor
        For each view, one boolean per patient.
    extra : dict of str to Tensor
        Other values with a row per patient, such as ``time``; also read as ``batch["time"]``.
    """

    views: dict[str, Tensor]
    present: dict[str, Tensor]
    extra: dict[str, Tensor]

    @classmethod
    def from_views(cls, data: Views, names: Iterable[str], **extra: NDArray[Any]) -> "Batch":
        """Copy the named views of a checked ``X`` to float32; ``extra`` keeps its types."""
        views, present = {}, {}
        for view in names:
            block, has = data.observed(view)
            with np.errstate(over="ignore"):
                rows = np.array(block if has.all() else block[has], dtype=np.float32, order="C")
            if block.dtype != np.float32:  # values beyond float32's range
                data.refuse_infinite(view, rows)
            views[view], present[view] = torch.from_numpy(rows), torch.from_numpy(has)
        return cls(views, present, {k: torch.from_numpy(np.array(v)) for k, v in extra.items()})

    def __len__(self) -> int:
        return next(iter((self.present or self.extra).values())).shape[0]

    def __getitem__(self, name: str) -> Tensor:
        return self.extra[name]

    @property
    def device(self) -> torch.device:
        """Where the values are."""
        return next(iter((self.present or self.extra).values())).device

    @property
    def nbytes(self) -> int:
        """Memory taken by the values."""
        return sum(values.nbytes for values in [*self.views.values(), *self.extra.values()])

    def spread(self, view: str, values: Tensor) -> Tensor:
        """Return a view's ``values`` with a row for every patient, zero where it is missing."""
        has = self.present[view]
        if values.shape[0] == has.shape[0]:
            return values
        return values.new_zeros(len(has), *values.shape[1:]).index_put((has,), values)

    def take(self, rows: Any) -> "Batch":
        """Return the patients at these positions."""
        rows = torch.as_tensor(np.ascontiguousarray(rows), dtype=torch.int64, device=self.device)
        present, extra = (
            {name: values.index_select(0, rows) for name, values in tensors.items()}
            for tensors in (self.present, self.extra)
        )
        views = {}
        for view, x in self.views.items():
            has = self.present[view]
            at = rows if x.shape[0] == has.shape[0] else has.cumsum(0)[rows[present[view]]] - 1
            views[view] = x.index_select(0, at)
        return Batch(views, present, extra)

    def to(self, device: Any, dtype: torch.dtype | None = None) -> "Batch":
        """Return the batch on a device, with its float32 values as ``dtype``."""
        if dtype is None and device == self.device:
            return self

        def move(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return {
                name: values.to(device, dtype if values.dtype == torch.float32 else None)
                for name, values in tensors.items()
            }

        return Batch(move(self.views), move(self.present), move(self.extra))

    def canonical_order(self) -> NDArray[np.intp]:
        """Order patients by their values, so that a fit ignores the order of the rows."""
        blocks = [self.spread(view, _fingerprint(x)) for view, x in self.views.items()]
        blocks += [_fingerprint(values.reshape(len(self), -1)) for values in self.extra.values()]
        return np.lexsort([key.numpy() for key in [*self.present.values(), *blocks]])


def _fingerprint(x: Tensor) -> Tensor:
    """Return a number per row that differs between rows that differ."""
    x = x if x.is_floating_point() else x.double()
    mix = np.random.default_rng(0).random(x.shape[1])
    # Unlike BLAS, einsum rounds a row the same wherever it stands.
    return torch.from_numpy(np.einsum("ij,j->i", x.numpy(), mix.astype(x.numpy().dtype)))


@dataclass(frozen=True)
class Batches:
    """Near-equal batches of some rows of a table, drawn anew on every pass.

    No batch is larger than ``size`` unless another would be left with a single row.
    """

    table: Batch
    rows: NDArray[np.intp]
    size: int
    device: torch.device
    shuffle: bool = False

    def __len__(self) -> int:
        return max(1, min(-(-len(self.rows) // self.size), len(self.rows) // 2))

    def __iter__(self) -> Iterator[Batch]:
        rows = self.rows[torch.randperm(len(self.rows)).numpy()] if self.shuffle else self.rows
        for part in np.array_split(rows, len(self)):
            yield self.table.take(part).to(self.device)

    def resident(self) -> "Batches | list[Batch]":
        """Gather a lone batch once, not in every epoch."""
        return list(self) if len(self) == 1 else self
