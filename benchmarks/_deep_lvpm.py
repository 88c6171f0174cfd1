"""Fits of the representations, ours and deep-lvpm 0.2.0's, at the settings of its tutorial."""

import numpy as np
import torch
from sklearn.model_selection import train_test_split
from skorch.callbacks import Callback
from torch import nn

import sksurvomics
from sksurvomics import PenalizedCox, ViewScaler

K, WIDTH, DROPOUT, BATCH, RATE = 100, 256, 0.3, 1024, 1e-4
TUTORIAL = dict(
    encoder="residual",
    width=WIDTH,
    depth=1,
    dropout=DROPOUT,
    input_dropout=0,
    batch_size=BATCH,
    lr=RATE,
    cooldown=0,
    validation_fraction=0,
)
TUTORIAL_LOSS = {
    "CLIP": dict(order=False, temperature=0.07),
    "VICReg": dict(order=False, invariance_weight=25, variance_weight=25, covariance_weight=1),
    "LeJEPA": dict(order=False, sigreg_weight=0.05, n_slices=64),
}


class StockEncoder(nn.Module):
    """The residual encoder from torch's own layers, for the peer."""

    def __init__(self, p):
        super().__init__()

        def narrow():
            return nn.LayerNorm(p), nn.Linear(p, WIDTH), nn.GELU(), nn.Dropout(DROPOUT)

        self.norm = nn.LayerNorm(p)
        self.block = nn.Sequential(*narrow(), nn.Linear(WIDTH, p), nn.Dropout(DROPOUT))
        self.output = nn.Sequential(*narrow())

    def forward(self, x):
        x = self.norm(x)
        return self.output(x + self.block(x))


def blocks(X):
    views = X.columns.str.partition("__").get_level_values(0)
    return [np.ascontiguousarray(X.loc[:, views == view], np.float32) for view in views.unique()]


class StartFrom(Callback):
    """Give our DLVPM the peer's starting weights, whose luck would hide a small difference."""

    def __init__(self, peer):
        self.peer = peer

    def on_train_begin(self, net, **kwargs):
        ours = zip(net.module_.encoders.layers, net.module_.projections, strict=True)
        for view, (encoder, projection) in zip(self.peer.model_list, ours, strict=True):
            stock = next(part for part in view.modules() if isinstance(part, StockEncoder))
            for mine, theirs in zip(encoder.parameters(), stock.parameters(), strict=True):
                mine.data.copy_(theirs)
            projection.weight.data.copy_(view.last_layer().project.T)


def make_peer(method, X, k, device, seed):
    from deep_lvpm import model, multi_model

    torch.manual_seed(seed)
    data = blocks(X)
    encoders, penalties = [StockEncoder(x.shape[1]) for x in data], [None] * len(data)
    if method != "DLVPM":
        options = {"num_slices": 64} if method == "LeJEPA" else {}
        return getattr(multi_model, method)(encoders, penalties, k, device=device, **options)
    return model.StructuralModel(
        1 - np.eye(len(data), dtype=np.float32),
        encoders,
        penalties,
        len(X),
        k,
        orthogonalization="zca",
        epsilon=1e-3,
        order=True,
        missing_strategy="project",
        device=device,
    ).build([np.nan_to_num(x[:2]) for x in data])


def fit_peer(method, X, epochs, k=K, device="cpu", seed=0):
    """Train, and return a function from patients to views × patients × components."""
    peer = make_peer(method, X, k, device, seed)
    peer.compile([torch.optim.Adam(view.parameters(), RATE) for view in peer.model_list])
    peer.fit(blocks(X), batch_size=BATCH, epochs=epochs, verbose=False)
    return lambda new: np.moveaxis(peer.predict(blocks(new), batch_size=BATCH), 2, 0)


def fit_ours(method, X, epochs, k=K, device="cpu", seed=0, **options):
    settings = TUTORIAL | TUTORIAL_LOSS.get(method, {}) | options
    ours = getattr(sksurvomics, method)(
        k, **settings, max_epochs=epochs, device=device, random_state=seed
    ).fit(X)
    return lambda new: np.stack(list(ours.transform_views(new).values()))


def scaled_split(X, y, **options):
    X = X.loc[:, ~X.columns.str.startswith("clinical__")]
    X, X_test, y, y_test = train_test_split(X, y, stratify=y["event"], **options)
    scaler = ViewScaler().fit(X)
    return scaler.transform(X), scaler.transform(X_test), y, y_test


def mean_correlation(z):
    between_views = np.mean([np.corrcoef(factor) for factor in np.moveaxis(z, 2, 0)], axis=0)
    return between_views[np.triu_indices(len(z), 1)].mean()


def whitened(z, z_test):
    """Decorrelate each view's factors by ZCA on the training patients, in the same way for all."""
    values, vectors = np.linalg.eigh([np.corrcoef(view.T) for view in z])
    root = vectors / np.sqrt(values.clip(1e-8))[:, None] @ vectors.mT
    return z_test / z.std(axis=1, keepdims=True) @ root


def quality(embed, X, X_test, y, y_test):
    """Score the factors on held-out patients, as returned and after the same whitening for all."""
    z, z_test = (embed(part).astype(np.float64) for part in (X, X_test))
    white, white_test = whitened(z, z), whitened(z, z_test)

    def concordance(train, test):
        return PenalizedCox(alpha=0.1).fit(train.mean(axis=0), y).score(test.mean(axis=0), y_test)

    return {
        "Correlation": mean_correlation(z_test),
        "Correlation, whitened": mean_correlation(white_test),
        "C": concordance(z, z_test),
        "C, whitened": concordance(white, white_test),
    }
