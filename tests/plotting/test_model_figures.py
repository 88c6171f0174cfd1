import os
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.colors import to_hex
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sksurv.linear_model import CoxPHSurvivalAnalysis

from sksurvomics import explain, make_cohort, make_model, plotting
from sksurvomics.plotting._style import BLUE, GREY, RED
from tests.plotting import awkward
from tests.plotting.awkward import LONG
from tests.plotting.layout import check_layout


def test_convergence_has_a_panel_for_every_term():
    head = awkward.vae()[-1]
    display = plotting.plot_convergence(awkward.vae())
    assert set(display.axes_) == {c[6:] for c in head.history_ if c.startswith("train_")}
    assert {"loss", "cox", "kl", "c_index", "reconstruction_$x_$"} <= set(display.axes_)
    for term, artists in display.artists_.items():
        for split in "train", "valid":
            expected = head.history_[["epoch", f"{split}_{term}"]].to_numpy()
            np.testing.assert_array_equal(artists[split][0].get_xydata(), expected)
        assert artists["best_epoch"][0].get_xdata()[0] == head.best_epoch_
        assert artists["burn_in"][0].get_width() == 2


def test_without_validation_no_epoch_is_called_best():
    model = clone(awkward.dlvpm()).set_params(embed__validation_fraction=0).fit(*awkward.xy())
    artists = plotting.plot_convergence(model).artists_["loss"]
    assert len(artists["train"]) == 1 and artists["valid"] == artists["best_epoch"] == []


def test_latent_map_pairs_each_patient_with_their_risk():
    X, model = awkward.xy()[0].copy(), awkward.dlvpm()
    X.loc[X.index[:4], ~X.columns.str.startswith("clinical")] = np.nan
    kept = X[X.filter(regex="^(?!clinical)").notna().any(axis=1)]
    display = plotting.plot_latent_space(model, X, reducer=PCA(2))
    expected = PCA(2).fit_transform(
        model[:-1].transform(kept).filter(like="latent__").astype(float)
    )
    np.testing.assert_allclose(display.artists_["points"].get_offsets(), expected, atol=1e-5)
    np.testing.assert_allclose(
        display.artists_["points"].get_array(), model.predict(kept), atol=1e-5
    )
    assert f"{len(X) - len(kept)} with no omics view" in "".join(check_layout(display.figure_))


@pytest.mark.parametrize("by", ["Stage", "clinical__stage"])
def test_latent_map_finds_a_clinical_column_as_a_cohort_does(by):
    X = awkward.xy()[0]
    drawn = plotting.plot_latent_space(awkward.dlvpm(), X, by, reducer=PCA(2)).data_
    assert drawn.value.tolist() == X.clinical__stage[drawn.index].tolist()


def test_umap_keeps_clusters_apart():
    code = """
import numpy as np, sksurvomics
from sklearn.decomposition import PCA
X = np.random.default_rng(0).normal(size=(24, 6)) + np.repeat([0, 30], 12)[:, None]
display = sksurvomics.plotting.plot_latent_space(PCA(4).fit(X), X, np.repeat(["a", "b"], 12))
points = display.data_[["x", "y"]].to_numpy()
nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1]
print(display.ax_.get_xlabel(), *nearest // 12)
"""
    # For so few points, running UMAP as plain Python is far quicker than compiling it.
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    run = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert run.stdout.strip() == "UMAP 1" + " 0" * 12 + " 1" * 12, run.stderr
    assert "FutureWarning" not in run.stderr


def test_path_diagram_shows_only_the_paths_and_their_correlations():
    model, X = awkward.dlvpm(), awkward.xy()[0][:60]
    display = plotting.plot_path_diagram(model, X, factor=1)
    scaled = model[:-2].transform(X)
    z = model["embed"].transform_views(scaled)
    assert set(display.artists_["paths"]) == {("<b>x</b>", "$x_$"), ("<b>x</b>", LONG)}
    for (a, b), text in display.artists_["correlations"].items():
        both = z[a].any(axis=1) & z[b].any(axis=1)
        expected = np.corrcoef(z[a][both].iloc[:, 1], z[b][both].iloc[:, 1])[0, 1]
        assert float(text.get_text().replace("−", "-")) == pytest.approx(expected, abs=0.0051)


@pytest.mark.parametrize("n_views", [2, 4, 5, 6, 8])
def test_path_labels_do_not_collide(n_views):
    views = {f"methylation {i}": ("continuous", 3) for i in range(n_views)}
    X = make_cohort(40, views, random_state=0).to_x(list(views))
    model = clone(awkward.dlvpm()[:-1]).set_params(embed__path_matrix=None, embed__max_epochs=1)
    display = plotting.plot_path_diagram(model.fit(X))
    check_layout(display.figure_)
    assert len(display.data_) == n_views * (n_views - 1) / 2


