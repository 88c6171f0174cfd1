import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, cross_val_score

import sksurvomics as sk
from sksurvomics.core import overlap
from sksurvomics.core.cohort import ReadWarning
from sksurvomics.core.overlap import shared_patients
from sksurvomics.core.views import ORIGIN
from sksurvomics.preprocessing import UnfamiliarDataWarning

RNG = np.random.default_rng(0)
# Simulated log expression with four clear subtypes, whose patients are much alike.
FACTORS = RNG.normal(size=(450, 5)) + 2 * RNG.normal(size=(4, 5))[RNG.integers(0, 4, 450)]
LOGS = FACTORS @ RNG.normal(0, 0.3, (5, 400)) + RNG.normal(5, 0.5, (450, 400))
RNA = pd.DataFrame(LOGS + RNG.normal(0, 1.5, 400), columns=[f"gene_{j}" for j in range(400)])
RISK = (FACTORS[:, 0] - FACTORS[:, 0].mean()) / FACTORS[:, 0].std()
DAYS = RNG.exponential(900 * np.exp(-RISK))


def study(rows, platform=0, clinical=None, per_day=1.0, unit="days", ids=None):
    """Return some of the patients, numbered from P001, on one of several platforms."""
    rng, rna = np.random.default_rng(platform), RNA.iloc[rows]
    rna = rna.set_axis(ids or [f"P{i:03d}" for i in range(1, len(rna) + 1)])
    if platform:
        rna = rna + rng.normal(0, 2, 400) + rng.normal(0, 0.3, rna.shape)
        rna = (np.exp(rna) if platform == 1 else rna - 5).iloc[:, rng.permutation(400)[:330]]
    views = {"expression" if platform == 1 else "rna": rna}
    if clinical:
        views["clinical"] = pd.DataFrame(
            {k: np.resize(v, len(rna)) for k, v in clinical.items()}, rna.index
        )
    outcomes = pd.DataFrame({"os_time": DAYS[rows] * per_day, "os_event": 1}, rna.index)
    return sk.Cohort(views, outcomes, time_unit=unit)


A, B, C = slice(0, 150), slice(150, 300), slice(300, 450)


@pytest.fixture(scope="module")
def combined():
    months = study(B, 1, per_day=12 / 365.25, unit="months")
    return sk.combine_cohorts({"a": study(A), "b": months})


def test_cohorts_become_one_and_each_is_scaled_on_its_own(combined):
    X, y = combined.to_xy("os")
    assert X.shape == (300, 401) and X.index[[0, 150]].tolist() == ["a:P001", "b:P001"]
    np.testing.assert_allclose(y["time"], DAYS[:300])
    assert combined.time_unit == "days"
    scaled, lacking = sk.ViewScaler().fit_transform(X), X[150:].isna().all()
    by_cohort = scaled.groupby(ORIGIN, observed=True)
    assert by_cohort.mean().abs().max(axis=None) < 0.1
    assert lacking.sum() == 70 and not scaled[150:].loc[:, lacking].any(axis=None)
    # The cohort with fewer genes makes up for them.
    assert by_cohort.std().T.query("b > 0").median().tolist() == pytest.approx(
        [1, 400 / 330], abs=0.03
    )
    alone = sk.ViewScaler().fit_transform(X[:150])
    pd.testing.assert_frame_equal(scaled[:150], alone)
    shuffled = X.sample(frac=1, random_state=0)
    found = sk.ViewScaler(max_features=400).fit_transform(shuffled)
    pd.testing.assert_frame_equal(found.loc[X.index], scaled, atol=1e-5)


@pytest.mark.parametrize("labelled", [False, True])
def test_the_model_is_carried_to_a_further_cohort(combined, labelled, tmp_path):
    sk.save_model(sk.make_model("auto").fit(*combined.to_xy("os")), tmp_path / "model.skops")
    model, X = sk.load_model(tmp_path / "model.skops"), study(C, 2).to_x()
    known = combined.to_x()[150:]
    np.testing.assert_array_equal(sk.adapt(model, known).predict(known), model.predict(known))
    X = X.assign(**{ORIGIN: "c"}) if labelled else X
    with pytest.raises(ValueError, match="adapt"):
        model.predict(sk.align_features(model, X, allow_absent=True))
    assert np.corrcoef(sk.adapt(model, X).predict(X), RISK[C])[0, 1] > 0.9
    assert np.corrcoef(sk.adapt(model, X[:1]).predict(X), RISK[C])[0, 1] > 0.8


def clinical_of(first, second, recode=None):
    b = study(B, 2, second, ids=list(range(150))).recode(recode or {})
    return sk.combine_cohorts({"a": study(A, 0, first), "b": b}).views["clinical"]


