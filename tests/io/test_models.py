import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import skops.io
from sklearn.exceptions import NotFittedError
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis

import sksurvomics as sk
from sksurvomics import load_model, save_model
from sksurvomics.io.saved._trusted import TRUSTED
from tests.fixtures.make_fixtures import small_model

pytestmark = pytest.mark.filterwarnings("error:To open this file")
N_PATIENTS = 67  # no weight or feature has this size


@pytest.fixture(scope="module")
def data():
    views = {"rna": ("count", 9), "protein": ("continuous", 5)}
    X, y = sk.make_cohort(N_PATIENTS, views, missing=0.1, random_state=0).to_xy("os", strata="sex")
    return X, y


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.skops"


@pytest.fixture
def saved(data, path):
    save_model(sk.make_model("clinical").fit(*data), path)
    return path


def assert_holds_no_patient(path, X):
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith(".npy"):
                array = np.load(archive.open(name), allow_pickle=False)
                assert len(X) not in array.shape
                assert "SIM-" not in str(array.tolist() if array.dtype.kind == "U" else "")
            else:
                assert "SIM-" not in json.dumps(json.loads(archive.read(name)))


@pytest.mark.parametrize("name", sk.PRESETS)
def test_preset(data, path, name):
    X, y = data
    model = small_model(name).fit(X, y)
    save_model(model, path)
    assert_holds_no_patient(path, X)
    loaded = load_model(path)
    np.testing.assert_array_equal(loaded.predict(X.iloc[:, ::-1]), model.predict(X))
    curves = [m.predict_survival_function(X, times=[100, 500]) for m in (loaded, model)]
    np.testing.assert_array_equal(*curves)
    assert loaded.feature_names_in_.dtype == model.feature_names_in_.dtype == object


def test_every_public_estimator_is_trusted():
    public = [getattr(sk, name) for name in sk.__all__ if name[0].isupper()]
    estimators = {f"{c.__module__}.{c.__name__}" for c in public if hasattr(c, "fit")}
    assert len(estimators) > 10
    assert estimators <= set(TRUSTED)


def test_a_pipeline_of_the_other_estimators(data, path):
    X, y = data
    stack = sk.SurvivalStack([("a", sk.PenalizedCox()), ("b", sk.PenalizedCox(alpha=5))])
    model = make_pipeline(sk.ViewScaler("rank"), sk.CoxScreen(4), sk.PresenceFlags(), stack)
    save_model(model.set_params(memory=str(path.parent / "cache")).fit(X, y), path)
    assert load_model(path).memory is None
    np.testing.assert_array_equal(load_model(path).predict(X), model.predict(X))


def test_a_search_is_saved_without_its_folds(data, path):
    X, y = data
    folds = [(np.arange(len(X)), test) for _, test in KFold(2).split(X)]
    search = GridSearchCV(
        sk.make_model("clinical"), {"cox__alpha": [0.1, 1]}, scoring=sk.concordance_scorer, cv=folds
    ).fit(X, y)
    save_model(search, path)
    assert_holds_no_patient(path, X)
    loaded = load_model(path)
    assert (loaded.best_params_, loaded.score(X, y)) == (search.best_params_, search.score(X, y))
    assert search.cv is folds


def test_scikit_survival_heads(data, path):
    X, y = data
    steps = [sk.SelectViews(["rna", "protein"]), sk.ViewScaler(), SimpleImputer()]
    X = X.filter(regex="^(?!strata)")
    model = make_pipeline(*steps, CoxPHSurvivalAnalysis(alpha=1)).fit(X, y)
    save_model(model, path)
    np.testing.assert_array_equal(load_model(path).predict(X), model.predict(X))

    model = make_pipeline(*steps, RandomSurvivalForest(2)).fit(X, y)
    with pytest.warns(UserWarning, match="trusted=.*Tree"):
        save_model(model, path)
    loaded = load_model(path, trusted=["sklearn.tree._tree.Tree"])
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def my_encoder(n_features):
    import torch

    return torch.nn.Linear(n_features, 3)


def test_a_users_encoder_must_be_trusted(data, path):
    from skorch.callbacks import EarlyStopping

    X, y = data
    model = small_model("dlvpm").set_params(
        embed__encoder=my_encoder, embed__callbacks=[EarlyStopping("train_loss")]
    )
    with pytest.warns(UserWarning, match="trusted=.*my_encoder"):
        save_model(model.fit(X, y), path)
    with pytest.raises(ValueError, match="my_encoder', which is not trusted"):
        load_model(path)
    np.testing.assert_array_equal(load_model(path, [my_encoder]).predict(X), model.predict(X))

    before = path.read_bytes()
    with pytest.raises(ValueError, match="not be a lambda"):
        save_model(model.set_params(embed__encoder=lambda n: my_encoder(n)).fit(X, y), path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_a_model_that_asks_for_a_gpu_loads_on_the_cpu(data, path):
    import torch

    X, y = data
    model = small_model("deep-cox").fit(X, y)
    expected = model.predict(X)
    model[-1].device = model[-1]._built_with["device"] = torch.device("cuda:7")
    save_model(model, path)
    np.testing.assert_array_equal(load_model(path).predict(X), expected)


def test_what_is_not_saved(data, path):
    X, y = data
    with pytest.raises(NotFittedError):
        save_model(sk.make_model("clinical"), path)
    with pytest.raises(ValueError, match="KNNImputer keeps its training patients"):
        save_model(KNNImputer().fit(X.filter(like="rna")), path)
    model = sk.make_model("clinical").fit(X, y)
    model[-1].hidden_ = pickle.dumps(y)
    with pytest.raises(ValueError, match="raw bytes"):
        save_model(model, path)
    assert not path.exists()


def test_a_fresh_process_has_curves_and_no_torch(saved):
    code = (
        "import sys, sksurvomics; model = sksurvomics.load_model(sys.argv[1]);"
        "assert model.predict_survival_function and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, saved], check=True)


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(content) if name == member else content)


class Tripwire:
    def __init__(self, marker):
        self.marker = str(marker)

    def __setstate__(self, state):
        Path(state["marker"]).touch()


def test_truncated_and_foreign_files_run_no_code(saved):
    marker, content = saved.with_name("ran"), saved.read_bytes()
    foreign = skops.io.dumps(Tripwire(marker))
    for bad in b"", content[: len(content) // 2], pickle.dumps(Tripwire(marker)), foreign:
        saved.write_bytes(bad)
        with pytest.raises(ValueError, match="not a model written by save_model"):
            load_model(saved)
    with zipfile.ZipFile(saved, "a") as archive:
        archive.writestr("sksurvomics.json", '{"format": 1}')
    with pytest.raises(ValueError, match="Tripwire', which is not trusted"):
        load_model(saved)
    assert not marker.exists()
    load_model(saved, trusted=[Tripwire])
    assert marker.exists()


def test_newer_and_damaged_files(saved):
    rewrite(saved, "schema.json", lambda content: content[:500])
    with pytest.raises(ValueError, match="damaged"):
        load_model(saved)
    rewrite(saved, "sksurvomics.json", lambda _: '{"format": 99, "sksurvomics": "9.0"}')
    with pytest.raises(ValueError, match=r"newer release.*9\.0.*Upgrade"):
        load_model(saved)
