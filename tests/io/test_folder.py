import gzip
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from sksurvomics import (
    Cohort,
    ViewScaler,
    align_features,
    make_model,
    read_cohort,
    write_cohort,
)
from sksurvomics.core.cohort import ReadWarning
from sksurvomics.io import open_cohort
from sksurvomics.io.tables import files as _files


def test_write_then_read(cohort, tmp_path):
    write_cohort(cohort, tmp_path)
    X, y = read_cohort(tmp_path).to_xy("os")
    expected, outcome = cohort.to_xy("os")
    pd.testing.assert_frame_equal(
        X, expected, check_like=True, check_dtype=False, check_categorical=False
    )
    np.testing.assert_array_equal(y, outcome)
    with pytest.raises(FileExistsError):
        write_cohort(cohort, tmp_path)


def test_numbered_categories_read_back_as_categories(cohort, tmp_path):
    clinical = cohort.views["clinical"]
    site = pd.Series(np.arange(len(clinical)) % 3, clinical.index)
    clinical = clinical.assign(site=site.astype("category"), arm=site.astype(str), nodes=site)
    write_cohort(Cohort({"clinical": clinical}, cohort.outcomes), tmp_path)
    categories = read_cohort(tmp_path).to_x().select_dtypes("category")
    assert list(categories) == [f"clinical__{name}" for name in ("sex", "stage", "site", "arm")]


def test_only_views_that_read_back_are_written(cohort, tmp_path):
    for name in "clinical_labs", "survival", "outcome", "a/b":
        with pytest.raises(ValueError, match=f"Rename the view '{name}'"):
            write_cohort(Cohort({name: cohort.views["rna"]}), tmp_path)
    write_cohort(Cohort({"miRNA": cohort.views["rna"]}, cohort.outcomes), tmp_path)
    assert list(read_cohort(tmp_path).views) == ["mirna"]


def test_the_cdr_in_a_plain_folder_does_not_make_it_xena(folder, tables, assert_same):
    place = folder({"outcome.csv": None, "TCGA-CDR.csv": tables["outcome.csv"]})
    assert_same(open_cohort(place, outcome="TCGA-CDR.csv"), read_cohort(folder()))


@pytest.mark.parametrize(
    "text", ["id,G\nX1,1\nX2,2\n", "patient_id,G\nX1,1\n", "gene,X1,X2\nG,1,2\n"]
)
def test_no_patient_in_common_shows_an_id_from_each(folder, text):
    with pytest.raises(ValueError, match=r"rna\.csv.*no patient ID in common.*'X1'.*'007'"):
        read_cohort(folder({"rna.csv": text}))


def test_lost_leading_zeros_are_reported_not_guessed(folder, tables):
    changes = {"outcome.csv": tables["outcome.csv"].replace("\n7,", "\n08,")}
    with pytest.warns(ReadWarning, match="'8' is not .*'08'"):
        cohort = read_cohort(folder(changes | {"rna.csv": "patient_id,G\n8,1\nP-3,2\n"}))
    assert not cohort.coverage.loc["08", "rna"]


def test_ids_respelled_by_r_or_by_case(folder):
    rna = read_cohort(folder({"rna.csv": "gene,p.3,X007\nG,1,2\n"})).views["rna"]
    assert rna["G"].to_dict() == {"P-3": 1, "007": 2}


def test_barcodes_keep_the_primary_tumour(folder):
    samples = [
        "A1-0001-11A",
        "A1-0001-06A",
        "A1-0001-01B",
        "A1-0001-01A",
        "A1-0002-11A",
        "A1-0003-06A",
    ]
    files = {
        "outcome.csv": "id,os_time,os_event\n"
        + "".join(f"TCGA-A1-000{i},5,1\n" for i in (1, 2, 3)),
        "rna.csv": f"gene,{','.join('TCGA-' + s for s in samples)}\nG,1,2,3,4,5,6\n",
    }
    rna = read_cohort(folder(base=files)).views["rna"]
    assert rna["G"].to_dict() == {"TCGA-A1-0001": 4, "TCGA-A1-0003": 6}


def test_repeated_genes_are_averaged_and_annotations_ignored(folder):
    text = (
        "Hugo_Symbol,Entrez_Gene_Id,Band,7,007\nA,1,1p,1,NA\nB,2,2q,5,6\nA,1,1p,3,4\n,44,Xp,7,8\n"
    )
    rna = read_cohort(folder({"rna.csv": text})).views["rna"]
    assert rna.to_dict("list") == {"A": [2, 4], "B": [5, 6], "44": [7, 8]}


def test_numbered_patients_and_genes_need_the_option(folder):
    files = {
        "outcome.csv": "id,os_time,os_event\n1,5,1\n2,6,0\n",
        "rna.csv": ",1,2\n1,0,3\n2,4,0\n",
    }
    with pytest.raises(ValueError, match="patients_in="):
        read_cohort(folder(base=files))
    for side, expected in ("rows", 3), ("columns", 4):
        assert (
            read_cohort(folder(base=files), patients_in=side).views["rna"].loc["1", "2"] == expected
        )