def test_every_label_that_is_rewritten_is_noted():
    a, b = study(A, 0, {"sex": ["female", "male"]}), study(B, 2, {"sex": ["F", "M"]})
    notes = " ".join(map(str, sk.combine_cohorts({"a": a, "b": b}).notes))
    assert {"F", "female", "M", "male"} <= set(re.findall(r"\w+", notes))


def test_what_cannot_be_mistaken_is_brought_into_line():
    age = RNG.normal(60, 10, 150)
    first = {"age": age * 365.25, "sex": ["female", "male"], "grade": ["G2", "G3", "G4"]}
    second = {"Age": age, "Gender": ["F", "M"], "Grade": ["WHO II", "WHO III", "WHO IV"]}
    first |= {"size_mm": age / 3, "treated": [0, 1], "site": ["lung", "skin"], "psa": age / 10}
    second |= {"Size (cm)": age / 30, "treated": ["no", "yes"], "site": ["LUNG", "Skin", "bone"]}
    clinical = clinical_of(first, second | {"psa": age / 10 + 1, "smoker": ["y", "n"]})
    same = ["age", "sex", "grade", "size_mm", "treated"]
    halves = (part[same].reset_index(drop=True) for part in (clinical[150:], clinical[:150]))
    pd.testing.assert_frame_equal(*halves)
    np.testing.assert_allclose(clinical.age[:150], age)
    np.testing.assert_allclose(clinical.psa[150:], age / 10 + 1)  # a true difference stays
    assert set(clinical.site) == {"lung", "skin", "bone"} and clinical.smoker.count() == 150


@pytest.mark.parametrize(
    ("first", "second", "declared", "values"),
    [
        (["astro", "glioblastoma"], ["GBM"], {"labels": {"GBM": "glioblastoma"}}, ["glioblastoma"]),
        (["lung", "skin"], ["skin", "bone"], {"labels": {"bone": "bone"}}, ["skin", "bone"]),
        (
            ["negative", "positive"],
            ["1+", "3+"],
            {"labels": {"1+": "neg", "3+": "pos"}},
            ["negative", "positive"],
        ),
        (["negative", "positive"], [0, 1], {"labels": {0: "neg", 1: "neg"}}, ["negative"]),
        ([0, 1], [1, 2], {"labels": {1: 0, 2: 1}}, [0, 1]),
        (np.linspace(4, 9, 9), [50.0, 60, 70], {"factor": 1}, [50, 60, 70]),
        (np.linspace(40, 90, 9), [5.0, 6, 7], {"factor": 10}, [50, 60, 70]),
    ],
)
def test_a_doubt_is_an_error_until_it_is_declared(first, second, declared, values):
    with pytest.raises(ValueError, match=r"\[columns\.x\]"):
        clinical_of({"x": first}, {"x": second})
    clinical = clinical_of({"x": first}, {"x": second}, {"x": declared})
    assert clinical.x[150:].unique().tolist() == values


# Labels of one group may become one another. No other may change at all.
GROUPS = [
    *(["F", "female", "Woman"], ["M", "male"], ["G2", "grade II", "2"], ["G3", "WHO III"], ["T2"]),
    *(["positive", "POS", "+"], ["negative", "-"], ["1+"], ["3+"], ["ER+"], ["ER-"], ["1"], ["0"]),
    *(["non-smoker", "Non smoker"], ["smoker"], ["GBM"], ["<5"], [">5"], ["1.5"], ["15"], ["poor"]),
]
MEANING = {text: k for k, group in enumerate(GROUPS) for text in group}
LABELS = st.lists(st.sampled_from(list(MEANING)), min_size=1, max_size=4, unique_by=MEANING.get)
FACTORS_SAID = st.sampled_from([None, 1, 10])
NUMBERS = st.tuples(st.sampled_from([0.6, 5, 7, 60, 700, 22000]), st.floats(0.01, 0.3))


