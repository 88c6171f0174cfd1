import pytest

from sksurvomics import DeepCox, VAECox, ViewScaler, make_cohort


@pytest.fixture(scope="session")
def scaled():
    """A small simulated cohort, scaled, with missing views and a view of one feature."""
    views = {"rna": ("continuous", 20), "protein": ("continuous", 6), "fish": ("binary", 1)}
    X, y = make_cohort(160, views, omics_effect=1.5, random_state=0).to_xy("os")
    return ViewScaler().fit_transform(X), y


@pytest.fixture(params=[DeepCox, VAECox], ids=lambda cls: cls.__name__)
def head(request):
    """Build either head, with settings that learn something in a few epochs."""
    quick = {"max_epochs": 6, "burn_in": 0, "lr": 0.01, "width": 8, "random_state": 0}
    return lambda **changes: request.param(**quick | changes)