def test_bars_and_points_show_a_planted_effect():
    X, y = make_cohort(1600, {"g": ("noise", 3)}, missing=0, random_state=0).to_xy("os")
    X["g__harms"], X["g__helps"] = (
        X.iloc[:, 0] - np.log1p(y["time"]),
        X.iloc[:, 1] + np.log1p(y["time"]),
    )
    X.loc[X.index[:20], X.columns.str.startswith("g__")] = np.nan
    attributions = explain(awkward.ridge().fit(X, y), X)
    display = plotting.plot_top_features(attributions, 3)
    bars = {
        label.get_text(): bar
        for view, ax in display.axes_.items()
        for label, bar in zip(ax.get_yticklabels(), display.artists_[view], strict=True)
    }
    colors = [to_hex(bars[name].get_facecolor()).upper() for name in ("harms", "helps", "stage")]
    assert colors == [RED, BLUE, GREY]
    effects = attributions.values["g__harms"][20:]
    assert bars["harms"].get_width() == pytest.approx(effects.abs().mean())

    summary = plotting.plot_shap_summary(attributions, 2, views="g")
    cloud, row = summary.artists_["g"], list(summary.data_.feature).index("harms")
    mine = np.abs(cloud.get_offsets()[:, 1] - row) < 0.5
    x, redness = cloud.get_offsets()[mine, 0], cloud.get_facecolors()[mine, 0]
    assert (x.min(), x.max()) == pytest.approx((effects.min(), effects.max()))
    assert len(x) == 1500 and np.corrcoef(x, redness)[0, 1] > 0.7


def test_survival_curves_are_the_predictions_and_end_with_follow_up(cohort):
    X, y = cohort.to_xy("os", strata="sex")
    search = GridSearchCV(make_model("clinical"), {"cox__alpha": [0.1]}, cv=2).fit(X, y)
    display = plotting.plot_survival_curves(search, X[:12])
    check_layout(display.figure_)
    for i, (patient, curve) in enumerate(display.data_.iterrows()):
        curve = curve.dropna()
        last = y["time"][X.strata__sex == X.strata__sex[patient]].max()
        assert last <= curve.index[-1] <= last + 100  # a model keeps it only to two digits
        expected = search.best_estimator_.predict_survival_function(X[i : i + 1], times=curve.index)
        np.testing.assert_allclose(curve, expected[0])
        drawn = display.artists_["curves"].get_paths()[i].vertices
        np.testing.assert_allclose(drawn[::2][: len(curve)], np.c_[curve.index, expected[0]])


def test_survival_curves_of_another_librarys_model():
    X, y = awkward.xy()[0][["clinical__age"]].fillna(60).to_numpy(), awkward.xy()[1]
    model = CoxPHSurvivalAnalysis().fit(X, y)
    curves = plotting.plot_survival_curves(model, X[:2]).data_
    np.testing.assert_allclose(
        curves[model.unique_times_], model.predict_survival_function(X[:2], True)
    )


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda X: plotting.plot_convergence(awkward.linear()), "no training history"),
        (lambda X: plotting.plot_convergence(awkward.comparison()), "no neural model"),
        (lambda X: plotting.plot_latent_space(awkward.linear(), X), "no latent space"),
        (lambda X: plotting.plot_latent_space(awkward.dlvpm()[:-1], X), "no risk"),
        (lambda X: plotting.plot_latent_space(awkward.dlvpm(), X[:3]), "at least 5"),
        (lambda X: plotting.plot_path_diagram(awkward.linear()), "no paths"),
        (lambda X: plotting.plot_path_diagram(make_model("dlvpm")), "not fitted"),
        (lambda X: plotting.plot_path_diagram(awkward.dlvpm(), factor=3), "from 0 to 2"),
        (lambda X: plotting.plot_survival_curves(awkward.linear(), X.iloc[0]), r"X.loc\[\["),
        (lambda X: plotting.plot_top_features(awkward.attributions(), views="x"), "unknown view"),
        (lambda X: plotting.plot_shap_summary(awkward.attributions(), 5000), "at most 100"),
        (lambda X: plotting.plot_view_importance(X), "result of view_importance"),
    ],
)
def test_mistakes_name_their_cause(draw, message):
    with pytest.raises(ValueError, match=message):
        draw(awkward.xy()[0])
