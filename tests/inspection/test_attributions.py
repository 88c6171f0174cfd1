import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from sksurvomics import PenalizedCox, explain, make_model
from tests.data import regression


@pytest.fixture(scope="module")
def result(xy):
    return explain(make_model("linear-cox").fit(*xy), xy[0])


def test_top_averages_over_the_patients_who_have_the_view(xy, result):
    data = xy[0].filter(like="protein").dropna()
    values = result.values.loc[data.index, data.columns]
    expected = values.abs().mean().nlargest(3)
    top = result.top(3, "protein")
    assert top.column.tolist() == expected.index.tolist() and top["rank"].tolist() == [1, 2, 3]
    np.testing.assert_allclose(top.mean_abs, expected)
    np.testing.assert_allclose(top.mean_signed, values.mean()[top.column], atol=1e-12)
    np.testing.assert_allclose(
        top.direction, [spearmanr(data[c], values[c])[0] for c in top.column]
    )
    assert result.top(2).view.tolist() == [view for view in result.views for _ in range(2)]
    assert np.isnan(result.top(None).set_index("column").direction["clinical__stage"])
    with pytest.raises(ValueError, match="unknown view"):
        result.top(view="dna")


def test_views_and_shap_explanations_add_up(result):
    np.testing.assert_allclose(result.by_view().sum(axis=1) + result.base_value, result.prediction)
    for view, rows in (None, slice(None)), ("rna", result.present.rna):
        shap = result.to_shap(view)
        np.testing.assert_allclose(
            shap.values.sum(axis=1) + shap.base_values, result.prediction[rows]
        )
    assert shap.feature_names[0] == "RNA1" and not np.isnan(shap.data).any()


def test_shap_draws_an_explanation_with_labels(result):
    import matplotlib.pyplot as plt
    import shap

    ax = shap.plots.waterfall(result.to_shap("clinical")[0], show=False)
    assert f"{result.data.clinical__sex.iloc[0]} " in " ".join(
        t.get_text() for t in ax.figure.axes[0].get_yticklabels()
    )
    plt.close("all")


def test_written_names_stay_text(small, tmp_path):
    names = ["=1+1", "<b>x</b>", "a\tb", "../x"]
    X = small[0].iloc[:, :4].set_axis([f"@v__{name}" for name in names], axis=1)
    explain(PenalizedCox().fit(X, small[1]), X).to_tsv(tmp_path / "top.tsv")
    table = pd.read_csv(tmp_path / "top.tsv", sep="\t")
    assert set(table.feature) == {"'=1+1", *names[1:]} and set(table.view) == {"'@v"}


def test_values_are_summed_by_gene_set_across_views():
    X, y = regression(p=4)
    X.columns = ["rna__TP53", "cnv__7157", "rna__EGFR", "clinical__MYC"]
    result = explain(PenalizedCox().fit(X, y), X)
    sums = result.by_set({"growth": ["EGFR", "MYC"], "p53": ["TP53"], "absent": ["KRAS"]})
    assert list(sums) == ["p53", "growth"]
    np.testing.assert_allclose(sums.p53, result.values.iloc[:, :2].sum(axis=1))
    np.testing.assert_allclose(sums.growth, result.values["rna__EGFR"])
