"""A neural Cox model with an encoder per view."""

from dataclasses import dataclass

from sksurvomics.heads.neural_head import NeuralHead
from sksurvomics.nn import Batch, CoxModule

# Only now, so that a missing torch has already named the extra to install.
import torch  # isort: skip


class DeepCoxModule(CoxModule):
    """The risk network reads every view's hidden units, the flags and the clinical columns."""

    def correction(self, batch: Batch) -> torch.Tensor:
        """Return what the network adds to each patient's clinical risk."""
        return self.risk_network(torch.cat([*self.encode(batch), self.clinical(batch)], 1))


@dataclass(eq=False, repr=False, kw_only=True)
class DeepCox(NeuralHead):
    """A neural Cox model with an encoder per view.

    A risk network reads each omics view's encoding (zero where the view is missing), a flag per
    view, and the clinical columns. It learns a correction to the clinical Cox model's risk.
    Patients held out inside ``fit`` choose the epoch and scale the correction, so that survival
    curves are not overconfident. Scale the input with ``ViewScaler`` first.

    The parameters from ``encoder`` to ``input_dropout`` also take a mapping by view. The rest of
    the training parameters are those of :class:`~sksurvomics.nn.NeuralEstimator`.

    Parameters
    ----------
    encoder : {"mlp", "residual", "pca", "linear"} or callable, default="mlp"
        Each view's encoder. A callable takes the number of features and returns a module.
    width, depth : int, default=16 and 1
        Units in an encoder's layers, and its number of layers.
    activation : str, default="tanh"
        Activation of the encoders.
    dropout : float, default=0
        Dropout on the encoders' units.
    input_dropout : float or "auto", default="auto"
        Dropout on features: 0.6 in views of 100 or more, and proportionally less in others.
    risk_widths : sequence of int, default=(32,)
        Units in each hidden layer of the risk network; ``()`` makes it linear.
    risk_activation : str, default="gelu"
        Activation of the risk network.
    risk_dropout : float, default=0
        Dropout after its first hidden layer.
    risk_batch_norm : bool, default=False
        Whether batch normalisation comes ahead of that dropout.
    clinical_start : bool, default=True
        Whether training starts from the clinical model's risk. Otherwise the network, from
        random weights, is the whole risk.
    calibrate : bool, default=True
        Whether to scale the correction by a slope fitted on the held-out patients.
    ties : {"efron", "breslow"}, default="efron"
        Treatment of tied event times.
    lr : float or "auto", default="auto"
        Adam's rate: 0.011 over the cube root of the number of features.
    max_epochs, burn_in, patience : int, default=200, 30 and 10
        The most epochs; the first epochs, which cannot be chosen; and how long to wait for a
        lower validation Cox loss.
    validation_fraction : float, default=0.2
        Share of the patients held out. 0 trains on all rows for all epochs and leaves the slope
        at 1, so curves are as overconfident as the network is overfitted.
    random_state : int, optional
        Fixes the result on CPU.

    Attributes
    ----------
    history_ : DataFrame
        A row per epoch: ``epoch``, and with the prefixes ``train_`` and ``valid_``: ``loss``,
        ``cox`` and ``c_index``.
    best_epoch_ : int
        The epoch, counted from 1, whose weights were kept.
    calibration_slope_ : float
        The positive factor on the correction. Near 0, held-out patients saw no gain from it.
    net_ : skorch.NeuralNet
        The trained net.

    Examples
    --------
    >>> from sksurvomics import ViewScaler, make_cohort
    >>> X, y = make_cohort(100, random_state=0).to_xy("os")
    >>> X = ViewScaler().fit_transform(X)
    >>> model = DeepCox(width={"rna": 32}, max_epochs=5, random_state=0).fit(X, y)
    >>> model.predict_survival_function(X[:3], times=[365, 730]).shape
    (3, 2)
    """

    def _build_module(self) -> CoxModule:
        encoders = self._build_encoders(self.omics_views_)
        risk_network = self._build_risk_network(sum(w + 1 for w in encoders.widths.values()))
        return DeepCoxModule(encoders, self._n_clinical, risk_network, self.ties)
