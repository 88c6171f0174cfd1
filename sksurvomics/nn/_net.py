"""The one training loop, on skorch: its callbacks, device, precision and random numbers."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping
from skorch.utils import TeeGenerator
from torch import Tensor, nn

from sksurvomics.nn._batch import Batch

#: A loss and its parts, by name.
Terms: TypeAlias = dict[str, Tensor]
# torch has one generator per process. Threads take turns with it, and so stay reproducible.
_GENERATOR_LOCK = threading.RLock()
_THREADS_FROM = 2**25  # multiplications in the largest product of a step


class _StopTraining(Exception):
    """Ends training normally."""


class ViewModule(nn.Module):
    """A network that :class:`NeuralEstimator` can train.

    ``forward(batch)`` returns the final output, a row per patient. ``loss(batch)`` returns
    named terms: the one named ``"loss"`` is minimised, and all scalars are logged.
    """

    #: How the names of the weights begin that fine-tuning does not take from another cohort.
    cohort_specific: tuple[str, ...] = ()

    def loss(self, batch: Batch) -> Terms:
        """Return ``{"loss": tensor, ...}``; other terms may be floats, or NaN if undefined."""
        raise NotImplementedError

    def epoch_scores(self, values: dict[str, NDArray], kept: dict) -> dict[str, float]:
        """Return further scores to log, from the ``extra`` values and terms of every patient.

        What is put in ``kept`` is there again in the next epoch, until training ends.
        """
        return {}


class FusedAdam(torch.optim.Optimizer):
    """torch's fused Adam, without the bookkeeping that takes a tenth of a small network's step."""

    def __init__(self, groups: list[dict[str, Any]], lr: float, weight_decay: float):
        settings = {"lr": lr, "weight_decay": weight_decay, "betas": (0.9, 0.999), "eps": 1e-8}
        super().__init__(groups, settings)
        for p in (p for group in groups for p in group["params"]):
            self.state[p] = dict(exp_avg=0 * p.data, exp_avg_sq=0 * p.data, step=p.new_zeros(()))

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients."""
        for parameter in self.state:
            parameter.grad = None

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Move the parameters that have a gradient."""
        for group in self.param_groups:
            moved = [p for p in group["params"] if p.grad is not None]
            if not moved:
                continue
            states = (self.state[p].values() for p in moved)
            means, squares, steps = zip(*states, strict=True)
            torch._foreach_add_(steps, 1)
            gradients = [p.grad for p in moved]
            settings = {name: group[name] for name in ("lr", "weight_decay", "eps")}
            settings["beta1"], settings["beta2"] = group["betas"]
            settings |= {"amsgrad": False, "maximize": False}
            torch._fused_adam_(moved, gradients, means, squares, [], steps, **settings)


class ViewNet(NeuralNet):
    """A skorch net that trains a :class:`ViewModule` on ready-made batches.

    ``fit`` takes a list: the training batches and, if there are any, the validation batches.
    """

    def get_default_callbacks(self) -> list[Any]:
        """Leave logging to ``on_epoch_end``."""
        return []

    def initialize_optimizer(self, triggered_directly: Any = None) -> "ViewNet":
        """Make an Adam that decays weight matrices, but no bias or gain."""
        parameters = [parameter for _, parameter in self.get_all_learnable_params()]
        settings = {"lr": self.lr, **self.get_params_for("optimizer")}
        groups: list[dict[str, Any]] = [{"params": parameters}]  # each group costs time in a step
        if settings["weight_decay"]:
            groups = [
                {"params": [p for p in parameters if p.ndim > 1]},
                {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
            ]
        self.optimizer_ = self.optimizer([g for g in groups if g["params"]], **settings)
        return self

    def get_split_datasets(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Return the training batches, and the validation batches or None."""
        return X[0], X[1] if len(X) > 1 else None

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        """Return the batches as they are."""
        return dataset

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, **fit_params: Any) -> Any:
        """Train as skorch does, except that Ctrl-C is not swallowed."""
        self.notify("on_train_begin", X=X, y=y)
        self._kept: dict[str, dict] = {"train": {}, "valid": {}}
        try:
            self.fit_loop(X, y)
        except _StopTraining:
            pass
        except torch.linalg.LinAlgError as error:
            raise self._diverged() from error
        del self._kept
        self.notify("on_train_end", X=X, y=y)
        return self

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        """Call the callbacks, telling skorch's early stop from a real Ctrl-C."""
        getattr(self, method_name)(self, **cb_kwargs)
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **cb_kwargs)
            except KeyboardInterrupt:
                if isinstance(callback, EarlyStopping) and callback.misses_ == callback.patience:
                    raise _StopTraining from None
                raise

    def train_step(self, batch: Batch, **fit_params: Any) -> Terms:
        """Take one step, and return the batch's terms."""
        self.optimizer_.zero_grad()
        terms = self.module_.loss(batch)
        if terms["loss"].requires_grad:  # not when the batch has nothing to learn from
            terms["loss"].backward()
        named = TeeGenerator(self.get_all_learnable_params())
        self.notify("on_grad_computed", named_parameters=named, batch=batch, training=True)
        self.optimizer_.step()
        return terms

    @torch.no_grad()
    def validation_step(self, batch: Batch, **fit_params: Any) -> Terms:
        """Return the batch's terms."""
        return self.module_.loss(batch)

    def on_epoch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Start the epoch's log, which stays on the device until the epoch ends."""
        super().on_epoch_begin(net, **kwargs)
        self._log: dict[str, list[tuple[int, Terms]]] = {}

    def run_single_epoch(
        self,
        iterator: Iterable[Batch] | None,
        training: bool,
        prefix: str,
        step_fn: Callable[[Batch], Terms],
        **fit_params: Any,
    ) -> None:
        """Pass once over the training or the validation batches."""
        if iterator is None:
            return
        self.module_.train(training)
        log = self._log[prefix] = []
        for batch in iterator:
            self.notify("on_batch_begin", batch=batch, training=training)
            terms = step_fn(batch)
            detached = {k: v.detach() if torch.is_tensor(v) else v for k, v in terms.items()}
            log.append((len(batch), batch.extra | detached))
            self.notify("on_batch_end", batch=batch, training=training, loss=terms["loss"])

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Read the log back and record it, before any callback looks at the history."""
        logs, self._log = self._log, {}
        for prefix, log in logs.items():
            row = {"batch_count": len(log), **self._summary(log, self._kept[prefix])}
            # skorch's checkpoints look for this flag.
            earlier = [epoch.get(f"{prefix}_loss", np.inf) for epoch in self.history]
            row["loss_best"] = row["loss"] <= min(earlier)
            self.history[-1].update({f"{prefix}_{name}": value for name, value in row.items()})

    def _summary(self, log: list[tuple[int, Terms]], kept: dict) -> dict[str, float]:
        """Return each scalar term's mean over patients, and the module's own scores."""
        means, by_patient = {}, {}
        for name in dict.fromkeys(name for _, terms in log for name in terms):
            sizes = [n for n, terms in log if name in terms]
            parts = [terms[name] for _, terms in log if name in terms]
            if isinstance(parts[0], Tensor) and parts[0].numel() > 1:
                by_patient[name] = torch.cat(parts).numpy(force=True)
                continue
            values = np.array([float(part) for part in parts])
            if name == "loss" and not np.isfinite(values).all():
                raise self._diverged()
            weights = np.where(np.isnan(values), 0, sizes)
            means[name] = np.nansum(weights * values) / weights.sum() if weights.any() else np.nan
        scores = self.module_.epoch_scores(by_patient, kept)
        return {name: float(value) for name, value in (means | scores).items()}

    def history_frame(self) -> pd.DataFrame:
        """Return the logged numbers, a row per epoch."""
        frame = pd.DataFrame(list(self.history)).select_dtypes("number")
        return frame.drop(columns=["train_batch_count", "valid_batch_count"], errors="ignore")

    def _diverged(self) -> ValueError:
        return ValueError(
            f"The loss became NaN or infinite in epoch {len(self.history)}. The likely cause is "
            f"unscaled input (put ViewScaler first) or too high a learning rate (lr={self.lr:g})."
        )


class KeepBestEpoch(EarlyStopping):
    """skorch's early stopping, except that the first ``burn_in`` epochs cannot be chosen."""

    def __init__(self, monitor: str, burn_in: int, patience: int | None):
        super().__init__(monitor, patience, threshold=0, load_best=True)
        self.burn_in = burn_in

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Copy the weights at a new minimum, and stop when patience runs out."""
        if len(net.history) > self.burn_in:
            super().on_epoch_end(net, **kwargs)


class Cooldown(Callback):
    """Lower the learning rate linearly over the last share of the epochs."""

    def __init__(self, share: float):
        self.share = share

    def on_epoch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Take one step down the ramp, from whatever rate another scheduler has set."""
        left = net.max_epochs - len(net.history) + 1
        if left <= self.share * net.max_epochs:
            for group in net.optimizer_.param_groups:
                group["lr"] *= left / (left + 1)


