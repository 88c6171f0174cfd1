import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from sksurvomics import ViewScaler, make_cohort
from sksurvomics.preprocessing._numeric import NumericScaler, arcsinh

METHODS = ["auto", "standard", "minmax", "tanh", "arcsinh", "rank"]


def scale(**columns):
    return ViewScaler().fit_transform(pd.DataFrame(columns))


def test_plain_methods_match_their_definitions_on_new_patients():
    train, test = np.random.default_rng(0).gamma(2, size=(2, 500, 3))
    z = StandardScaler().fit(train).transform(test)
    ranks = (test[:, None] > train).mean(axis=1)
    expected = {
        "standard": z,
        "tanh": np.tanh(z),
        "arcsinh": np.arcsinh(z),
        "minmax": MinMaxScaler(clip=True).fit(train).transform(test),
        "rank": (ranks - 0.5) * np.sqrt(12),
    }
    for method, values in expected.items():
        result = ViewScaler(method).fit(train).transform(test)
        np.testing.assert_allclose(result, values, atol=0.05 if method == "rank" else 1e-9)
    logged = ViewScaler("standard", log1p=True).fit_transform(train)
    np.testing.assert_allclose(logged, stats.zscore(np.log1p(train)), atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_blanks_are_imputed_constants_vanish_and_missing_views_stay(method):
    X = (
        pd.DataFrame(
            {"a__x": [1, 3, np.nan, np.nan], "a__same": [0.1, 0.1, 0.1, np.nan], "a__none": np.nan}
        )
        .iloc[[0, 1, 2, 3] * 3]
        .reset_index(drop=True)
    )
    scaler = ViewScaler(method, check=False).fit(X)
    out = scaler.transform(X)
    assert out.iloc[3].isna().all()
    assert out.iloc[2, 0] == pytest.approx(out.iloc[:2, 0].mean(), abs=0.02)
    assert not scaler.transform(X.fillna(9)).iloc[:, 1:].to_numpy().any()


@pytest.mark.parametrize("outlier", [50, 1e4, 1e12])
def test_auto_keeps_the_bulk_of_a_column_with_extreme_tails(outlier):
    bulk = np.random.default_rng(0).normal(size=300)
    out = scale(a__x=np.append(bulk, [outlier, 2 * outlier, -outlier]))["a__x"]
    assert out.abs().max() == 4
    assert 0.85 < out[:300].std() < 1.05


def test_auto_does_not_blow_up_rare_events():
    mutation, copies = np.zeros((2, 200))
    mutation[0], copies[:3] = 1, [2, -2, 2]
    out = scale(m__gene=mutation, c__gene=copies)
    assert out.iloc[0].to_numpy() == pytest.approx([2, 2], abs=0.02)


def test_auto_recovers_log_expression_from_counts_of_uneven_depth():
    rng = np.random.default_rng(0)
    expression, depth = rng.normal(size=(150, 300)), rng.normal(size=(150, 1))
    counts = rng.poisson(np.exp(rng.normal(6, 1, 300) + expression + depth))
    out = ViewScaler().fit(counts[:100]).transform(counts[100:])
    assert np.corrcoef(out.ravel(), expression[100:].ravel())[0, 1] > 0.97


def test_variance_filter_works_per_view_and_spares_clinical_columns():
    values = np.random.default_rng(0).normal(size=(200, 6)) * [1, 5, 0.2, 0.1, 1, 1]
    X = pd.DataFrame(values, columns=["a__1", "a__2", "b__1", "b__2", "clinical__1", "clinical__2"])
    scaler = ViewScaler(max_features=1).fit(X)
    assert list(scaler.transform(X)) == ["a__2", "b__1", "clinical__1", "clinical__2"]
    assert scaler.source_columns().tolist() == [1, 2, 4, 5]


def test_categories_blank_unseen_and_respelled():
    train = pd.DataFrame(
        {
            "clinical__site": ["lung"] * 4 + ["Skin"] * 2 + ["bone"] * 2 + ["P-17"],
            "clinical__age": 60,
        }
    )
    new = pd.DataFrame({"clinical__site": [" skin", "lung", None, "gut"], "clinical__age": 60})
    out = ViewScaler().fit(train).transform(new)
    assert list(out) == ["clinical__site=bone", "clinical__site=Skin", "clinical__age"]
    np.testing.assert_allclose(out.iloc[:, :2], [[0, 1], [0, 0], [0.25, 0.25], [0.25, 0.25]])


@pytest.mark.parametrize(
    "levels",
    [
        ["Stage II", "Stage IIIA", "Stage IV"],
        ["G1", "G2", "G3"],
        pd.Categorical(["T1", "T2", "T3"]),
        ["well", "moderately differentiated", "poor"],
        pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], ordered=True),
    ],
)
def test_ordered_levels_become_steps(levels):
    out = scale(clinical__x=pd.Series(levels).repeat(2).array[::-1])
    np.testing.assert_array_equal(out.iloc[::2], [[1, 1], [1, 0], [0, 0]])


