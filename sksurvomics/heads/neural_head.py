"""What neural heads share: the linear start, the inner split and calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy.optimize import brentq

from sksurvomics.core.base import BELOW_ONE, TIES, StrOptions
from sksurvomics.core.views import CLINICAL, Views, check_view_names
from sksurvomics.cox import Floats, PartialLikelihood, newton
from sksurvomics.heads._base import SurvivalHead
from sksurvomics.heads._closed_form import linear_coef
from sksurvomics.heads._linear import Design
from sksurvomics.heads._patients import effective_likelihood, repeated_patients
from sksurvomics.heads.multiview_cox import MultiViewCox
from sksurvomics.heads.terms import Training, add_ridges
from sksurvomics.nn import (
    ACTIVATION,
    Batch,
    CoxModule,
    NeuralEstimator,
    RiskNetwork,
    Rows,
    outcome_fields,
    outcome_from,
    repeated_ids,
)

# Only now, so that a missing torch has already named the extra to install.
import torch  # isort: skip

_AUTO = StrOptions({"auto"})
_SLOPES = np.geomspace(1e-5, 10, 300)


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralHead(NeuralEstimator, SurvivalHead):
    """Base class of the survival models that train a network.

    The risk is a linear Cox model's, plus a correction that the network learns. Held-out
    patients choose the epoch, by their Cox loss, and the slope that scales the correction.
    A subclass implements ``_build_module``, which returns a :class:`~sksurvomics.nn.CoxModule`.

    Parameters
    ----------
    risk_widths : sequence of int
        Units in each hidden layer of the risk network; ``()`` makes it linear.
    risk_activation : str
        The risk network's activation; the choices are those of ``activation``.
    risk_dropout : float
        Dropout after the risk network's first hidden layer.
    risk_batch_norm : bool
        Whether batch normalisation comes ahead of that dropout.
    clinical_start : bool
        Whether training starts from a linear Cox model's risk. Otherwise the network, from
        random weights, is the whole risk.
    omics_start : bool
        Whether that model is :class:`MultiViewCox` on every view. Otherwise it has only the
        clinical columns.
    calibrate : bool
        Whether to scale the network's correction by a slope fitted on the held-out patients.
    ties : {"efron", "breslow"}
        Treatment of tied event times.
    input_dropout : float or "auto", or mapping by view
        Dropout on features. ``"auto"`` is 0.6 in views of 100 features or more, and
        proportionally less in others.
    lr : float or "auto"
        Adam's learning rate. ``"auto"`` is 0.011 over the cube root of the number of features.
    validation_fraction : float
        Share of the patients held out to choose the epoch, by their Cox loss, and to calibrate.
        0 trains on all for all epochs, so curves are as overconfident as the network is overfitted.

    Attributes
    ----------
    calibration_slope_ : float
        The positive factor on the network's correction. Near 0, held-out patients gained nothing
        from it.
    history_ : DataFrame
        A row per epoch: ``epoch``, and with the prefixes ``train_`` and ``valid_``: ``loss``,
        ``cox`` (the Cox loss per event) and ``c_index``.
    """

    width: int | Mapping[str, int] = 16
    dropout: float | Mapping[str, float] = 0.0
    input_dropout: float | str | Mapping[str, float | str] = "auto"  # type: ignore[assignment]
    activation: str | Mapping[str, str] = "tanh"
    max_epochs: int = 200
    burn_in: int = 10
    risk_widths: Sequence[int] = (32,)
    risk_activation: str = "gelu"
    risk_dropout: float = 0.0
    risk_batch_norm: bool = False
    clinical_start: bool = True
    omics_start: bool = True
    calibrate: bool = True
    ties: str = "efron"

    _parameter_constraints = {
        **NeuralEstimator._parameter_constraints,
        "input_dropout": [*NeuralEstimator._parameter_constraints["input_dropout"], _AUTO],
        "risk_widths": [list, tuple],
        "risk_activation": [ACTIVATION],
        "risk_dropout": [BELOW_ONE],
        "risk_batch_norm": ["boolean"],
        "clinical_start": ["boolean"],
        "omics_start": ["boolean"],
        "calibrate": ["boolean"],
        "ties": [TIES],
    }

    @property
    def _n_clinical(self) -> int:
        return len(self.views_.get(CLINICAL, ()))

    @property
    def _starts_from_omics(self) -> bool:
        return self.clinical_start and self.omics_start and bool(self.omics_views_)

    def _by_view(self, parameter: str, view: str) -> Any:
        value = getattr(self, parameter)
        if isinstance(value, Mapping):
            check_view_names(value, self.views_, parameter)
            value = value.get(view, "auto")
        if parameter == "input_dropout" and value == "auto":
            # Dropout needs features that can stand in for one another.
            return 0.6 * min(1, len(self.views_[view]) / 100)
        return super()._by_view(parameter, view)

    def _auto_lr(self, n_patients: int) -> float:
        # Adam moves every weight alike, so more inputs move a unit further in a step.
        return 0.011 / self.n_features_in_ ** (1 / 3)

    def _build_risk_network(self, n_inputs: int) -> RiskNetwork:
        """Return a risk network for this many inputs, followed by the clinical columns."""
        if not all(isinstance(width, Integral) and width > 0 for width in self.risk_widths):
            raise ValueError(
                f"risk_widths must list positive whole numbers, but is {self.risk_widths!r}."
            )
        network = RiskNetwork(
            n_inputs + self._n_clinical,
            self.risk_widths,
            self.risk_activation,
            self.risk_dropout,
            self.risk_batch_norm,
        )
        if self.clinical_start:
            network.start_at_zero()
        return network

    def _fit(self, data: Views, cox: PartialLikelihood) -> Floats:
        self.omics_views_ = data.omics
        # The weights are scaled to a mean of 1, so that their size cannot pass for more patients.
        outcome = replace(cox.outcome, weight=cox.weight / cox.weight.mean())
        table = Batch.from_views(data, data.features, **outcome_fields(outcome))
        patient = repeated_ids(data)
        if patient is None and self.validation_fraction:
            patient = repeated_patients(data, cox)
        train, valid = self._split(table, cox.event, patient)
        if not cox.event[valid].any():  # they could neither choose an epoch nor calibrate
            train, valid = np.append(train, valid), valid[:0]
        everyone, learning = self._training_patients(table, train)
        untrained = [view for view in data.omics if not everyone.has[view][learning].any()]
        if self._starts_from_omics:
            # Held-out patients could not judge a correction to a fit that had seen their outcomes.
            self._linear = self._fit_linear(data.rows(train), cox.rows(train))
        try:
            self._train(everyone, (learning, valid), untrained, monitor="cox")
        finally:
            self.__dict__.pop("_linear", None)
        correction = self._calibrate(table, train, valid)
        if self._starts_from_omics and len(valid):
            self._set_linear(self.net_.module_, self._fit_linear(data, cox))
        return correction + self._evaluate(table, lambda net, batch: net.linear_risk(batch))

    def _fit_linear(self, data: Views, cox: PartialLikelihood) -> tuple[Floats, Floats]:
        """Return the coefficients and means of ``MultiViewCox``."""
        training = Training(data, effective_likelihood(data, cox), MultiViewCox.max_iter)
        add_ridges(training)
        training.finish()
        return linear_coef(training.terms, len(training.mean)), training.mean

    def _set_linear(self, module: Any, linear: tuple[Floats, Floats]) -> None:
        coef, mean = map(torch.from_numpy, linear)
        for view, layer in zip(self.omics_views_, module.linear, strict=True):
            at = self.views_[view]
            layer.weight.copy_(coef[at])
            layer.bias.fill_(-coef[at] @ mean[at])
        if CLINICAL in self.views_:
            scale = module.clinical_scale.cpu()
            module.clinical_coef.copy_(coef[self.views_[CLINICAL]] * scale)

    def _new_module(self) -> Any:
        module = super()._new_module()
        if self._starts_from_omics:
            for view in self.omics_views_:
                module.add_linear(view, len(self.views_[view]))
        return module

    def _training_patients(self, table: Batch, train: Rows) -> tuple[Batch, Rows]:
        """Return the table and its training rows, to which a model may add patients of weight 0."""
        return table, train

    def _likelihood(self, table: Batch) -> PartialLikelihood:
        return PartialLikelihood(outcome_from(table.extra), self.ties)

    def _initialize_module(self, module: CoxModule, table: Batch, rows: Rows) -> None:
        if self._n_clinical:
            weighted = np.flatnonzero(outcome_from(table.extra).weight)
            known = table if len(weighted) == len(table) else table.take(weighted)
            self._fit_clinical(module, known)
        if self._starts_from_omics:
            self._set_linear(module, self._linear)

    def _fit_clinical(self, module: CoxModule, table: Batch) -> None:
        """Fit the clinical model as ``PenalizedCox`` does: on everyone, with a light ridge."""
        values = np.full((len(table), self._n_clinical), np.nan)
        values[table.has[CLINICAL]] = table.views[CLINICAL].numpy()
        cox, clinical = self._likelihood(table), Views(values, {CLINICAL: np.arange(len(values.T))})
        design = Design(clinical, cox.weight, standardize=True, clinical_scale=True)
        module.clinical_mean.numpy()[:] = design.mean
        module.clinical_scale.numpy()[:] = design.scale
        if self.clinical_start and not self._starts_from_omics:
            module.clinical_coef.numpy()[:] = newton(design.Z, cox, np.ones(len(values.T))).coef

    def _calibrate(self, table: Batch, train: Rows, valid: Rows) -> Floats:
        """Centre and scale the correction, and return it as the baseline hazard needs it."""
        module, cox = self.net_.module_, self._likelihood(table)
        linear, correction = self._evaluate(table, lambda net, batch: net.parts(batch)).T
        correction -= module.shift.fill_(np.average(correction, weights=cox.weight)).item()
        self.calibration_slope_ = 1.0
        if self.calibrate and len(valid):
            slope = posterior_slope(cox.rows(valid), linear[valid], correction[valid])
            self.calibration_slope_ = module.slope.fill_(slope).item()
            correction *= self.calibration_slope_
            correction[train] = as_if_held_out(cox.rows(train), linear[train], correction[train])
        return correction

    def _risk(self, data: Views) -> Floats:
        return self._evaluate(Batch.from_views(data, data.features))


def posterior_slope(cox: PartialLikelihood, offset: Floats, correction: Floats) -> float:
    """Return the posterior mean of the correction's coefficient, from held-out patients.

    The prior is exponential with mean 1. With a few dozen events the maximum-likelihood slope
    is often negative by chance, which would reverse the ranking.
    """
    loss = np.array([cox.at(offset + slope * correction).loss for slope in _SLOPES])
    log_posterior = np.log(_SLOPES) - _SLOPES - loss  # per unit of log(slope), as the grid is
    return float(np.average(_SLOPES, weights=np.exp(log_posterior - log_posterior.max())))


def as_if_held_out(cox: PartialLikelihood, offset: Floats, correction: Floats) -> Floats:
    """Estimate the corrections that training patients would have had, had they been held out.

    Overfitted risks leave too healthy a risk set at late times, which inflates the baseline
    hazard. To first order, leaving a patient out moves their risk along their own gradient. The
    step is the one that gives these patients a slope of 1, as held-out patients have.
    """
    gradient = cox.at(offset + correction).gradient / cox.weight
    gradient -= np.average(gradient, weights=cox.weight)

    def score(step: float) -> float:
        moved = correction + step * gradient
        return float(cox.at(offset + moved).gradient @ moved)

    if score(0) >= 0:
        return correction
    limit = np.abs(correction).max() / np.abs(gradient).mean()
    return correction + gradient * (brentq(score, 0, limit) if score(limit) > 0 else limit)
