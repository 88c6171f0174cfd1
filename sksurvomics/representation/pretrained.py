"""A network that was trained on other patients, as the first step of a pipeline."""

import warnings
from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import POSITIVE, WHOLE, LatentTransformer, ViewTransformer
from sksurvomics.core.matching import match_views
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target, as_outcome
from sksurvomics.core.views import RESERVED, side_by_side, split_name
from sksurvomics.core.walker import walk
from sksurvomics.nn import NeuralEstimator
from sksurvomics.preprocessing import MatchFeatures, SelectViews, ViewScaler


@dataclass(eq=False, repr=False)
class Pretrained(ViewTransformer):
    """Embed patients with a network that was trained on other patients, frozen or fine-tuned.

    It takes a cohort's raw ``X``, in place of both ``ViewScaler`` and a representation. The omics
    views are scaled as they were in pre-training, and become ``latent__*`` columns. Genes are
    matched by identity, and a view that the cohort lacks is missing for everyone. The clinical
    columns are the cohort's own, and are encoded as ``ViewScaler`` does. Strata pass through.

    ``clone`` keeps the pre-trained weights, and every ``fit`` starts again from a copy of them.

    Parameters
    ----------
    model : Pipeline
        A fitted ``ViewScaler`` followed by a representation or ``VAECox``, such as the preset
        ``dlvpm`` or ``vae``. Later steps are not used. It is never changed.
    max_epochs : int, default=0
        Epochs of fine-tuning, on all the patients given to ``fit`` and with the network's own
        loss. 0 keeps the network frozen. ``VAECox`` needs ``y``, and starts a new risk network.
    lr : float, default=0.001
        Adam's learning rate for fine-tuning.
    new_patients : bool, default=False
        Your statement that ``model`` was fitted on none of the patients that you will train or
        score on. A model that has seen outcomes, as ``VAECox`` has, is refused without it: it
        stores no patient IDs, so it cannot check.
    device : str, default="auto"
        Where to fine-tune: ``"auto"``, ``"cpu"``, ``"cuda"`` or, for example, ``"cuda:1"``.
    random_state : int or None, default=None
        Fixes the result of fine-tuning on CPU.

    Attributes
    ----------
    network_ : estimator
        A copy of the network, or the fine-tuned one with its ``history_``.

    References
    ----------
    Yosinski et al. (2014). How transferable are features in deep neural networks? NeurIPS.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sksurvomics import DLVPM, MultiViewCox, ViewScaler, make_cohort
    >>> X, y = make_cohort(300, random_state=0).to_xy("os")
    >>> public = make_pipeline(ViewScaler(), DLVPM(2, max_epochs=5, random_state=0)).fit(X[:200])
    >>> model = make_pipeline(Pretrained(public), MultiViewCox()).fit(X[200:], y[200:])
    >>> list(model[0].transform(X[200:]))[:3]
    ['latent__0', 'latent__1', 'clinical__age']
    """

    model: BaseEstimator
    _: KW_ONLY
    max_epochs: int = 0
    lr: float = 1e-3
    new_patients: bool = False
    device: str | torch.device = "auto"
    random_state: int | np.random.RandomState | None = None

    _parameter_constraints = {
        "model": [BaseEstimator],
        "max_epochs": [WHOLE],
        "lr": [POSITIVE],
        "new_patients": ["boolean"],
        "device": [str, torch.device],
        "random_state": ["random_state"],
    }

    def fit(
        self, X: pd.DataFrame, y: Target | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Encode the clinical columns and, if ``max_epochs`` is above 0, fine-tune the network.

        Parameters
        ----------
        X : DataFrame of shape (n_patients, n_features)
            Unscaled columns named ``view__feature``, in the units of the pre-training data.
        y : structured array or DataFrame, optional
            The outcome, on which a ``VAECox`` is fine-tuned.
        sample_weight : array of shape (n_patients,), optional
            Weights for that fine-tuning.

        Returns
        -------
        self
        """
        data = self._start_fit(X)
        trained_scaler, network = _scaler_and_network(self.model)
        self._refuse_seen_outcomes(network, X, y)
        omics = [c for c in trained_scaler.feature_names_in_ if split_name(c)[0] not in RESERVED]
        MatchFeatures(omics).fit(X)  # refuses a cohort with none of them
        if unknown := [view for view in data.omics if view not in network.omics_views_]:
            message = f"The pre-trained network cannot read {listing(unknown)}, so it is left out."
            warnings.warn(message, stacklevel=2)

        match = MatchFeatures([*omics, *(c for c in X if split_name(c)[0] in RESERVED)])
        matched = match.fit_transform(X)
        # Only the clinical columns keep what this scaler learns from the cohort.
        scaler = clone(trained_scaler).set_params(method="auto", log1p=False).fit(matched)
        own = match_views(scaler, matched)
        for view in trained_scaler.scalers_:
            found = trained_scaler._cohort_scalers(own, view, own.raw(view))
            scaler.scalers_[view] = {name: deepcopy(fitted) for name, (fitted, _) in found.items()}
        scaled = scaler.transform(matched)

        if self.max_epochs:
            names = ("max_epochs", "lr", "device", "random_state")
            settings = {name: getattr(self, name) for name in names} | {"validation_fraction": 0}
            outcome = {"y": y, "sample_weight": sample_weight} if _is_supervised(network) else {}
            network = network._fine_tuned(scaled, settings, **outcome)
        else:
            network = deepcopy(network)
        embed = PretrainedNetwork(network).fit(scaled)
        self.steps_ = [("match_features", match), ("scale", scaler), ("embed", embed)]
        return self

    def _refuse_seen_outcomes(self, network: Any, X: pd.DataFrame, y: Target | None) -> None:
        parts = walk(self.model)
        tuned_on_outcomes = parts.searches and hasattr(parts.head, "predict")
        if (_is_supervised(network) or tuned_on_outcomes) and not self.new_patients:
            raise ValueError(
                f"This {type(network).__name__} was trained or tuned on outcomes, so scores on any "
                "of its own patients would be too good, in cross-validation too. If it has seen "
                "none of your patients, pass new_patients=True. Otherwise train it without them."
            )
        if _is_supervised(network) and y is not None:
            known = y.dropna(how="all") if isinstance(y, pd.DataFrame) else y
            outcome = as_outcome(known, entry=True, causes=True, need_events=False)
            if _all_among(np.unique(outcome.time[outcome.event]), network.unique_times_):
                raise ValueError(
                    f"Every event time in y is one that this {type(network).__name__} was trained "
                    "on, which chance does not explain. These are not new patients, and their "
                    "scores would be too good. Train the network without them."
                )

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """Embed patients.

        Parameters
        ----------
        X : DataFrame of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        DataFrame
            ``latent__0``, ``latent__1``, ..., then the encoded clinical columns and any strata.
        """
        check_is_fitted(self)
        for _, step in self.steps_:
            X = step.transform(X)
        return X

    @property
    def steps(self) -> list[tuple[str, BaseEstimator]]:
        """The fitted steps, by which ``explain`` and ``adapt`` treat this as a pipeline."""
        return self.steps_

    @property
    def network_(self) -> NeuralEstimator:
        """A copy of the network, or the fine-tuned one."""
        return self.steps_[-1][1].network

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, without those of ``model``, which are fixed."""
        return super().get_params(deep=False)

    def set_params(self, **params: Any) -> Self:
        """Set the parameters, but not those of ``model``, which are fixed."""
        if nested := [name for name in params if name.startswith("model__")]:
            raise ValueError(
                f"{listing(nested)} was fixed in pre-training. Search over max_epochs and lr, or "
                "over whole steps: {'embed': [Pretrained(first), Pretrained(second)]}."
            )
        return super().set_params(**params)

    def _output_names(self) -> NDArray[np.object_]:
        return self.steps_[-1][1].get_feature_names_out()

    def __sklearn_clone__(self) -> Self:
        fresh = copy(self)
        for name in [name for name in vars(fresh) if name.endswith("_")]:
            delattr(fresh, name)
        fresh.random_state = deepcopy(self.random_state)
        return fresh

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "steps_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class PretrainedNetwork(LatentTransformer):
    """The last step of :class:`Pretrained`: a fitted network, beside any clinical columns."""

    def __init__(self, network: Any):
        self.network = network

    def fit(self, X: pd.DataFrame, y: Target | None = None) -> Self:
        """Note the columns of ``X``; nothing is trained."""
        self._start_fit(X)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the embedding, then the clinical and strata columns as they came."""
        data = match_views(self, X)
        # The embedding reads no clinical column, so those of pre-training may be left blank.
        omics = side_by_side([data.frame(view) for view in data.omics])
        embedded = self.network.transform(omics.reindex(columns=self.network.feature_names_in_))
        return self._latent_output(data, embedded[self._latent_names()].to_numpy())

    def forward(
        self, views: Mapping[str, torch.Tensor], present: Mapping[str, torch.Tensor]
    ) -> torch.Tensor:
        """Return the embedding as a differentiable function of the omics views."""
        return getattr(self.network, "forward_latent", self.network.forward)(views, present)

    @property
    def n_components(self) -> int:
        """The number of ``latent__*`` columns."""
        return self.network._n_latent()

    def _n_latent(self) -> int:
        return self.n_components


def _scaler_and_network(model: BaseEstimator) -> tuple[ViewScaler, Any]:
    # Matching the columns does again what these two steps did.
    steps = [s for s in walk(model).steps if not isinstance(s, SelectViews | MatchFeatures)]
    scaler, network = [*steps, None, None][:2]
    embeds = isinstance(network, NeuralEstimator) and isinstance(network, LatentTransformer)
    if not (isinstance(scaler, ViewScaler) and embeds):
        raise ValueError(
            "model must be a pipeline of ViewScaler and then a representation or VAECox, so that "
            "new patients are scaled as in pre-training. Its steps are "
            f"{listing([type(step).__name__ for step in walk(model).steps])}."
        )
    if not (hasattr(network, "net_") and hasattr(scaler, "feature_names_in_")):
        raise ValueError(
            "model must be fitted already, on a DataFrame of 'view__feature' columns. A search "
            "forgets the fit of the models in its grid: list Pretrained(model) there instead."
        )
    return scaler, network


def _is_supervised(network: BaseEstimator) -> bool:
    return hasattr(network, "predict")


def _all_among(times: NDArray[np.float64], known: NDArray[np.float64]) -> bool:
    """Whether all ``times`` are among the sorted ``known``, by less than one chance in a million.

    Rounded times match by chance as often as their neighbours, one step on, are known too.
    """
    if len(known) < 2 or not np.isin(times, known).all():
        return False
    gaps = np.diff(known, append=np.inf)
    neighbours = gaps[np.searchsorted(known, times)] < 1.5 * np.quantile(gaps[:-1], 0.1)
    chance = (neighbours.sum() + 2) / (len(times) + 2)
    return bool(chance ** len(times) < 1e-6)
