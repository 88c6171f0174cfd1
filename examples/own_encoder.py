"""Give one view an encoder of your own: a convolution along the genome, for copy number."""

import argparse

from sklearn.pipeline import make_pipeline
from torch import nn

import sksurvomics as sk


def along_genome(n_features):
    """Map patients × bins to patients × 16."""
    return nn.Sequential(
        nn.Unflatten(1, (1, n_features)),
        nn.Conv1d(1, 4, kernel_size=5, padding=2),
        nn.GELU(),
        nn.Flatten(),
        nn.Linear(4 * n_features, 16),
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true")
quick = parser.parse_args().quick

views = {"rna": ("count", 200), "cnv": ("continuous", 80)}
X, y = sk.make_cohort(400, views, random_state=0).to_xy("os")  # simulated

embed = sk.DLVPM(8, encoder={"cnv": along_genome}, max_epochs=2 if quick else 50, random_state=0)
model = make_pipeline(sk.ViewScaler(), embed, sk.MultiViewCox()).fit(X[:300], y[:300])
print(f"Held-out C on the simulated cohort: {model.score(X[300:], y[300:]):.3f}")