@pytest.mark.parametrize(
    ("levels", "rare", "neighbours"),
    [
        (["Stage I", "Stage IIIA", "Stage IIIB", "Stage IV"], "Stage IIIC", ["Stage IIIB"]),
        (["I", "IIB", "IIIB"], "IIIA", ["IIIB"]),
        (["I", "II", "III"], "Stage 2", ["II"]),
        (["I", "II"], "IV", ["II"]),
        (["I", "III", "IV"], "II", ["I", "III"]),
        (["T1", "T2", "T4", "TX"], "T4b", ["T4"]),
        (["N0", "N1", "N2"], "N0 (i+)", ["N0"]),
        (["M0", "M1"], "cM1a", ["M1"]),
        (["7", "8", "9"], "10", ["9"]),
        (["1", "2", "3"], "9", ["1", "2", "3"]),
        (["T1", "T2", "T3"], "TX", ["T1", "T2", "T3"]),
    ],
)
@pytest.mark.parametrize("seen", [0, 1])
def test_a_rare_or_unseen_stage_is_read_as_its_neighbours(levels, rare, neighbours, seen):
    scaler = ViewScaler().fit(pd.DataFrame({"clinical__grade": levels * 3 + [rare] * seen}))
    out = scaler.transform(pd.DataFrame({"clinical__grade": [rare, *neighbours]})).to_numpy()
    np.testing.assert_allclose(out[0], out[1:].mean(axis=0), atol=1e-6)


def test_a_rare_level_of_an_ordered_category_is_read_as_its_neighbour():
    order = ["low", "mid", "high", "extreme"]
    out = scale(clinical__x=pd.Categorical(order[:3] + order, order, ordered=True))
    assert out.iloc[-1].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"clinical__age": [*map(str, range(40, 70)), ">89"]}, "also holds '>89'"),
        ({"clinical__age": [1, np.inf]}, "infinite values in 'clinical__age'"),
        ({"rna__a": [1, -np.inf]}, "infinite values in 'rna__a'"),
        ({"rna__a": ["high", "low"]}, "holds text"),
        ({"clinical__day": pd.to_datetime(["2020-01-01"])}, "dates"),
    ],
)
def test_bad_columns_are_named(column, message):
    with pytest.raises(ValueError, match=message):
        scale(**column)


@given(st.sampled_from(METHODS), st.floats(1e-4, 1e4), st.floats(-1e3, 1e3), st.integers(0, 99))
def test_shift_scale_and_order_do_not_matter(method, factor, shift, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.standard_t(2, (60, 3)), rng.random(60) < 0.1])
    moved, rows = X.copy(), rng.permutation(60)
    moved[:, [0, 3]] = moved[:, [0, 3]] * factor + shift
    result = ViewScaler(method).fit_transform(moved[rows, ::-1])
    np.testing.assert_allclose(result, ViewScaler(method).fit_transform(X)[rows, ::-1], atol=1e-5)


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame])
def test_views_given_by_position_still_describe_the_output(table):
    values = np.random.default_rng(0).normal(size=(15, 5))
    views = {"strata": [0], "clinical": [1], "b": [4], "a": slice(2, 4)}
    scaler = ViewScaler("standard", views=views)
    out = np.asarray(scaler.fit_transform(table(values)))
    np.testing.assert_allclose(out[:, 1:], stats.zscore(values[:, 1:]), atol=1e-6)
    assert scaler.source_columns().tolist() == [0, 1, 2, 3, 4]
    assert [name[-1] for name in scaler.get_feature_names_out()] == list("01234")


