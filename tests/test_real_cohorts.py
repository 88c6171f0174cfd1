"""The main job and the default model, on real cohorts."""

import pytest
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline

from sksurvomics import DLVPM, PenalizedCox, SelectViews, ViewScaler, make_model, read_cohort

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")


def five_fold_c(model, folder):
    X, y = read_cohort(folder).to_xy("os")
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y["event"]))
    return cross_val_score(model, X, y, cv=folds, error_score="raise").mean()


@pytest.mark.parametrize(
    ("name", "drop", "least"), [("tcga_gbmlgg", None, 0.79), ("tcga_lihc", "clinical", 0.62)]
)
def test_main_job(real_data, name, drop, least):
    model = make_pipeline(
        SelectViews(drop=drop), ViewScaler(), DLVPM(random_state=0), PenalizedCox()
    )
    assert five_fold_c(model, real_data / "cohorts" / name) >= least


def test_auto_gains_where_omics_is_informative(real_data):
    auto, clinical = (
        five_fold_c(make_model(m), real_data / "cohorts/tcga_lihc") for m in ("auto", "clinical")
    )
    assert auto > clinical + 0.04


@pytest.mark.filterwarnings("ignore")
def test_a_small_cohort_is_not_refused_by_its_own_folds(real_data):
    X, y = read_cohort(real_data / "families/lung/michigan_beer").to_xy("os")
    for train, test in StratifiedShuffleSplit(20, test_size=0.2, random_state=0).split(
        y, y["event"]
    ):
        assert len(ViewScaler().fit(X.iloc[train]).transform(X.iloc[test])) == len(test)