class ProgressBar(Callback):
    """Show the epochs done and the latest losses, on standard error."""

    def __init__(self, title: str):
        self.title = title

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Draw the bar."""
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        losses = TextColumn("{task.fields[losses]}")
        self.bar_ = Progress(*columns, losses, console=Console(stderr=True))
        self.task_ = self.bar_.add_task(self.title, total=net.max_epochs, losses="")
        self.bar_.start()

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        """Advance by one epoch."""
        row = net.history[-1]
        shown = [f"{key} {row[key]:.4g}" for key in ("train_loss", "valid_loss") if key in row]
        self.bar_.update(self.task_, advance=1, losses="  ".join(shown))

    def close(self) -> None:
        """Give the terminal back, also after an error."""
        if hasattr(self, "bar_"):
            self.bar_.stop()
            del self.bar_


def choose_device(device: str | torch.device) -> torch.device:
    """Resolve the ``device`` parameter."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise ValueError(f"Unknown device {device!r}. Use 'auto', 'cpu', 'cuda' or 'cuda:1'.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={device!r}, but torch sees {torch.cuda.device_count()} GPU(s). "
            "Use device='auto' or 'cpu', or install a CUDA build of torch."
        )
    return torch.device(device)


def bfloat16_pays(device: torch.device, module: torch.nn.Module, n_rows: int) -> bool:
    """Whether bfloat16 has been measured to be faster: large products, on a CPU that has it."""
    # A product with a thin matrix waits on memory, not on arithmetic.
    n_weights = sum(p.numel() for p in module.parameters() if p.ndim > 1 and min(p.shape) >= 64)
    large = n_weights >= 250_000 and n_rows >= 128
    return large and device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fits_on(device: torch.device, table: Batch) -> bool:
    """Whether the data can stay on the device, with room left for training."""
    return device.type == "cpu" or table.nbytes < torch.cuda.mem_get_info(device)[0] / 4


@contextmanager
def threads_for(module: torch.nn.Module, table: Batch, n_rows: int) -> Iterator[None]:
    """Train a small network on one thread: waking others costs more than they save."""
    widest = sum(x.shape[1] for x in table.views.values()) * 32  # a frozen projection, say
    largest = max(widest, *(p.numel() for p in module.parameters()))
    is_dense = any(p.ndim > 1 and min(p.shape) >= 128 for p in module.parameters())
    before = torch.get_num_threads()
    torch.set_num_threads(before if is_dense or largest * n_rows >= _THREADS_FROM else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators, and give the caller's state back afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with _GENERATOR_LOCK, torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
