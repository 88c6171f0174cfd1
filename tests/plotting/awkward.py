"""A simulated cohort and its results, with names that look like markup or do not fit."""

from functools import cache

import numpy as np
import pytest
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import make_pipeline

from sksurvomics import PenalizedCox, ViewScaler, compare, explain, make_cohort, make_model

NAMES = ["<b>x</b>", "$x_$", "=1+1", "../x", "_x"]
LONG = "Whole-genome bisulfite methylation of promoter CpG islands"


def ridge(alpha=0.1):
    return make_pipeline(ViewScaler(), PenalizedCox(alpha))


@cache
def cohort():
    views = {"<b>x</b>": ("count", 6), "$x_$": ("binary", 6), LONG: ("continuous", 6)}
    made = make_cohort(160, views, omics_effect=1.5, random_state=0)
    for view in views:
        made.views[view].columns = [*NAMES, LONG]
    made.views["clinical"]["$x_$"] = np.resize(NAMES, 160)
    return made


@cache
def xy():
    X, y = cohort().to_xy("os")
    return X.rename(index=dict(zip(X.index, NAMES, strict=False))), y


@cache
def comparison():
    models = {name: ridge(10.0**-i) for i, name in enumerate(["$x_$", "<b>x</b>", "=1+1", LONG])}
    with pytest.warns(FitFailedWarning):  # with no scaler, it meets text
        return compare(
            {**models, "../x": PenalizedCox()}, *xy(), cv=3, endpoint="os", progress=False
        )


@cache
def linear():
    return ridge().fit(*xy())


@cache
def attributions():
    return explain(linear(), xy()[0])


@cache
def dlvpm():
    paths = {"<b>x</b>": ["$x_$", LONG], LONG: {"<b>x</b>": 0}}
    options = {"n_components": 3, "max_epochs": 3, "encoder": "linear", "path_matrix": paths}
    model = make_model("dlvpm", 0)
    model["embed"].set_params(**options)
    return model.fit(*xy())


@cache
def vae():
    model = make_model("vae", 0)
    model["cox"].set_params(max_epochs=6, burn_in=2, validation_fraction=0.25)
    return model.fit(*xy())
