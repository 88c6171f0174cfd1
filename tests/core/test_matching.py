import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sksurvomics import PenalizedCox, ViewScaler, align_features
from sksurvomics.core.views import parse_views, strata_codes
from tests.data import regression

X, Y = regression(60, 3)
NUMBERED = X.set_axis([7157, 672, 1956], axis=1)


@pytest.mark.parametrize("fitted", [int, str])
@pytest.mark.parametrize("given", [int, str])
def test_entrez_ids_are_matched_whether_read_as_numbers_or_text(fitted, given):
    model = PenalizedCox().fit(NUMBERED.rename(columns=fitted), Y)
    new = NUMBERED.rename(columns=given).iloc[:, ::-1]
    np.testing.assert_allclose(model.predict(new), PenalizedCox().fit(X, Y).predict(X))


@pytest.mark.parametrize("table", [X, NUMBERED])
def test_columns_are_found_inside_searches_and_pipelines(table):
    pipeline = make_pipeline("passthrough", make_pipeline(ViewScaler()), PenalizedCox())
    search = GridSearchCV(pipeline, {}, cv=2).fit(table, Y)
    pd.testing.assert_frame_equal(align_features(search, table.iloc[:, ::-1]), table)


def test_a_model_without_column_names_cannot_be_aligned_to():
    with pytest.raises(ValueError, match="Fit it on a DataFrame"):
        align_features(PenalizedCox().fit(X.to_numpy(), Y), X)


def test_presence_is_read_from_any_kind_of_value():
    table = pd.DataFrame({"a__x": [None, "high", None], "a__z": pd.array([1, None, None])})
    assert parse_views(table).present("a").tolist() == [True, True, False]


def test_strata_may_be_a_table_of_one_column():
    sites = pd.DataFrame({"site": list("bab"), "sex": list("ffm")})
    assert strata_codes(sites[["site"]], 3).tolist() == [1, 0, 1]
    with pytest.raises(ValueError, match="one label for each"):
        strata_codes(sites, 3)


def test_genes_are_matched_under_other_names_and_views():
    named = X.set_axis(["rna__ENSG00000141510.16", "rna__MLL2", "clinical__Tumor size"], axis=1)
    model = PenalizedCox().fit(named, Y)
    new = X.set_axis(["mrna__TP53|7157", "mrna__KMT2D", "clinical__tumor_size"], axis=1).iloc[
        :, ::-1
    ]
    np.testing.assert_array_equal(model.predict(new), model.predict(named))
    pd.testing.assert_frame_equal(align_features(model, new.assign(mrna__EGFR=1.0)), named)
    with pytest.raises(ValueError, match="Missing: 'rna__ENSG"):
        model.predict(new.rename(columns=lambda name: name.replace("mrna", "cnv")))