@settings(max_examples=120)
@example(["F", "M"], ["0"], (5, 0.1), (5, 0.1), "psa", 1)
@pytest.mark.filterwarnings("ignore::sksurvomics.preprocessing.UnfamiliarDataWarning")
@given(LABELS, LABELS, NUMBERS, NUMBERS, st.sampled_from(["age", "psa", "size_mm"]), FACTORS_SAID)
def test_combining_and_adapting_change_no_value_on_a_hunch(ours, theirs, one, other, name, factor):
    def cohort(site, labels, middle, spread):
        ids = [f"{site}{k}" for k in range(24)]
        columns = {
            "kind": np.resize(labels, 24),
            name: middle * (1 + spread * np.linspace(-1, 1, 24)),
        }
        outcomes = pd.DataFrame({"os_time": np.arange(24) % 7 + 1, "os_event": 1}, ids)
        return sk.Cohort({"clinical": pd.DataFrame(columns, ids)}, outcomes, time_unit="days")

    # Declaring everything lifts every doubt, and must still change nothing.
    declared = {name: {"factor": factor}, "kind": {"labels": {k: k for k in theirs}}}
    a, b = cohort("a", ours, *one), cohort("b", theirs, *other).recode(declared if factor else {})
    before = pd.concat([a.views["clinical"], b.views["clinical"].astype({"kind": object})])
    in_days = (name == "age") & (before[name] > 1500)
    try:
        joined = sk.combine_cohorts({"a": a, "b": b}).views["clinical"]
    except ValueError as error:
        assert not factor and "[columns." in str(error)
    else:
        assert joined.kind.map(MEANING).tolist() == before.kind.map(MEANING).tolist()
        in_years = in_days & np.isclose(joined[name] * 365.25, before[name])
        assert (in_years | (joined[name] == before[name])).all()

    scaler, X = sk.ViewScaler("standard").fit(a.to_x()), b.to_x()
    try:
        scaled = sk.adapt(scaler, X).transform(X)
    except ValueError as error:
        assert not factor and "[columns." in str(error)
        return
    described = scaler.describe_columns()
    number = described.loc[f"clinical__{name}"]
    read = scaled[number.name] * number.scale + number.centre
    factors = [1, 365.25, 1 / 365.25] if in_days.any() else [1]
    assert any(
        np.allclose(read, before[name][24:] * f, rtol=1e-3, atol=number.scale * 1e-4)
        for f in factors
    )
    encoder = scaler.encoders_[0]
    if encoder.informative and not encoder.graded:  # a stage may be read as its neighbour
        for text, row in zip(X.clinical__kind, scaled[encoder.names].to_numpy(), strict=True):
            levels = zip(encoder.spellings, encoder.codes, strict=False)
            assert {MEANING[level] for level, code in levels if (code == row).all()} <= {
                MEANING[text]
            }


def test_stock_cross_validation_scores_cohorts_and_labels_that_it_holds_out():
    cohorts = {
        k: study(r, p, {"site": ["both", k]}) for k, r, p in (("a", A, 0), ("b", B, 1), ("c", C, 2))
    }
    cohorts = {k: c.recode({"site": {"labels": {k: k}}}) for k, c in cohorts.items()}
    X, y = sk.combine_cohorts(cohorts).to_xy("os")
    model = sk.make_model("multiview-cox")
    with pytest.warns(UnfamiliarDataWarning):
        by_cohort = cross_val_score(model, X, y, cv=3, error_score="raise")
        edge = [(np.arange(147, 450), np.arange(147))]  # training has three of the first cohort
        assert cross_val_score(model, X, y, cv=edge, error_score="raise")[0] > 0.68
        by_site = cross_val_score(model, X, y, cv=GroupKFold(2), groups=X.clinical__site)
    adapted = sk.adapt(model.fit(X[150:], y[150:]), X[:150])
    assert by_cohort[0] == pytest.approx(adapted.score(X[:150], y[:150]))
    assert min(*by_cohort, *by_site) > 0.65


def test_a_cohort_with_more_mutations_keeps_them():
    cohorts = {"a": study(A), "b": study(B, 2)}
    for cohort, share in zip(cohorts.values(), (0.1, 0.7), strict=True):
        calls = (RNG.random((150, 3)) < share).astype(np.float32)
        cohort.views["mutation"] = pd.DataFrame(calls, cohort.patients, ["x", "y", "z"])
    X = sk.combine_cohorts(cohorts).to_x()
    assert sk.ViewScaler().fit_transform(X)["mutation__x"].nunique() == 2


def test_endpoints_causes_and_entry():
    def cohort(rows, causes, **columns):
        base = study(rows)
        outcomes = base.outcomes.assign(cr_time=DAYS[rows], cr_event=np.resize([0, 1, 2], 150))
        return sk.Cohort(base.views, outcomes.assign(**columns), causes={"cr": causes})

    a = cohort(A, {1: "cancer", 2: "other"}, os_entry=DAYS[A] / 2)
    b = cohort(B, {1: "accident", 2: "Cancer"}, rfs_time=DAYS[B] / 3, rfs_event=1)
    both = sk.combine_cohorts({"a": a, "b": b}, endpoints={"first": ["rfs", "os"]})
    assert both.causes == {"cr": {1: "cancer", 2: "other", 3: "accident"}}
    assert both.to_xy("cr")[1]["event"][[0, 1, 2, 150, 151, 152]].tolist() == [0, 1, 2, 0, 3, 1]
    y = both.to_xy("first")[1]
    np.testing.assert_allclose(y["time"], np.r_[DAYS[A], DAYS[B] / 3])
    np.testing.assert_allclose(y["entry"], np.r_[DAYS[A] / 2, np.zeros(150)])