def test_stray_files_neither_break_nor_enter(folder, tables, assert_same):
    quiet = {
        "SOURCE.md": "# Origin",
        "README.txt": "Hello, reader",
        "~$clinical.xlsx": b"\0lock",
        ".~lock.rna.csv#": "me",
        "._rna.csv": b"\0\5",
        "__MACOSX/._rna.csv": b"\0",
        "run/os/predictions.csv": "patient,risk\n7,1\n",
    }
    reported = {
        "rna (1).csv": tables["rna.csv"],
        "predictions.csv": "patient,score\n7,1\n",
        "new.csv": "patient_id,risk,survival_365\n7,1,0.5\n",
        "todo.txt": "ask the lab, then rerun\nsend slides\n",
        "line.txt": "sent on 3 May",
        "relapse.csv": "patient_id,first\n7,1\n",
        "protein.xls": b"\0",
    }
    with pytest.warns(ReadWarning) as caught:
        cohort = read_cohort(folder(quiet | reported))
    assert_same(cohort, read_cohort(folder()))
    assert {note.source for note in cohort.notes if note.kind == "dropped"} == set(reported)
    assert all(name in str(caught[0].message) for name in reported)


def test_row_numbers_are_never_ids(folder):
    files = {
        "outcome.csv": '"",who,os_time,os_event\n1,a,5,1\n2,b,6,0\n',
        "rna.csv": ",Unnamed: 0,who,G\n1,0,b,20\n2,1,a,10\n",
    }
    assert read_cohort(folder(base=files)).views["rna"].to_dict() == {"G": {"a": 10, "b": 20}}
    with pytest.raises(ValueError, match="never joined by position"):
        read_cohort(folder({"outcome.csv": ",os_time,os_event\n1,5,1\n2,6,0\n"}, files))


def test_gdc_survival_columns_and_a_maf(folder):
    files = {
        "clinical.tsv": "case_id\tvital_status\tdays_to_death\tdays_to_last_follow_up\n"
        "a\tDead\t50\t20\nb\tAlive\t'--\t70\n",
        "mutation.maf": "Hugo_Symbol\tVariant_Classification\tTumor_Sample_Barcode\n"
        "KRAS\tSilent\ta\nKRAS\tMissense_Mutation\tb\n",
    }
    X, y = read_cohort(folder(base=files)).to_xy("os")
    assert X.to_dict("list") == {"mutation__KRAS": [0, 1]}
    assert y.tolist() == [(True, 50), (False, 70)]


def test_choosing_tables(folder, tables):
    place = folder({"rna.tsv": tables["rna.csv"], "fu.csv": "n,futime,fustat\n7,9,1\n"})
    with pytest.raises(ValueError, match=r"rna\.csv and rna\.tsv are both"):
        read_cohort(place)
    with pytest.raises(ValueError, match="unknown view 'dna'"):
        read_cohort(place, views=["dna"])
    options = {"outcome": "fu.csv", "endpoints": {"OS": ("futime", "fustat")}}
    cohort = read_cohort(place, views={"expr": "rna.tsv"}, **options)
    assert list(cohort.views) == ["expr"]
    assert cohort.outcomes.to_numpy().tolist() == [[9, 1]]


def test_outcomes_inside_the_clinical_table(folder):
    text = "id,age,OS_MONTHS,OS_STATUS,smoking_years,smoking_status\n7,50,12,1:DECEASED,3,former\n"
    place = folder({"outcome.csv": None, "clinical.csv": text})
    cohort = read_cohort(place)
    assert cohort.outcomes.to_dict("list") == {"os_time": [365.25], "os_event": [1]}
    assert list(cohort.views["clinical"]) == ["age", "smoking_years", "smoking_status"]
    assert (cohort.time_unit, read_cohort(folder()).time_unit) == ("days", None)
    assert read_cohort(place, views=["rna"]).endpoints == ["os"]


def test_new_patients_without_outcomes(cohort, tmp_path):
    X, y = cohort.to_xy("os")
    model = make_model("linear-cox").fit(X, y)
    rna = cohort.views["rna"].iloc[:5, ::-1].assign(extra=1.0).rename(columns=str.swapcase)
    rna.T.to_csv(tmp_path / "RNA.tsv", sep="\t", index_label="")
    with pytest.raises(ValueError, match="patients_in="):
        read_cohort(tmp_path)
    new = open_cohort(tmp_path, features=model.feature_names_in_, decimal=None).to_x()
    expected = X.loc[new.index].copy()
    expected.loc[:, ~X.columns.str.startswith("rna")] = np.nan
    np.testing.assert_allclose(model.predict(align_features(model, new)), model.predict(expected))

    rna.iloc[:, 1:].to_csv(tmp_path / "RNA.tsv", sep="\t")
    new = read_cohort(tmp_path, features=model.feature_names_in_).to_x()
    with pytest.raises(ValueError, match=cohort.views["rna"].columns[-1]):
        align_features(model, new)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_of_the_folder(folder, assert_same, tmp_path, kind):
    place = folder()
    archive = shutil.make_archive(tmp_path / "study", kind, place.parent, place.name)
    assert_same(open_cohort(archive), read_cohort(place))


