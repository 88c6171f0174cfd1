import ast
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sksurvomics
from sksurvomics import DLVPM, Comparison, PenalizedCox, ViewScaler, compare
from sksurvomics.core.output import atomic_path, safe_name, write_table
from sksurvomics.evaluation import RunFolder, StaleResultsError, _compare, _fit
from sksurvomics.evaluation._fingerprint import _PROSE, describe, source_digest, table_digest


@pytest.fixture
def run(omics, tmp_path):
    options = {"X": omics[0], "y": omics[1], "cv": 3, "endpoint": "os", "output": tmp_path}
    return partial(compare, models={"m": PenalizedCox()}, **options)


def contents(folder, pattern="*.*"):
    return {path: path.read_bytes() for path in folder.rglob(pattern)}


def test_reopens_and_refits_only_what_is_missing(run, tmp_path, assert_same):
    first = run()
    assert_same(Comparison.load(tmp_path), first)
    (tmp_path / "os/m/os_shuffle0_fold0.json").unlink()
    assert Comparison.load(tmp_path).summary.status["m"] == "incomplete"
    assert Comparison.load(tmp_path).summary.c_index.isna().all()
    (tmp_path / "os/m/os_shuffle0_fold1.json").write_text('{"model": ')
    with pytest.warns(UserWarning, match="damaged"):
        second = run()
    assert_same(second, first)
    assert (second.scores.fit_time == first.scores.fit_time).tolist() == [False, False, True]


def test_files(run, tmp_path):
    result = run()
    run(endpoint="pfs", cv=[(range(100), range(100, 150))])
    scores, row = json.loads((tmp_path / "model_scores.json").read_text()), result.summary.loc["m"]
    expected = {"mean": row.c_index, "CI lower": row.ci_lower, "CI upper": row.ci_upper, "N": 3}
    assert scores["m"]["os"] == expected
    assert (scores["m"]["pfs"]["CI lower"], scores["m"]["pfs"]["N"]) == (None, 1)
    fold = json.loads((tmp_path / "os/m/os_shuffle0_fold1.json").read_text())
    assert (fold["format_version"], fold["params"]["alpha"], fold["random_state"]) == (3, 0.1, 0)
    assert fold["best_epoch"]["valid_metric"] == result.scores.c_index[1]
    assert 0 < fold["best_epoch"]["valid_survival_loss"] < np.log(50)
    assert fold["versions"]["sksurvomics"] == sksurvomics.__version__
    written = pd.read_csv(tmp_path / "os/predictions.csv", float_precision="round_trip")
    pd.testing.assert_frame_equal(written, result.predictions)
    with pytest.raises(ValueError, match="'os', 'pfs'"):
        Comparison.load(tmp_path)


def test_adding_a_model_keeps_the_earlier_ones(run, tmp_path, assert_same):
    run()
    before = contents(tmp_path / "os/m")
    assert run(models={"a": PenalizedCox(5)}).summary.index.tolist() == ["a"]
    assert contents(tmp_path / "os/m") == before
    both = run(models={"m": PenalizedCox(), "a": PenalizedCox(5)}, output=None)
    assert_same(Comparison.load(tmp_path), both)
    assert set(json.loads((tmp_path / "model_scores.json").read_text())) == {"m", "a"}


def test_every_change_is_refused_and_nothing_is_touched(run, omics, tmp_path, monkeypatch):
    run()
    (X, y), before = omics, contents(tmp_path)
    nudged, later = X.copy(), y.copy()
    nudged.iloc[77, 3] += 1e-4
    later["time"][77] += 1
    for change, message in [
        ({"X": nudged}, "the features"),
        ({"X": X.rename(index=str.lower)}, "the features"),
        ({"X": X.rename(columns={"rna__RNA1": "rna__other"})}, "the features"),
        ({"y": later}, "the outcomes"),
        ({"cv": 4}, "the folds"),
        ({"random_state": 1}, "the folds"),
        ({"tau": 500}, "tau"),
        ({"sample_weight": np.arange(150)}, "the weights"),
        ({"models": {"new": PenalizedCox(), "m": PenalizedCox(2)}}, "alpha was 0.1 and is now 2"),
    ]:
        with pytest.raises(StaleResultsError, match=message):
            run(**change)
    versions = _compare.versions() | {"scikit-survival": "9"}
    with (
        monkeypatch.context() as patch,
        pytest.raises(StaleResultsError, match=r"survival \S+ to 9"),
    ):
        patch.setattr(_compare, "versions", lambda: versions)
        run()
    monkeypatch.setattr(_compare, "Job", partial(_fit.Job, source="another release"))
    with pytest.raises(StaleResultsError, match="version of sksurvomics"):
        run()
    assert contents(tmp_path) == before and Comparison.load(tmp_path).leader == "m"