def test_a_clinical_column_that_is_blank_in_training_takes_labels_later():
    X = pd.DataFrame({"clinical__rare": [None, None, "yes", 3], "clinical__age": [1, 2, 3, 4]})
    assert not ViewScaler().fit(X[:2]).transform(X)["clinical__rare"].any()


def test_integer_column_names_are_matched_like_any_others():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=[7157, 672, 1956])
    scaler = ViewScaler().fit(X)
    pd.testing.assert_frame_equal(scaler.transform(X.iloc[:, ::-1]), scaler.transform(X))
    with pytest.raises(ValueError, match=r"Missing: '?672"):
        scaler.transform(X.rename(columns={672: 675}))


def test_reserved_views_behind_a_column_transformers_prefix_are_refused():
    with pytest.raises(ValueError, match="verbose_feature_names_out=False"):
        scale(log__rna__a=[1, 2], remainder__strata__site=[0, 1])


@pytest.mark.parametrize("largest", [1e17, 1e38])
def test_fast_arcsinh_is_numpys_to_within_rounding(largest):
    sizes = np.r_[np.geomspace(1e-30, largest, 5000), np.linspace(0, 2, 5000), np.nan]
    values = np.stack([sizes, -sizes], axis=1).astype(np.float32).T
    exact = np.arcsinh(values.astype(float))
    np.testing.assert_allclose(arcsinh(values), exact, rtol=1e-6, atol=2e-7)
    assert arcsinh(np.float32([-np.inf, np.inf])).tolist() == [-np.inf, np.inf]


def test_depth_is_the_median_ratio_over_the_features_with_reads():
    rng = np.random.default_rng(0)
    train, new = rng.poisson(2000, size=(2, 30, 120)).astype(float)
    new[rng.random(new.shape) < 0.3] = 0
    new[0], new[1] = np.nan, 0
    ratios = np.log(np.where(new > 0, new, np.nan)[2:] / stats.gmean(train))
    np.testing.assert_allclose(
        NumericScaler(train, "auto", "detect")._depth(new),
        np.r_[1, 1, np.exp(np.nanmedian(ratios, axis=1))],
    )


@pytest.mark.parametrize(
    ("name", "labels", "ordered"),
    [
        ("fab", ["M0", "M1", "M2", "M4", "M5"], False),
        ("site", pd.Categorical(["1", "2", "3", "4"]), False),
        ("hospital", ["1", "2", "3"], False),
        ("cluster", ["I", "II", "III"], False),
        ("group", ["G1", "G2", "G3"], False),
        ("finding", ["T1", "N1", "M1"], False),
        ("tissue_source", ["02", "06", "12"], False),
        ("recipient_ward", ["1", "2", "3"], False),
        ("staging_centre", ["1", "2", "3"], False),
        ("iss", ["1", "2", "3"], True),
        ("gleason", pd.Categorical([8, 9, 10]), True),
        ("risk_group", ["I", "II", "III"], True),
    ],
)
def test_no_order_is_invented(name, labels, ordered):
    out = scale(**{f"clinical__{name}": pd.Series(labels).repeat(3).array})
    assert [">=" in column for column in out] == [ordered] * (len(labels) - 1)


@pytest.mark.parametrize("ceiling", [100, 300, 1000])
def test_whole_percentages_and_scores_keep_each_patients_level(ceiling):
    rng = np.random.default_rng(0)
    level = rng.uniform(0.3, 0.75, (200, 1))
    values = ((level + rng.normal(0, 0.05, (200, 150))) * ceiling).clip(1, ceiling).round()
    assert np.corrcoef(ViewScaler().fit_transform(values).mean(axis=1), level[:, 0])[0, 1] > 0.99