def test_unknown_source_lists_the_datasets(tmp_path):
    with pytest.raises(FileNotFoundError, match="tcga-kirc"):
        open_cohort(tmp_path / "nothing")


def test_many_batches_and_a_late_flaw(folder, monkeypatch):
    monkeypatch.setattr(_files, "BLOCK", 500)
    values = np.random.default_rng(0).normal(size=(400, 3)).astype(np.float32)
    values[::7, 1] = np.nan
    text = (
        pd.DataFrame(values, columns=["7", "007", "P-3"]).rename("G{}".format).to_csv(na_rep="NA")
    )
    np.testing.assert_array_equal(read_cohort(folder({"rna.csv": text})).views["rna"], values.T)
    with pytest.raises(ValueError, match="line 402, column '007'"):
        read_cohort(folder({"rna.csv": text + "LAST,1,oops,3\n"}))


def test_limits(folder, monkeypatch, tmp_path):
    text = "gene,7,007\n" + "G,1.5,2.5\n" * 300_000
    monkeypatch.setattr(_files, "PROJECT_AFTER", 2**18)
    with monkeypatch.context() as patch:
        patch.setattr(_files, "MAX_CELLS", 500_000)
        # The flaw at the end is never reached: the refusal comes from the start of the file.
        with pytest.raises(ValueError, match="past the limit of 500,000"):
            read_cohort(folder({"rna.csv": text.encode() + b"\xff"}))
    monkeypatch.setattr(_files, "MAX_BYTES", 2**20)
    with pytest.raises(ValueError, match=r"rna\.csv\.gz unpacks to more than"):
        read_cohort(folder({"rna.csv": None, "rna.csv.gz": gzip.compress(text.encode())}))
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rna.csv", text)
    with pytest.raises(ValueError, match=r"big\.zip unpacks to more than"):
        read_cohort(tmp_path / "big.zip")


def test_real_cohort_equals_pandas(real_data):
    place = real_data / "cohorts" / "tcga_lihc"
    tables = {
        f.name.split(".")[0]: pd.read_csv(f, index_col=0) for f in sorted(place.glob("*.csv*"))
    }
    outcomes = tables.pop("outcome")
    (X, y), (expected, outcome) = (
        read_cohort(place).to_xy("os"),
        Cohort(tables, outcomes).to_xy("os"),
    )
    pd.testing.assert_frame_equal(X, expected, check_dtype=False)
    np.testing.assert_array_equal(y, outcome)


def test_a_dash_beside_a_plus_is_a_result(folder):
    text = "patient_id,er,her2,sex\n007,+,2+,-\n7,-,–,male\nP-3,,3+,male\n"
    clinical = read_cohort(folder({"clinical.csv": text})).views["clinical"].fillna("")
    assert clinical.to_numpy().tolist() == [["+", "2+", ""], ["-", "-", "male"], ["", "3+", "male"]]


@pytest.mark.parametrize("word", ["-", "None"])
def test_one_new_patient_is_read_as_in_the_whole_cohort(folder, word):
    header = "patient_id,marker,size\n"
    rows = [f"7,{word},{word}\n", f"007,{word},3\n", "P-3,+,1\n", "P-4,+,8\n"]
    X = read_cohort(folder({"clinical.csv": header + "".join(rows)})).to_x("clinical")
    scaler = ViewScaler().fit(X)
    new = read_cohort(folder(base={"clinical.csv": header + rows[0]}), features=list(X)).to_x()
    pd.testing.assert_frame_equal(scaler.transform(new), scaler.transform(X).loc[["7"]])


def test_statuses_that_run_the_other_way(folder):
    place = folder({"outcome.csv": "patient_id,days,alive\n007,5,yes\n7,9,no\n"})
    outcomes = read_cohort(place, endpoints={"os": ("days", "alive")}).outcomes
    assert outcomes["os_event"].tolist() == [0, 1]
    place = folder({"outcome.csv": "patient_id,os_time,os_status\n007,5,1:LIVING\n7,9,0:DEAD\n"})
    with pytest.raises(ValueError, match="1:LIVING"):
        read_cohort(place)
    outcomes = read_cohort(place, status_codes={"1:LIVING": 0, "0:DEAD": 1}).outcomes
    assert outcomes["os_event"].tolist() == [0, 1]


def test_a_stated_id_column_is_used_and_a_mistyped_one_is_named(folder):
    files = {
        "outcome.csv": "patient_id,Code,os_time,os_event\na,x,5,1\nb,y,6,0\n",
        "rna.csv": "patient_id,Code,G\na,y,1\nb,x,2\n",
    }
    cohort = read_cohort(folder(base=files), id_column="code")
    assert cohort.views["rna"]["G"].to_dict() == {"x": 2, "y": 1}
    assert "id_column=" not in {note.source for note in cohort.notes}
    with pytest.warns(UserWarning, match="no table has a column 'Cdoe'"):
        read_cohort(folder(), id_column="Cdoe")
