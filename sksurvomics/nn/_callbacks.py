"""Early stopping and the progress bar."""

from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from skorch.callbacks import Callback
from torch import Tensor

from sksurvomics.core.messages import listing


class StopTraining(Exception):
    """Ends training normally."""


class Rollback(Callback):
    """Keep a copy of the best state after the burn-in, and restore it when training ends."""

    def __init__(self, monitor: str, burn_in: int, patience: int | None):
        self.monitor, self.burn_in, self.patience = monitor, burn_in, patience

    def initialize(self) -> "Rollback":
        """Forget any earlier run."""
        self.best_value_ = np.inf
        self.best_epoch_: int | None = None
        self.best_state_: dict[str, Tensor] = {}
        return self

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Copy the state at a new minimum, and stop when patience runs out."""
        row = net.history[-1]
        if (value := row.get(f"valid_{self.monitor}")) is None:
            logged = [key.removeprefix("valid_") for key in row if key.startswith("valid_")]
            raise ValueError(f"Cannot monitor {self.monitor!r}. Choose from {listing(logged, 20)}.")
        if row["epoch"] <= self.burn_in:
            return
        if value < self.best_value_:
            self.best_value_, self.best_epoch_ = value, row["epoch"]
            self.best_state_ = {name: t.clone() for name, t in net.module_.state_dict().items()}
        elif (
            self.patience and self.best_epoch_ and row["epoch"] - self.best_epoch_ >= self.patience
        ):
            raise StopTraining

    def on_train_end(self, net: Any, **kwargs: Any) -> None:
        """Restore the best state, if there is one."""
        if self.best_state_:
            net.module_.load_state_dict(self.best_state_)
            self.best_state_ = {}


class Cooldown(Callback):
    """Lower the learning rate linearly over the last share of the epochs."""

    def __init__(self, share: float):
        self.share = share

    def on_epoch_begin(self, net: Any, **kwargs: Any) -> None:
        """Take one step down the ramp, from whatever rate another scheduler has set."""
        left = net.max_epochs - len(net.history) + 1
        if left <= self.share * net.max_epochs:
            for group in net.optimizer_.param_groups:
                group["lr"] *= left / (left + 1)


class ProgressBar(Callback):
    """Show the epochs done and the latest losses, on standard error."""

    def __init__(self, title: str):
        self.title = title

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        """Draw the bar."""
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        losses = TextColumn("{task.fields[losses]}")
        self.bar_ = Progress(*columns, losses, console=Console(stderr=True))
        self.task_ = self.bar_.add_task(self.title, total=net.max_epochs, losses="")
        self.bar_.start()

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Advance by one epoch."""
        row = net.history[-1]
        shown = [f"{key} {row[key]:.4g}" for key in ("train_loss", "valid_loss") if key in row]
        self.bar_.update(self.task_, advance=1, losses="  ".join(shown))

    def close(self) -> None:
        """Give the terminal back, also after an error."""
        if hasattr(self, "bar_"):
            self.bar_.stop()
            del self.bar_