def test_any_change_to_the_code_that_fits_or_scores_changes_its_digest(tmp_path):
    package = Path(sksurvomics.__file__).parent
    shutil.copytree(package, tmp_path / "copy", ignore=lambda _, names: {"__pycache__"})
    digests = [source_digest(package)]
    for name in "report/_page.py", "presets.py", "metrics/_pairs.py", "heads/new_head.py":
        with open(tmp_path / "copy" / name, "a") as file:
            file.write("x = 1")
        digests.append(source_digest(tmp_path / "copy"))
    assert digests[0] == digests[1] and len(set(digests)) == 4


def test_only_docstrings_and_comments_are_left_out_of_the_digest(tmp_path):
    def code(text):
        tree = ast.parse(text)
        for node in ast.walk(tree):
            if isinstance(body := getattr(node, "body", None), list):
                node.body = [
                    n
                    for n in body
                    if not isinstance(getattr(n, "value", None), ast.Constant)
                    or not isinstance(n, ast.Expr)
                ]
        return ast.dump(tree)

    for path in Path(sksurvomics.__file__).parent.rglob("*.py"):
        text = path.read_text("utf-8")
        # A body that is only a docstring would be left empty.
        kept = _PROSE.sub(
            lambda m: (
                m[0].partition('"""')[0].rstrip("r") + "0\n"
                if '"""' in m[0] and "#" not in m[0].partition('"""')[0]
                else ""
            ),
            text,
        )
        assert code(kept) == code(text), path
    digests = []
    for words, value in ("One", 1), ("Other", 1), ("Other", 2):
        source = f'def f():\n    """{words}.\n\n    """\n    # {words}\n    return {value}\n'
        (tmp_path / "module.py").write_text(source)
        exec(source, space := {"__name__": "__main__"})
        digests.append((source_digest(tmp_path), describe(space["f"])))
    assert digests[0] == digests[1] and not set(digests[1]) & set(digests[2])


def test_a_comparison_is_saved_afterwards(run, tmp_path, assert_same):
    result = run(output=None)
    result.save(tmp_path)
    assert_same(Comparison.load(tmp_path), result)
    with pytest.raises(FileExistsError):
        result.save(tmp_path)
    with pytest.raises(StaleResultsError):
        run()


def test_a_worker_with_other_code_gives_no_result(run, monkeypatch):
    monkeypatch.setattr(_fit, "SOURCE_DIGEST", "another release")
    with pytest.warns(FitFailedWarning, match="another version of sksurvomics"):
        run()


def test_a_second_run_is_kept_out_until_the_first_ends(run, tmp_path):
    with ThreadPoolExecutor(1) as other:
        with RunFolder(tmp_path, "os").lock():
            with pytest.raises(ValueError, match="Another comparison is writing"):
                other.submit(run).result()
            assert other.submit(run, endpoint="pfs").result().leader == "m"
        assert other.submit(run).result().leader == "m"


def test_models_of_earlier_calls_count_as_tried(xy, tmp_path):
    for name in "linear-cox", "multiview-cox":
        result = compare([name], *xy, cv=2, output=tmp_path)
    whole = Comparison.load(tmp_path).summary
    pd.testing.assert_frame_equal(result.summary, whole.drop("linear-cox"))
    assert "the 2 models tried" in result.verdict()


def test_a_later_release_with_the_same_code_resumes_with_a_warning(run, tmp_path, monkeypatch):
    first, before = run(), contents(tmp_path, "*_fold*.json")
    monkeypatch.setattr(sksurvomics, "__version__", "9")
    with pytest.warns(UserWarning, match=r"sksurvomics \S+ to 9"):
        assert run().summary.equals(first.summary)
    assert before and contents(tmp_path, "*_fold*.json") == before


