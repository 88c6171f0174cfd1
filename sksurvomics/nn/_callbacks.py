"""Early stopping and the progress bar."""

from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping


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