@pytest.mark.parametrize(("unit", "per_day"), [("days", 1), (None, 1 / 365.25)])
def test_an_unknown_unit_of_time_is_refused_beside_a_known_or_plainly_other_one(unit, per_day):
    with pytest.raises(ValueError, match="time_unit="):
        sk.combine_cohorts({"a": study(A, unit=unit), "b": study(B, per_day=per_day, unit=None)})


def test_large_cohorts_compare_only_likely_pairs_and_find_the_same_copies(monkeypatch):
    rng = np.random.default_rng(0)
    first, second = (
        pd.DataFrame(rng.normal(size=(1500, 150)), [f"{site}-{i}" for i in range(1500)]).add_prefix(
            "rna__g"
        )
        for site in ("north", "south")
    )
    second.iloc[:40] = first.iloc[:40] + rng.normal(0, 0.4, (40, 150))
    exact = shared_patients(first, second)
    monkeypatch.setattr(overlap, "_ALL_PAIRS", 500)
    monkeypatch.setattr(overlap, "_BUCKET", 8)
    blocks = overlap._likely_pairs(first.to_numpy(), second.to_numpy())
    assert sum(len(rows) * len(columns) for rows, columns in blocks) < 1500**2 / 4
    pd.testing.assert_frame_equal(shared_patients(first, second), exact)
    assert len(exact) == 40


@pytest.mark.parametrize("platform", [0, 1, 2])
def test_a_patient_in_two_cohorts_is_found_by_profile_and_kept_once(platform):
    first, second = study(A), study(slice(140, 300), platform)
    found = shared_patients(first, second)
    expected = [[f"P{141 + i}", f"P{1 + i:03d}", "profile"] for i in range(10)]
    assert found.to_numpy().tolist() == expected
    pd.testing.assert_frame_equal(shared_patients(first.to_x(), second.to_x()), found)
    with pytest.warns(ReadWarning, match="10 patient.*P141 = P001"):
        _, y = sk.combine_cohorts({"a": first, "b": second}).to_xy("os")
    np.testing.assert_allclose(y["time"], DAYS[:300])


def test_one_patient_is_found_in_a_cohort():
    assert shared_patients(study(A), study(slice(7, 8)))["first"].tolist() == ["P008"]
    assert shared_patients(study(A), study(slice(207, 208))).empty


def test_a_shared_id_counts_only_if_it_means_the_same_patient():
    assert shared_patients(study(A), study(B, 1)).empty

    def table(ids, view, age=None):
        return pd.DataFrame(
            {f"{view}__x": 1.0} | ({} if age is None else {"clinical__age": age}), ids
        )

    numbered, age = [f"P{i}" for i in range(40)], RNG.normal(60, 10, 40)
    assert shared_patients(table(numbered, "rna"), table(numbered, "cnv")).empty
    assert shared_patients(table(numbered, "rna", age), table(numbered, "cnv", age[::-1])).empty
    assert (
        len(shared_patients(table(numbered, "rna", age), table(numbered[30:], "cnv", age[30:])))
        == 10
    )
    first, second = ["TCGA-A1-A0SB", "OSL2-77-x", "7"], ["TCGA.A1.A0SB.01A", "OSL2-77-x", "7"]
    assert (
        shared_patients(table(first, "rna"), table(second, "cnv"))["second"].tolist() == second[:2]
    )


def test_real_cohorts_share_just_their_true_patients(real_data):
    brca, metabric = (
        sk.read_cohort(real_data / "cohorts" / name, views=["rna"])
        for name in ("tcga_brca", "metabric")
    )
    assert shared_patients(brca, metabric).empty


def test_models_are_compared_on_combined_cohorts(combined):
    result = sk.compare(["multiview-cox"], *combined.to_xy("os"), cv=2)
    assert result.summary.c_index["multiview-cox"] > 0.65


def test_two_tcga_barcodes_are_two_patients_however_alike():
    X = sk.make_cohort(60, {"rna": ("count", 200)}, missing=0, random_state=0).to_x()
    first, second = (X.set_axis([f"TCGA-{s}-{k:04d}" for k in range(60)]) for s in ("A1", "B2"))
    assert shared_patients(first, second).empty and len(shared_patients(first, X)) == 60


def test_a_look_alike_in_one_assay_is_not_a_copy_if_the_others_differ():
    rng = np.random.default_rng(0)
    names = [f"{view}__f{j}" for view in ("rna", "protein") for j in range(100)]
    first, second = (
        pd.DataFrame(rng.normal(size=(80, 200)), [f"{site}-{i}" for i in range(80)], names)
        for site in ("north", "south")
    )
    second.iloc[0], second.iloc[1:3, :100] = first.iloc[0], first.iloc[1:3, :100]
    second.iloc[2, 100:] = np.nan
    assert set(shared_patients(first, second)["second"]) == {"south-0", "south-2"}
