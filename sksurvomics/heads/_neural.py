"""What neural heads share: the clinical start, the inner split and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics._base import Interval, StrOptions
from sksurvomics._views import CLINICAL, Views
from sksurvomics.cox import RiskSets
from sksurvomics.cox._ridge import newton
from sksurvomics.heads._base import SurvivalHead
from sksurvomics.heads._linear import Design, Floats
from sksurvomics.nn import ACTIVATIONS, Batch, NeuralEstimator
from sksurvomics.nn._cox_module import RiskNetwork

ACTIVATION = [StrOptions(set(ACTIVATIONS))]
_SLOPES = np.geomspace(1e-4, 4, 100)


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralHead(NeuralEstimator, SurvivalHead):
    """Base class of the survival models that train a network."""

    risk_widths: Sequence[int] = (32,)
    risk_activation: str = "tanh"
    risk_dropout: float = 0.0
    risk_batch_norm: bool = False
    clinical_start: bool = True
    calibrate: bool = True
    ties: str = "efron"

    _parameter_constraints = {
        **NeuralEstimator._parameter_constraints,
        "risk_widths": [list, tuple],
        "risk_activation": ACTIVATION,
        "risk_dropout": [Interval(Real, 0, 1, closed="left")],
        "risk_batch_norm": ["boolean"],
        "clinical_start": ["boolean"],
        "calibrate": ["boolean"],
        "ties": [StrOptions({"efron", "breslow"})],
    }

    @property
    def _n_clinical(self) -> int:
        return len(self.views_.get(CLINICAL, ()))

    def _build_risk_network(self, n_inputs: int) -> RiskNetwork:
        if not all(isinstance(width, Integral) and width > 0 for width in self.risk_widths):
            raise ValueError(
                f"risk_widths must list positive whole numbers, but is {self.risk_widths!r}."
            )
        return RiskNetwork(
            n_inputs + self._n_clinical,
            self.risk_widths,
            self.risk_activation,
            self.risk_dropout,
            self.risk_batch_norm,
        )

    def _fit(self, data: Views, sets: RiskSets) -> Floats:
        if not data.features:
            raise ValueError("X holds only strata. Add clinical or omics columns.")
        self.omics_views_ = data.omics
        sets = RiskSets(
            sets.event, sets.time, sets.weight / sets.weight.mean(), sets.strata, sets.ties
        )
        outcomes = {name: getattr(sets, name) for name in ("time", "event", "strata", "weight")}
        table = Batch.from_views(data, data.features, **outcomes)
        train, valid = self._split(table, stratify=sets.event)
        if not sets.event[valid].any():
            train, valid = np.append(train, valid), valid[:0]
        self._train(table, (train, valid), monitor="cox")
        return self._calibrate(table, sets, valid)

    def _initialize_module(self, module: Any, table: Batch, rows: NDArray[np.intp]) -> None:
        for v, view in enumerate(self.omics_views_):
            module.used[v] = table.present[view][rows].any()
        if self._n_clinical:
            self._start_clinical(module, table)
        if self.clinical_start:
            module.risk_network[-2].weight.data.zero_()

    def _start_clinical(self, module: Any, table: Batch) -> None:
        values = table.spread(CLINICAL, table.views[CLINICAL]).double().numpy()
        values[~table.present[CLINICAL].numpy()] = np.nan
        sets = RiskSets(
            *(table[k].numpy() for k in ("event", "time", "weight", "strata")), self.ties
        )
        columns = Views(values, {CLINICAL: np.arange(self._n_clinical)})
        design = Design(columns, sets.weight, standardize=True, clinical_scale=True)
        module.clinical_mean.numpy()[:] = design.mean
        module.clinical_scale.numpy()[:] = design.scale
        if self.clinical_start:
            module.clinical_coef.numpy()[:] = newton(design.Z, sets, np.ones(self._n_clinical)).coef

    def _calibrate(self, table: Batch, sets: RiskSets, valid: NDArray[np.intp]) -> Floats:
        module = self.net_.module_
        correction = self._evaluate(table, lambda net, batch: net.correction(batch))
        clinical = self._evaluate(table, lambda net, batch: net.clinical(batch) @ net.clinical_coef)
        self.calibration_slope_ = 1.0
        if self.calibrate:
            module.shift.fill_(np.average(correction, weights=sets.weight))
            if len(valid):
                held_out = sets.rows(valid)
                loss = [held_out.at(clinical[valid] + s * correction[valid]).loss for s in _SLOPES]
                log_posterior = 2 * np.log(_SLOPES) - 2 * _SLOPES - loss
                posterior = np.exp(log_posterior - log_posterior.max())
                self.calibration_slope_ = float(np.average(_SLOPES, weights=posterior))
        module.slope.fill_(self.calibration_slope_)
        return clinical + module.slope.item() * (correction - module.shift.item())

    def _risk(self, data: Views) -> Floats:
        return self._evaluate(Batch.from_views(data, data.features))