def test_a_fold_from_another_run_is_refused(run, tmp_path):
    run(output=tmp_path / "a")
    run(output=tmp_path / "b", random_state=1)
    shutil.copy(tmp_path / "b/os/m/os_shuffle0_fold0.json", tmp_path / "a/os/m")
    for call in partial(run, output=tmp_path / "a"), partial(Comparison.load, tmp_path / "a"):
        with pytest.raises(StaleResultsError):
            call()


def test_a_model_that_only_failed_can_be_mended(run, tmp_path):
    with pytest.warns(FitFailedWarning):
        run(models={"m": PenalizedCox(-1)})
    stored = json.loads((tmp_path / "model_scores.json").read_text())["m"]["os"]
    assert (stored["mean"], stored["status"]) == (None, "failed")
    assert run().summary.status["m"] == Comparison.load(tmp_path).summary.status["m"] == "ok"


def test_a_drawn_seed_is_kept(run, assert_same):
    assert_same(run(random_state=None), run(random_state=None))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("run.json", '{"format_version": 99}', "Upgrade"),
        ("run.json", '{"mine": 1}', "not written by sksurvomics"),
        ("model_scores.json", "{}", "would be overwritten"),
        ("os/design.json", "{}", "would be overwritten"),
        ("os/summary.csv", "mine", "would be overwritten"),
    ],
)
def test_other_files_are_never_overwritten(run, tmp_path, name, text, message):
    (tmp_path / "os").mkdir()
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        run()
    assert contents(tmp_path) == {tmp_path / name: text.encode()}


def test_format_1_still_opens():
    result = Comparison.load(Path(__file__).with_name("simulated_run_format_1"))
    assert result.summary.c_index.round(3).to_dict() == {"clinical": 0.686, "ridge": 0.484}
    assert len(result.held_out("ridge")) == result.cohort["n_patients"] == 24
    assert result.verdict() and result.methods()


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_old_run_keeps_its_numbers_and_claims_nothing_untested(release, run, tmp_path):
    stored = Path(__file__).parents[1] / "fixtures/releases" / release / "run"
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    before = contents(tmp_path / "os", "*.json")
    with pytest.raises(StaleResultsError, match="version of sksurvomics"):
        run()
    run(endpoint="new")
    result = Comparison.load(tmp_path, "os")
    assert contents(tmp_path / "os", "*.json") == before
    for name in "summary", "pairwise", "scores", "predictions":
        expected = pd.read_csv(stored / f"os/{name}.csv").drop(columns="error", errors="ignore")
        found = getattr(result, name).reset_index()[expected.columns]
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    assert result.added_value.empty and result.omics_information == "not tested"
    assert result.verdict().startswith("The omics was not tested for information.")
    assert "Nadeau" in result.methods() and "score test" not in result.methods()


@pytest.mark.parametrize("name", ["0.3.0", "single_split", "cohorts"])
def test_a_run_of_format_2_keeps_every_number(name, tmp_path):
    stored = Path(__file__).with_name("simulated_runs_format_2") / name
    if name == "0.3.0":
        stored = Path(__file__).parents[1] / "fixtures/releases/0.3.0/run"
    Comparison.load(stored).save(tmp_path)
    for result in Comparison.load(stored), Comparison.load(tmp_path):
        for path in stored.glob("*/*.csv"):
            expected = pd.read_csv(path).drop(columns="error", errors="ignore")
            found = getattr(result, path.stem).reset_index()
            if path.stem == "pooled":
                found = expected[["model", "score"]].merge(found)
            known = found[expected.columns].where(expected.notna())
            pd.testing.assert_frame_equal(known, expected, check_dtype=False)
        assert len(result.hazard_ratios) and len(result.characteristics) and result.methods()


