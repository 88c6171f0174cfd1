"""What every neural estimator inherits: parameters and their help, training, prediction, saving."""

import copy
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from skorch.callbacks import Callback
from skorch.history import History
from torch import Tensor, nn

from sksurvomics.core.base import (
    BELOW_ONE,
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    SHARE,
    WHOLE,
    Interval,
    StrOptions,
    ViewEstimator,
    validate_parameter_constraints,
)
from sksurvomics.core.views import check_view_names, split_name
from sksurvomics.nn._batch import Batch, Batches, Rows, Split, hold_out
from sksurvomics.nn._encoders import BY_VIEW, Encoder, ViewEncoders, build_encoder
from sksurvomics.nn._layers import MixedPrecision
from sksurvomics.nn._net import (
    Cooldown,
    FusedAdam,
    KeepBestEpoch,
    ProgressBar,
    ViewModule,
    ViewNet,
    bfloat16_pays,
    choose_device,
    fits_on,
    seeded,
    threads_for,
)

_CHUNK_VALUES = 2**22  # inputs evaluated at a time, which bounds memory


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralEstimator(ViewEstimator):
    """Base class of the estimators that train a network.

    A subclass is a dataclass that adds its parameters, implements ``_build_module`` and calls
    ``_train``.

    Parameters
    ----------
    encoder : {"pca", "mlp", "residual", "linear"}, callable, or mapping by view
        The network that reads each omics view. ``"pca"`` is the MLP on the view's principal
        components, or a linear map for a view of fewer than 16 features. A callable takes the
        number of features and returns a torch module. Here and in every mapping by view, a view
        that is left out gets the default.
    width : int, or mapping by view
        Units in each layer of an encoder.
    depth : int, or mapping by view
        An encoder's number of layers, or of residual blocks.
    n_principal : int, or mapping by view
        Number of principal components that the ``"pca"`` encoder reads.
    dropout : float, or mapping by view
        Dropout on an encoder's hidden units; the ``"linear"`` encoder has none.
    input_dropout : float, or mapping by view
        Dropout on features or principal components; the ``"linear"`` encoder has none.
    activation : str, or mapping by view
        The encoders' activation: ``"gelu"``, ``"relu"``, ``"leaky_relu"``, ``"elu"``, ``"silu"``,
        ``"sigmoid"``, ``"tanh"`` or ``"identity"``.
    layer_norm : bool or "auto", or mapping by view
        Whether the residual encoder standardises each patient's features; ``"auto"`` does so in
        views of 16 features or more.
    max_epochs : int
        The most passes over the training patients.
    batch_size : int
        The most patients in a batch.
    lr : float or "auto"
        Adam's learning rate.
    weight_decay : float
        Adds ``weight_decay`` · ½ΣW² to the loss, over weight matrices but not biases.
    cooldown : float
        The last share of ``max_epochs``, over which the learning rate falls linearly towards 0.
    validation_fraction : float
        Share of the patients held out to choose the epoch; 0 trains on all for all epochs.
    burn_in : int
        Number of first epochs that cannot be chosen.
    patience : int or None
        Stop after this many epochs without a lower validation loss; None never stops early.
    device : str
        ``"auto"``, ``"cpu"``, ``"cuda"`` or, for example, ``"cuda:1"``.
    precision : {"auto", "float32", "bfloat16"}
        Precision of the encoders while training. Losses and predictions never use bfloat16.
    callbacks : list or None
        skorch callbacks.
    verbose : bool or int
        Whether to show a progress bar.
    random_state : int or None
        Fixes the result on CPU.
    views : mapping of str to slice or positions, or None
        The views of an ``X`` whose columns have no prefixes.

    Attributes
    ----------
    net_ : skorch.NeuralNet
        The trained net; its torch module is ``net_.module_``.
    history_ : DataFrame
        A row per epoch: ``epoch``, ``train_loss`` and ``train_<term>``, and the same with
        ``valid_`` if patients were held out.
    best_epoch_ : int
        The epoch, counted from 1, whose weights were kept.
    """

    encoder: Encoder | Mapping[str, Encoder] = "mlp"
    width: int | Mapping[str, int] = 128
    depth: int | Mapping[str, int] = 1
    n_principal: int | Mapping[str, int] = 32
    dropout: float | Mapping[str, float] = 0.3
    input_dropout: float | Mapping[str, float] = 0.0
    activation: str | Mapping[str, str] = "gelu"
    layer_norm: bool | str | Mapping[str, bool | str] = "auto"
    max_epochs: int = 100
    batch_size: int = 256
    lr: float | str = "auto"
    weight_decay: float = 0.0
    cooldown: float = 0.0
    validation_fraction: float = 0.2
    burn_in: int = 0
    patience: int | None = 10
    device: str | torch.device = "auto"
    precision: str = "auto"
    callbacks: Sequence[Callback] | None = None
    verbose: bool | int = False
    random_state: int | np.random.RandomState | None = None
    views: Mapping[str, slice | Sequence[int]] | None = None

    _parameter_constraints = {
        **{name: [*rules, Mapping] for name, rules in BY_VIEW.items()},
        "max_epochs": [COUNT],
        "batch_size": [Interval(Integral, 2, None, closed="left")],
        "lr": [POSITIVE, StrOptions({"auto"})],
        "weight_decay": [NON_NEGATIVE],
        "cooldown": [SHARE],
        "validation_fraction": [BELOW_ONE],
        "burn_in": [WHOLE],
        "patience": [COUNT, None],
        "device": [str, torch.device],
        "precision": [StrOptions({"auto", "float32", "bfloat16"})],
        "callbacks": [list, tuple, None],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "views": [Mapping, None],
    }
    # Cox losses need one risk set; losses over pairs of patients need batches.
    _validate_in_batches: ClassVar[bool] = False

    def _build_module(self) -> ViewModule:
        """Return an untrained module, from parameters and fitted attributes only.

        It is called again when a saved estimator is loaded, so it never sees data.
        """
        raise NotImplementedError

    def _auto_lr(self, n_patients: int) -> float:
        return 1e-3

    def _initialize_module(self, module: Any, table: Batch, rows: Rows) -> None:
        """Set starting weights from the training ``rows`` of ``table``, if the model wants to."""

    def _by_view(self, parameter: str, view: str) -> Any:
        """Return one view's value of a parameter that may be a mapping."""
        value = getattr(self, parameter)
        if not isinstance(value, Mapping):
            return value
        check_view_names(value, self.views_, parameter)
        value = value.get(view, getattr(type(self), parameter))
        validate_parameter_constraints(BY_VIEW, {parameter: value}, f"view {view!r}")
        return value

    def _build_encoders(self, views: Sequence[str]) -> ViewEncoders:
        encoders = {
            view: self._build_encoder(view, {name: self._by_view(name, view) for name in BY_VIEW})
            for view in views
        }
        return ViewEncoders(encoders, {view: len(self.views_[view]) for view in views})

    def _build_encoder(self, view: str, settings: dict[str, Any]) -> nn.Module:
        return build_encoder(len(self.views_[view]), **settings)

    def _seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31))
        return int(np.random.default_rng(self.random_state).integers(2**31))

    def _split(self, table: Batch, labels: NDArray, patient: Rows | None = None) -> Split:
        return hold_out(table, labels, patient, self.validation_fraction, self._seed())

    def _train(
        self, table: Batch, split: Split, ignored_views: list[str], monitor: str = "loss"
    ) -> Batch:
        """Train a new network, and keep the epoch with the lowest validation ``monitor``.

        Views that the training patients can teach nothing about are listed in ``ignored_views``.
        They count as missing for everyone, now and in every prediction. Returns the table as the
        network read it.
        """
        self._ignored_views = ignored_views
        table, (train, valid) = table.without(ignored_views), split
        device = choose_device(self.device)
        progress = ProgressBar(type(self).__name__)
        best = KeepBestEpoch(f"valid_{monitor}", self.burn_in, self.patience)
        callbacks = [*(self.callbacks or []), Cooldown(self.cooldown)]
        if self.verbose:
            callbacks.append(progress)
        if len(valid):
            callbacks.append(best)
        with seeded(self._seed(), device), torch.enable_grad():
            module, table = self._start(table, train)
            for part in module.modules():
                if isinstance(part, MixedPrecision):
                    part.enabled = self._use_bfloat16(part, device, len(train))
            batches = self._batches(table, split, device)
            lr = self._auto_lr(len(train)) if self.lr == "auto" else self.lr
            net = self._make_net(module, device, callbacks, lr)
            with threads_for(module, table, min(len(train), self.batch_size)), closing(progress):
                net.fit(batches)
        # Gradients and Adam's moments derive from patients, and would triple the memory.
        net.optimizer_.zero_grad()
        net.optimizer_.state.clear()
        best.best_model_weights_ = None
        module.eval()
        self._built_with = plain(self.get_params(deep=False) | {"callbacks": None})
        self.net_ = net
        self.history_ = net.history_frame()
        self.best_epoch_ = getattr(best, "best_epoch_", 0) or len(net.history)
        return table

    def _new_module(self) -> Any:
        return self._build_module().float()

    def _start(self, table: Batch, rows: Rows) -> tuple[Any, Batch]:
        """Return the module that training starts from, and the table that it reads."""
        module = self._new_module()
        pretrained = getattr(self, "_pretrained", None)
        for part in module.modules():
            if isinstance(part, ViewEncoders) and pretrained is None:
                part.fit_components(table, rows)
        self._initialize_module(module, table, rows)
        if pretrained is not None:
            weights = pretrained.state_dict().items()
            general = {k: v for k, v in weights if not k.startswith(module.cohort_specific)}
            module.load_state_dict(module.state_dict() | general)
        return module, table

    def _fine_tuned(self, X: pd.DataFrame, settings: dict[str, Any], **fit_params: Any) -> Self:
        """Return a new estimator that trains on ``X`` from a copy of this one's weights."""
        model = type(self)(**self._built_with | settings)
        views = [split_name(column)[0] for column in X.columns]
        readable = X.loc[:, ~np.isin(views, self._ignored_views)].reindex(columns=X.columns)
        model._pretrained = self.net_.module_
        model.fit(readable, **fit_params)
        del model._pretrained
        return model

    def _batches(self, table: Batch, split: Split, device: torch.device) -> list[Iterable[Batch]]:
        """Return the training batches, and the validation batches if there are any."""
        train, valid = split
        on_device = fits_on(device, table)
        table = table.to(device) if on_device else table
        valid_size = self.batch_size if self._validate_in_batches else len(valid)
        passes = [Batches(table, train, self.batch_size, device, shuffle=True)]
        if len(valid):
            passes.append(Batches(table, valid, valid_size, device))
        return [batches.kept() if on_device else batches for batches in passes]

    def _use_bfloat16(self, part: nn.Module, device: torch.device, n_rows: int) -> bool:
        if self.precision != "auto":
            return self.precision == "bfloat16"
        return bfloat16_pays(device, part, min(n_rows, self.batch_size))

    def _make_net(
        self, module: ViewModule, device: torch.device, callbacks: list[Callback], lr: Any
    ) -> ViewNet:
        return ViewNet(
            module,
            criterion=nn.Identity,
            optimizer=FusedAdam,
            optimizer__weight_decay=self.weight_decay,
            lr=lr,
            max_epochs=self.max_epochs,
            batch_size=self.batch_size,
            train_split=None,
            callbacks=callbacks,
            device=device,
            verbose=0,
        )

    def _evaluate(
        self, table: Batch, function: Callable[[Any, Batch], Tensor] | None = None
    ) -> NDArray[np.float64]:
        """Return ``module(batch)``, or ``function(module, batch)``, for every row in order.

        It runs on a float64 copy, so the fitted state cannot change and a patient's result
        does not depend on who else is in the table.
        """
        module = copy.deepcopy(self.net_.module_).double().eval()
        size = max(64, _CHUNK_VALUES // max(self.n_features_in_, 1024))
        table, parts = table.without(self._ignored_views), []
        with torch.no_grad():
            for batch in Batches(table, np.arange(len(table)), size, self.net_.device):
                batch = batch.to(self.net_.device, torch.float64)
                parts.append((function(module, batch) if function else module(batch)).cpu())
        values = torch.cat(parts).numpy()
        if not np.isfinite(values).all():
            raise ValueError(
                f"The network of epoch {self.best_epoch_} gives NaN or infinite values. The likely "
                "cause is unscaled input (put ViewScaler first) or too high a learning rate."
            )
        return values

    def _differentiable(
        self,
        function: Callable[[Batch], Tensor],
        views: Mapping[str, Tensor],
        present: Mapping[str, Tensor],
    ) -> Tensor:
        """Apply the fitted module, or one of its methods, to the arguments of :meth:`forward`."""
        has = {view: torch.as_tensor(present[view]).bool().numpy(force=True) for view in views}
        batch = Batch({view: x[has[view]] for view, x in views.items()}, has, {})
        self.net_.module_.eval()
        return function(batch.without(self._ignored_views).to(self.net_.device)).to(batch.device)

    def forward(self, views: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        """Return the final output as a differentiable function of the views.

        Parameters
        ----------
        views : mapping of str to Tensor
            For each view, float32 patients × features. Rows of missing views are ignored.
        present : mapping of str to Tensor
            For each view, one boolean per patient.

        Returns
        -------
        Tensor
            A representation's embedding or a head's risk, in evaluation mode.
        """
        check_is_fitted(self)
        return self._differentiable(self.net_.module_, views, present)

    def __getstate__(self) -> dict[str, Any]:
        return pack(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unpack(type(self), state))


_CPU = torch.device("cpu")


def plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """Copy a mapping, with each labelled matrix as a mapping of its rows."""
    return {k: v.to_dict("index") if isinstance(v, pd.DataFrame) else v for k, v in values.items()}


def pack(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Replace ``net_`` and ``history_`` by their numbers."""
    state = dict(attributes)
    if (net := state.pop("net_", None)) is not None:
        weights, history = net.module_.state_dict(), state.pop("history_")
        state["_network"] = {
            "weights": {name: values.cpu().numpy() for name, values in weights.items()},
            "history": {name: values.to_numpy() for name, values in history.items()},
        }
    return plain(state)


def unpack(cls: type, state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes of an estimator of class ``cls``, with its network on the CPU."""
    attributes = dict(state)
    if (network := attributes.pop("_network", None)) is None:
        return attributes
    # set_params may have changed the architecture since the fit.
    builder: Any = object.__new__(cls)
    vars(builder).update(attributes, **attributes["_built_with"])
    with seeded(0, _CPU):
        module = builder._new_module()
    module.load_state_dict({k: torch.tensor(v) for k, v in network["weights"].items()})
    net = builder._make_net(module.eval(), _CPU, [], lr=0.0).initialize()
    history = pd.DataFrame(network["history"])
    net.history = History(history.to_dict("records"))
    return attributes | {"net_": net, "history_": history}


Class = TypeVar("Class", bound=type)

_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^\w+ : .*(?:\n .*)*", re.MULTILINE)


def inherit_docs(cls: Class) -> Class:
    """Add the bases' parameters and attributes to a docstring, and the class's own defaults."""
    if cls.__doc__ is None:  # python -OO
        return cls
    summary, sections = _sections(cls)
    parameters, signature = _entries(cls, "Parameters"), inspect.signature(cls).parameters
    positional = [name for name, p in signature.items() if p.kind is not p.KEYWORD_ONLY]
    merged = {
        "Parameters": "\n".join(
            parameters[name].replace("\n", f", default={signature[name].default!r}\n", 1)
            for name in dict.fromkeys([*positional, *parameters])
        ),
        "Attributes": "\n".join(_entries(cls, "Attributes").values()),
    }
    merged |= {title: text for title, text in sections.items() if title not in merged}
    parts = [f"{title}\n{'-' * len(title)}\n{text}" for title, text in merged.items()]
    cls.__doc__ = "\n\n".join([summary, *parts]) + "\n"
    return cls


def _sections(cls: type) -> tuple[str, dict[str, str]]:
    summary, *rest = (part.strip() for part in _HEADING.split(inspect.cleandoc(cls.__doc__ or "")))
    return summary, dict(zip(rest[::2], rest[1::2], strict=True))


def _entries(cls: type, title: str) -> dict[str, str]:
    """Return a section's entries by name, each from the nearest class that describes it."""
    entries: dict[str, str] = {}
    for base in cls.__mro__:
        for entry in _ENTRY.findall(_sections(base)[1].get(title, "")):
            entries.setdefault(entry.partition(" ")[0], entry)
    return entries
