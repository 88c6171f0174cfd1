import numpy as np
import pandas as pd
import pytest

from sksurvomics import (
    Cohort,
    PenalizedCox,
    align_features,
    concordance_index,
    make_cohort,
    make_model,
)
from sksurvomics.core.cohort import DroppedPatientsWarning
from sksurvomics.core.views import parse_views
from tests.data import EVENT, TIME, X1, X2

IDS = [f"s{i}" for i in range(10)]
A, B = pd.DataFrame({"x": X1}, IDS), pd.DataFrame({"z": X2}, IDS)
OUTCOMES = pd.DataFrame({"os_time": TIME, "os_event": EVENT * 1}, IDS)


def test_outcomes_read_as_text_are_numbers():
    pd.testing.assert_frame_equal(
        Cohort({"a": A}, OUTCOMES.astype(str)).outcomes, Cohort({"a": A}, OUTCOMES).outcomes
    )


def test_dropped_patients_are_counted_by_reason():
    outcomes = OUTCOMES.copy()
    outcomes.loc["s9", "os_time"] = np.nan
    cohort = Cohort({"a": A[1:], "b": B[3:]}, outcomes)
    with pytest.warns(DroppedPatientsWarning, match="2 of 10.*1 with no known os.*1 with none"):
        X, _ = cohort.to_xy("os")
    assert X["b__z"].isna().sum() == 2
    with pytest.warns(DroppedPatientsWarning, match="2 with a missing view"):
        assert list(cohort.to_xy("os", complete=True)[0].index) == IDS[3:9]


@pytest.mark.parametrize(
    ("view", "outcomes", "message"),
    [
        (A, OUTCOMES.assign(os_event=EVENT + 1), "holds '1', '2'.*subtract 1"),
        (A, OUTCOMES.assign(os_event=0), "no events"),
        (
            A,
            OUTCOMES.rename(columns=lambda c: c.replace("os", "pfs")),
            "Unknown endpoint 'os'.*'pfs'",
        ),
        (A.rename(index={"s1": "s0"}), OUTCOMES, "duplicate patient IDs: 's0'"),
        (A.reset_index(drop=True), OUTCOMES, "no patient ID in common.*'0'.*'s0'"),
        (A.reset_index(names="Patient ID"), OUTCOMES, r"by position.*set_index\('Patient ID'\)"),
        (A, OUTCOMES.reset_index(names="id")[::-1], "by position"),
        (A.set_index("x", append=True), OUTCOMES, "MultiIndex"),
        (A.assign(x=pd.Timestamp("2020-01-01")), OUTCOMES, "not numeric"),
        (A.assign(x=np.inf), OUTCOMES, "infinite values in 'x'"),
        (A.assign(x="high"), OUTCOMES, "not numeric"),
    ],
)
def test_bad_tables_are_refused(view, outcomes, message):
    with pytest.raises(ValueError, match=message):
        Cohort({"a": view}, outcomes).to_xy("os")


def test_new_patients_are_aligned_by_name(cohort):
    X, y = cohort.to_xy("os")
    model = make_model("linear-cox").fit(X, y)
    rna = [column for column in X if column.startswith("rna__")]
    new = X.drop(columns=rna).assign(protein__extra=1.0).iloc[:, ::-1]
    expected = model.predict(X.assign(**dict.fromkeys(rna, np.nan)))
    np.testing.assert_allclose(model.predict(align_features(model, new)), expected)
    with pytest.raises(ValueError, match="lacks 1 of the model's 30 features: 'rna__RNA1'"):
        align_features(model, X.drop(columns=rna[0]))


def test_simulated_truth_is_the_log_hazard_ratio():
    cohort = make_cohort(4000, {"a": ("binary", 2)}, missing=0.3, interaction=0.5, random_state=0)
    _, y = cohort.to_xy("os")
    assert PenalizedCox(0).fit(cohort.true_risk.to_frame(), y).coef_[0] == pytest.approx(
        1, abs=0.06
    )
    assert concordance_index(y, cohort.true_risk) > 0.72
    assert y["event"].mean() == pytest.approx(0.65, abs=0.01)
    assert cohort.coverage["a"].mean() == pytest.approx(0.7, abs=0.03)
    assert len(np.unique(y["time"])) < 1000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("extra", [{}, {"clinical__sex": "f"}])
def test_a_wide_view_is_read_without_a_copy(extra):
    names = [f"{'ab'[j // 6000]}__{j}" for j in range(12_000)]
    X = pd.DataFrame(np.random.default_rng(0).random((3, 12_000)), columns=names).assign(**extra)
    block = parse_views(X).raw("b")
    np.testing.assert_array_equal(block, X.filter(like="b__"))
    assert np.shares_memory(block, X["b__6000"].to_numpy())