def test_names_stay_text_in_paths_and_tables(run, omics, tmp_path):
    names, folder = ["../x", "=1+1", "Mine", "mine", "run.json", "x" * 300], tmp_path / "deep/run"
    X = omics[0].rename(index={"SIM-00000": "@SUM(A1)"})
    run(models=dict.fromkeys(names, PenalizedCox()), X=X, endpoint="../..", output=folder)
    assert all(folder in path.parents for path in contents(tmp_path, "*.json"))
    assert list(Comparison.load(folder, "../..").models) == names
    assert len({safe_name(name).lower() for name in [*names, "con", ""]} - {"con", ""}) == 8
    table = pd.read_csv(folder / safe_name("../..") / "predictions.csv")
    assert "'=1+1" in set(table.model) and "'@SUM(A1)" in set(table.patient)


def test_written_tables_keep_numbers_and_survive_an_error(tmp_path):
    path = tmp_path / "table.tsv"
    write_table(
        pd.DataFrame({"+a": [-1.5], "b": ["x\t=1"]}, index=pd.Index([" -2"], name="i")), path
    )
    with pytest.raises(ZeroDivisionError), atomic_path(path) as draft:
        draft.write_text("half")
        draft.write_text(1 / 0)
    assert list(tmp_path.iterdir()) == [path]
    assert pd.read_csv(path, sep="\t").to_dict("records") == [
        {"i": "' -2", "'+a": -1.5, "b": "x\t=1"}
    ]


def test_training_histories_inside_a_search(cohort, tmp_path):
    embed = DLVPM(n_components=2, width=4, max_epochs=2, validation_fraction=0.2, burn_in=1)
    pipeline = make_pipeline(ViewScaler(), embed, PenalizedCox())
    grid, one = {"penalizedcox__alpha": [3]}, [(range(40), range(40, 75))]
    search = RandomizedSearchCV(pipeline, grid, n_iter=1, cv=one)
    result = compare({"m": search}, *cohort.to_xy("os"), cv=2, output=tmp_path)
    history = result.histories["m"]
    assert history[["fold", "epoch"]].values.tolist() == [[0, 1], [0, 2], [1, 1], [1, 2]]
    assert history[["step", "best_epoch", "burn_in"]].values.tolist() == [["dlvpm", 2, 1]] * 4
    assert result.best_params["m"].penalizedcox__alpha.tolist() == [3, 3]
    assert Comparison.load(tmp_path).histories["m"].equals(history)


def test_descriptions_follow_code_and_ignore_addresses():
    def selecting(genes):
        return FunctionTransformer(lambda X: X[genes])

    def search(high, n_jobs=None):
        return RandomizedSearchCV(PenalizedCox(), {"alpha": stats.uniform(0, high)}, n_jobs=n_jobs)

    def user_class(body):
        namespace = {"__name__": "__main__", "PenalizedCox": PenalizedCox}
        exec(f"class Mine(PenalizedCox):\n def predict(self, X): return {body}", namespace)
        return namespace["Mine"]()

    for make, a, b in [
        (selecting, ["a"], ["b"]),
        (search, 1, 2),
        (user_class, "X", "-X"),
        (lambda x: FunctionTransformer(partial(np.clip, max=x)), 1, 2),
        (lambda x: PenalizedCox(penalty_factor=np.r_[np.ones(5000), x, np.ones(5000)]), 1, 2),
        (lambda x: PenalizedCox(views={"rna": slice(x)}), 1, 2),
        (FunctionTransformer, np.log1p, np.sqrt),
        (FunctionTransformer, np.sort, np.cumsum),
        (FunctionTransformer, lambda X: X + 1, lambda X: X + 2),
    ]:
        first = describe(make(a))
        np.random.random()
        assert first == describe(make(a)) != describe(make(b))
        assert "0x" not in json.dumps(first)
    assert describe(search(1)) == describe(search(1, n_jobs=2))


def test_the_digest_of_a_table_ignores_its_layout(xy):
    X = xy[0]
    assert table_digest(X) == table_digest(pd.concat([X[column] for column in X], axis=1))
    assert table_digest(X) != table_digest(X.replace("III", "IV"))


def test_a_class_is_described_with_the_helpers_that_it_calls():
    def described(result):
        space = {"__name__": "__main__"}
        exec(f"def helper(X): return {result}", space)
        exec("class Mine:\n def predict(self, X): return helper(X), Mine", space)
        return describe(space["Mine"])

    assert described("X") == described("X") != described("-X")