def stored_numbers(value):
    """Yield every number in an estimator's state."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        yield from value.ravel()
    elif isinstance(value, float):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from stored_numbers(item)
    elif hasattr(value, "__dict__"):
        yield from stored_numbers(vars(value))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [1, 4])
def test_nothing_is_kept_of_what_fewer_than_five_patients_have(method, count):
    X = pd.DataFrame(np.random.default_rng(0).normal(9, 1, (40, 5)))
    X.columns = rare = ["rna__all", "rna__rare", "protein__a", "protein__b", "clinical__psa"]
    X = X.assign(clinical__note=["secret"] * count + [None] * (40 - count), clinical__age=range(40))
    X.loc[count:, rare[1:]] = np.nan
    other = X.assign(**{column: X[column] * 2 + 1 for column in rare[1:]})
    first, second = (ViewScaler(method).fit(table) for table in (X, other))
    assert list(stored_numbers(first)) == list(stored_numbers(second))
    assert "secret" not in str([*first.get_feature_names_out(), vars(first.encoders_[1])])
    assert first.transform(X).filter(like="protein__").isna().all(axis=None)


@pytest.mark.parametrize("method", ["auto", "standard", "minmax", "tanh"])
def test_the_description_reproduces_every_output_column(method):
    X = make_cohort(80, {"rna": ("count", 6), "mutation": ("binary", 3)}, missing=0, random_state=0)
    X = X.to_x().assign(strata__site="a", rna__flat=1.0)
    X.loc[X.index[0], ["rna__RNA1", "clinical__stage", "clinical__age"]] = np.nan
    scaler = ViewScaler(method).fit(X)
    out, described = scaler.transform(X), scaler.describe_columns()
    assert described.index.tolist() == out.columns.tolist()
    functions = {"": lambda x: x, "arcsinh": np.arcsinh, "tanh": np.tanh}
    for name, row in described.query("kind not in ('stratum', 'unused')").iterrows():
        x = X[row.source]
        if row.kind == "number":
            z = (functions[row.before](x) - row.centre) / row.scale
            expected = functions[row.after](z.clip(row.lower, row.upper))
        else:
            expected = x.astype(object).map(row.codes)
            assert row.codes[row.level] - row.codes[row.reference] == 1
        np.testing.assert_allclose(out[name], expected.fillna(row.blank), atol=1e-5, err_msg=name)
    assert described.kind[["rna__flat", "strata__site"]].tolist() == ["unused", "stratum"]
    assert {"number", "step", "indicator"} < set(described.kind)


def test_features_scaled_on_their_own_need_no_others():
    X = make_cohort(80, {"rna": ("count", 150)}, missing=0.2, random_state=0).to_x()
    few = ["clinical__stage", "rna__RNA90", "rna__RNA7", "clinical__age"]
    for per_feature in True, False:
        whole, part = (ViewScaler(per_feature=per_feature).fit_transform(t) for t in (X, X[few]))
        assert whole[part.columns].equals(part) == per_feature


@pytest.mark.parametrize("method", METHODS)
def test_a_patient_counts_once_however_many_rows_they_have(method):
    X = make_cohort(60, {"rna": ("count", 110)}, missing=0.1, random_state=0).to_x()
    X["clinical__record"] = "MRN-" + X.index
    X["protein__a"] = np.where(np.arange(60) < 4, np.arange(60), np.nan)
    rows = X.loc[X.index.repeat(np.r_[200, np.arange(59) % 7 + 1])]
    once, often = (ViewScaler(method).fit(table) for table in (X, rows))
    pd.testing.assert_frame_equal(often.transform(X), once.transform(X), atol=1e-5)
    assert "mrn" not in str([vars(encoder) for encoder in often.encoders_]).lower()
    assert often.transform(X)["protein__a"].isna().all()


def test_a_value_that_changes_over_time_is_kept_and_each_patient_weighs_the_same():
    ids = np.repeat(np.arange(40), [300, *[3] * 39])
    last = np.append(np.diff(ids) > 0, True)
    marker = np.where(ids == 0, 100, np.random.default_rng(0).normal(size=len(ids)))
    X = pd.DataFrame(
        {"clinical__marker": marker, "clinical__graft": np.where(last, "yes", "no")}, ids
    )
    described = ViewScaler("standard").fit(X).describe_columns()
    assert described.centre["clinical__marker"] == pytest.approx(100 / 40, abs=0.3)
    assert "indicator" in described.kind.tolist()


def test_declared_units_and_titles_are_kept_and_a_name_states_a_unit():
    X = pd.DataFrame({"clinical__size": range(12), "clinical__depth_mm": range(12)})
    X["clinical__treated"] = [1, 2, 2] * 4
    X.attrs["columns"] = {"clinical__size": {"unit": "cm", "title": "Tumour size"}}
    described = ViewScaler().fit(X).describe_columns()
    assert described.unit[:2].tolist() == ["cm", "mm"] and described.title.iloc[0] == "Tumour size"
    assert described.low.fillna(-1).tolist() == [-1, -1, 1]
