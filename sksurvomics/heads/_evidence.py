"""The head whose penalties are learned by marginal likelihood, or evidence."""

from collections.abc import Callable

import numpy as np

from sksurvomics.core.views import Views
from sksurvomics.cox import Floats, PartialLikelihood
from sksurvomics.heads._closed_form import ClosedFormHead
from sksurvomics.heads._uncertainty import Uncertainty
from sksurvomics.heads._weights import effective_likelihood
from sksurvomics.heads.terms import RIDGE, Training, add_prior_scores

#: A function that adds terms of one kind to a fit.
Stage = Callable[[Training], None]


class EvidenceHead(ClosedFormHead):
    """Base class of the models that learn each term's prior variance by marginal likelihood.

    A subclass lists, in ``_stages``, the functions that add its terms.
    """

    max_iter: int

    def _stages(self) -> list[Stage]:
        raise NotImplementedError

    def _add_prior_scores(self, training: Training) -> None:
        if self.prior is not None:
            add_prior_scores(training, self.prior.scores_for(training.data))

    def _train(self, data: Views, cox: PartialLikelihood) -> Training:
        training = Training(data, effective_likelihood(data, cox), self.max_iter)
        for stage in self._stages():
            stage(training)
        training.finish()
        return training

    def _fit(self, data: Views, cox: PartialLikelihood) -> Floats:
        if self.prior is not None:
            self.prior.check_patients(data.X)
        training = self._train(data, cox)
        self.prior_trust_ = training.prior_trust
        self.terms_, self.mean_, self.n_iter_ = training.terms, training.mean, training.n_iter
        self.penalties_ = dict.fromkeys(data.features, np.inf)
        self.theta_ = dict.fromkeys(data.features, 0.0)
        self.effective_dof_ = dict.fromkeys(data.features, 0.0)
        for term, block in training.blocks.items():
            if term.kind == RIDGE:
                view = term.views[0]
                self.penalties_[view] = float(1 / block.variance / training.cox.weight.sum())
                self.theta_[view], self.effective_dof_[view] = float(block.theta), block.dof
        risk = training.finish()
        self.uncertainty_ = Uncertainty(
            training.unfitted, training.cox, risk, training.other_variance, training.strong_variance
        )
        return risk
