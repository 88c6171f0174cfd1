"""Files that could be read wrongly without a word, by the kind of fault."""

import gzip
import zipfile

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest

from sksurvomics import Cohort, read_cbioportal, read_cohort
from sksurvomics.core.cohort import ReadWarning
from sksurvomics.io.patients.samples import Kind, kind_of
from sksurvomics.io.tables import files as _files

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
IDS = pd.Index(list("abcdef"), name="patient_id")
DEAD = np.array([1, 0, 0, 1, 0, 0])
MONTHS = np.array([3.5, 10, 22.1, 7, 40, 61.3])
VITAL = np.where(DEAD, "Dead", "Alive")
STUDY = {
    "data_clinical_patient.txt": "PATIENT_ID|OS_MONTHS|OS_STATUS\n"
    + "".join(f"{p}|{i + 1}|{i % 2}:x\n" for i, p in enumerate("ABCD")),
    "data_clinical_sample.txt": "PATIENT_ID|SAMPLE_ID\nA|A1\nB|B1\nC|C1\nD|D1\n",
    "case_lists/cases_sequenced.txt": "stable_id: x_sequenced\ncase_list_ids: A1|B1|C1|D1\n",
}
MAF = "Hugo_Symbol|Entrez_Gene_Id|Variant_Classification|Tumor_Sample_Barcode|Validation_Status\n"


@pytest.fixture
def read(folder):
    """Read a folder of frames, or of text with '|' for a tab."""

    def read_files(files, **options):
        texts = {
            name: table.replace("|", "\t") if isinstance(table, str) else table.to_csv()
            for name, table in files.items()
        }
        return read_cohort(folder(base=texts), **options)

    return read_files


def clinical(**columns):
    return {"clinical.csv": pd.DataFrame({"age": np.arange(50, 56)} | columns, IDS)}


def with_outcome(**files):
    outcome = pd.DataFrame({"os_time": MONTHS, "os_event": DEAD}, IDS)
    return {"outcome.csv": outcome} | {f"{name}.tsv": table for name, table in files.items()}


# Sources that disagree


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("agreeing", "contradicting"),
    [
        ({"censorship": 1 - DEAD}, {"censorship": DEAD}),
        ({"os_event": DEAD}, {"os_event": np.r_[DEAD[:-1], 1]}),
        ({"OS": DEAD, "alive": 1 - DEAD}, {"OS": 1 - DEAD}),
        ({"os_days": (MONTHS * 30).round()}, {"os_days": MONTHS}),
        ({"os_time": MONTHS / 12}, {"os_time": MONTHS[::-1]}),
        ({"os_unit": "Months"}, {"os_unit": "days"}),
    ],
)
def test_columns_of_one_endpoint_must_agree(read, agreeing, contradicting, step):
    def files(columns):
        columns = {"os_months": MONTHS, "vital_status": VITAL} | columns
        return clinical(**dict(list(columns.items())[::step]))

    assert read(files(agreeing)).outcomes["os_event"].tolist() == DEAD.tolist()
    with pytest.raises(ValueError, match=f"(?s)(?=.*contradicts).*{next(iter(contradicting))}"):
        read(files(contradicting))


def test_naming_the_columns_settles_a_contradiction(read):
    files = clinical(os_months=MONTHS, vital_status=VITAL, censorship=DEAD)
    cohort = read(files, endpoints={"os": ("os_months", "vital_status")})
    assert cohort.outcomes["os_event"].tolist() == DEAD.tolist()


def test_the_outcome_table_outranks_the_clinical_one_unless_it_is_reversed(read):
    with pytest.warns(ReadWarning, match="'vital_status' contradicts 'os_event'.*'a'"):
        cohort = read(with_outcome() | clinical(vital_status=["Alive", *VITAL[1:]]))
    assert cohort.outcomes["os_event"].tolist() == DEAD.tolist()
    with pytest.raises(ValueError, match="contradicts 'os_event' for 6 of 6"):
        read(with_outcome() | clinical(dead=1 - DEAD))


def test_a_portals_own_columns_outrank_its_others(read):
    text = "PATIENT_ID|AGE|VITAL_STATUS|OS_MONTHS|OS_STATUS\n"
    text += "A|50|Dead|1|0:LIVING\nB|51|Dead|2|1:DECEASED\nC|52|Alive|3|0:LIVING\n"
    with pytest.warns(ReadWarning, match="'VITAL_STATUS' contradicts 'OS_STATUS'.*'A'"):
        assert read({"data_clinical_patient.txt": text}).outcomes["os_event"].tolist() == [0, 1, 0]


def test_days_in_a_column_of_months(read):
    with pytest.raises(ValueError, match="over 125 years"):
        read(clinical(os_months=MONTHS * 300, os_event=DEAD))


# Samples are not patients

SAMPLES = pd.DataFrame(
    {
        "patient_id": list("aaabbcc"),
        "sample_type": [
            "Relapse",
            "normal",
            "Primary",
            "Xenograft",
            "Metastasis",
            "Normal",
            "Tumor",
        ],
        "os_time": [5, 5, 5, 6, 6, 7, 7],
        "os_event": 1,
    },
    pd.Index([f"s{i}" for i in range(7)], name="sample_id"),
)
RNA = pd.DataFrame({"G": np.arange(7.0)}, SAMPLES.index)


@pytest.mark.parametrize(
    "way", ["columns", "stated", "beside", "no sample ID", "outcome", "mudata"]
)
def test_one_sample_stands_for_a_patient(read, way):
    by_patient = SAMPLES.groupby("patient_id")[["os_time", "os_event"]].first()
    if way == "mudata":
        mdata = mudata.MuData({"rna": anndata.AnnData(RNA, obs=SAMPLES.iloc[:, :2])})
        mdata.obs = mdata.obs.join(SAMPLES.iloc[:, 2:])
        cohort = Cohort.from_mudata(mdata)
    elif way in ("beside", "no sample ID"):
        rna = RNA.join(SAMPLES.iloc[:, :2])
        rna = rna if way == "beside" else rna.set_index("patient_id")
        cohort = read({"outcome.csv": by_patient, "rna.csv": rna})
    else:
        name = "outcome.csv" if way == "outcome" else "clinical.csv"
        cohort = read(
            {name: SAMPLES, "rna.csv": RNA.T}, id_column="sample_id" if way == "stated" else None
        )
    X, y = cohort.to_xy("os")
    assert X["rna__G"].to_dict() == {"a": 2, "b": 4, "c": 6}
    assert y["time"].tolist() == [5, 6, 7]


def test_assays_with_sample_ids_of_their_own(read):
    sheet = "sample_id|patient_id|sample_type\nr1|a|Primary\np1|a|Primary\nr2|b|Primary\n"
    sheet += "p2|b|Metastasis\nr3|c|Primary\np3|c|Primary\n"
    files = {"rna": "gene|r1|r2|r3\nG|1|2|3\n", "protein": "gene|p1|p2|p3\nP|4|5|6\n"}
    views = read(with_outcome(clinical=sheet, **files)).views
    assert views["rna"]["G"].to_dict() == {"a": 1, "b": 2, "c": 3}
    assert views["protein"]["P"].to_dict() == {"a": 4, "c": 6}


def test_barcodes_in_mudata():
    ids = ["TARGET-20-PAAAAA-04A", "TARGET-20-PAAAAA-09A", "TCGA-AA-0001-11A", "TCGA-AA-0001-01A"]
    mdata = mudata.MuData({"rna": anndata.AnnData(pd.DataFrame({"G": [1.0, 2, 3, 4]}, ids))})
    rna = Cohort.from_mudata(mdata).views["rna"]
    assert rna["G"].to_dict() == {"TARGET-20-PAAAAA": 2, "TCGA-AA-0001": 4}


def test_one_sample_each_keeps_the_users_ids(read):
    table = SAMPLES.iloc[[2, 4, 6]].drop(columns="sample_type")
    cohort = read({"clinical.csv": table, "rna.csv": RNA}, id_column="sample_id")
    assert cohort.to_xy("os")[0].index.tolist() == ["s2", "s4", "s6"]


def test_samples_and_patients_that_are_numbered_alike(read):
    outcome = "patient_id|os_time|os_event\n1|10|1\n2|20|1\n3|30|1\n"
    files = {"outcome.tsv": outcome, "clinical.tsv": "patient_id|sample_id\n1|3\n2|1\n3|2\n"}
    by_patient = {"rna.tsv": "gene|1|2|3\nG|1|2|3\n"}
    assert read(files | by_patient).views["rna"]["G"].to_dict() == {"1": 1, "2": 2, "3": 3}
    files["clinical.tsv"] = "patient_id|sample_id\n1|1\n1|2\n2|3\n3|4\n"
    X, y = read(files | {"rna.tsv": "gene|1|2|3|4\nG|1|2|3|4\n"}).to_xy("os")
    assert (X["rna__G"].tolist(), y["time"].tolist()) == ([1, 3, 4], [10, 20, 30])
    with pytest.raises(ValueError, match="could be patients or samples"):
        read(files | by_patient)


def test_a_folder_of_ones_own_is_not_taken_for_a_portals(read):
    files = clinical(os_time=MONTHS, os_event=DEAD, bmi=MONTHS[::-1])
    files |= {"rna.FPKM.txt": "gene|a|b\nG|1|2\n", "raw/gdc_sample_sheet.tsv": "File ID\n1\n"}
    assert "bmi" in read(files | {f"raw/{n}": text for n, text in STUDY.items()}).views["clinical"]


def test_tables_must_agree_on_whose_a_sample_is(read):
    swapped = SAMPLES.assign(patient_id=list("aaabccc"))[["patient_id"]]
    with pytest.raises(ValueError, match="sample 's4' to another patient"):
        read({"outcome.csv": SAMPLES, "clinical.csv": swapped, "rna.csv": RNA})


def test_kinds_of_sample():
    kinds = {
        Kind.PRIMARY: ["Primary Tumor", "non-metastatic primary", "primary, later relapsed"],
        Kind.UNSTATED: [
            "abnormal",
            "Normal-like",
            "cytogenetically normal AML",
            "tumor, paired with normal",
        ],
        Kind.METASTASIS: ["Additional Metastatic", "metastasis of a primary"],
        Kind.LATER: ["Additional - New Primary", "Bone Marrow, Post-treatment", "Local Recurrence"],
        Kind.MODEL: ["Primary Xenograft Tissue", "CellLine"],
        Kind.UNUSABLE: ["Blood Derived Normal", "Peritumoral", "non_tumor"],
    }
    assert {
        kind: [w for w in words if kind_of(w) == kind] for kind, words in kinds.items()
    } == kinds


# A name is not an identity


@pytest.mark.parametrize(
    ("view", "header", "rows", "expected"),
    [
        (
            "cnv",
            "Descriptor",
            ["8q24.21", "8q24.21", "9p21"],
            {"8q24.21#1": 1, "8q24.21#2": 2, "9p21": 4},
        ),
        ("cnv", "gene|start", ["MYC|5", "MYC|9", "RB1|7"], {"MYC|5": 1, "MYC|9": 2, "RB1": 4}),
        ("protein", "gene", ["AKT1", "AKT1", "RB1"], {"AKT1#1": 1, "AKT1#2": 2, "RB1": 4}),
        ("rna", "gene", ["AKT1", "AKT1", "RB1"], {"AKT1": 1.5, "RB1": 4}),
        (
            "rna",
            "symbol|entrez_id",
            ["1-Mar|64757", "1-Mar|55016", "RB1|"],
            {"1-Mar|64757": 1, "1-Mar|55016": 2, "RB1": 4},
        ),
        ("rna", "symbol|entrez_id", ["MLL2|8085", "KMT2D|8085", "RB1|0"], {"KMT2D": 1.5, "RB1": 4}),
        (
            "rna",
            "probe|entrez_id",
            ["1_at|8085", "2_at|8085", "3_at|1"],
            {"1_at": 1, "2_at": 2, "3_at": 4},
        ),
        ("mutation", "gene", ["MLL2", "KMT2D", "MLL3"], {"KMT2D": 2, "MLL3": 4}),
    ],
)
def test_which_rows_are_one_feature(read, view, header, rows, expected):
    text = f"{header}|a|b\n" + "".join(f"{row}|{2**i}|0\n" for i, row in enumerate(rows))
    assert read(with_outcome(**{view: text})).views[view].loc["a"].to_dict() == expected


def test_merged_batches_and_split_calls(read):
    rna = read(with_outcome(rna="patient_id|MLL2|KMT2D\na|1|\nb||2\n")).views["rna"]
    assert rna.to_dict("list") == {"KMT2D": [1, 2]}
    cnv = read(STUDY | {"data_cna.txt": "Hugo_Symbol|A1|B1\nMLL2|-2|0\nKMT2D|0|1\n"}).views["cnv"]
    assert cnv.to_dict("list") == {"KMT2D": [-2, 1]}


def test_a_fitted_models_names_are_kept(read):
    files = with_outcome(cnv="band|a|b\n8q24|1|0\n8q24|2|0\n")
    assert read(files, features=["cnv__8q24"]).views["cnv"].loc["a"].to_dict() == {"8q24": 1.5}
    peaks = ["cnv__8q24#1", "cnv__8q24#2"]
    assert list(read({"cnv.tsv": "gene|a\n8q24|1\n8q24|1\n"}, features=peaks).to_x()) == peaks
    maf = {"data_mutations.txt": MAF + "KMT2D|0|Missense_Mutation|A1\n"}
    mutation = read(STUDY | maf, features=["mutation__MLL2", "mutation__RB1"]).views["mutation"]
    assert mutation.loc["A"].to_dict() == {"MLL2": 1, "RB1": 0}


def test_new_patients_under_other_names_for_the_view_and_its_genes(read):
    files = {"expression.tsv": "|new\nENSG00000141510.17|1\n1956|2\n"}
    X = read(files, features=["rna__TP53", "rna__EGFR"]).to_x()
    assert X.to_dict("index") == {"new": {"rna__ENSG00000141510.17": 1, "rna__1956": 2}}


def test_one_gene_in_a_maf_under_a_former_name_or_its_id(read):
    calls = [
        "MLL2|0|Nonsense_Mutation|A1",
        "KMT2D|8085|Splice_Site|B1",
        "Unknown|8085|RNA|C1",
        "KMT2D|8085|RNA|D1|Redacted",
    ]
    mutation = read(STUDY | {"data_mutations.txt": MAF + "\n".join(calls)}).views["mutation"]
    assert mutation.to_dict("list") == {"KMT2D": [1, 1, 1, 0]}


# Not measured is not zero


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a|b|c\n1.5|2|3\n4.5|5|7\n", "no column of feature names"),
        ("a|b|c\n15|2|3\n45|5|7\n", "no column of feature names"),
        ("|a|b|c\n" + "".join(f"{i}|1|2|{i}\n" for i in range(5)), "no column of feature names"),
        ("gene|a|b|c\nG|0|0|0\nH|1|1|1\n", "is constant"),
        ("gene|a|b|c\nG|NA|NA|NA\n", "has no values"),
    ],
)
def test_a_view_that_says_nothing_is_an_error(read, text, message):
    with pytest.raises(ValueError, match=rf"rna\.tsv.*{message}"):
        read(with_outcome(rna=text))


def test_a_maf_of_other_samples_is_no_view_of_zeros(read):
    with pytest.raises(ValueError, match="is constant"):
        read(STUDY | {"data_mutations.txt": MAF + "TP53|7157|Missense_Mutation|A1-DNA\n"})


def test_a_panel_without_its_gene_list(read):
    files = {
        "data_mutations.txt": MAF + "TTN|0|RNA|A1\nTP53|0|RNA|A1\nTP53|0|RNA|C1\n",
        "data_gene_panel_matrix.txt": "SAMPLE_ID|mutations\nA1|NA\nB1|WES\nC1|SMALL\nD1|SMALL\n",
    }
    mutation = read(STUDY | files).views["mutation"].fillna(-9)
    assert mutation.to_dict("list") == {"TP53": [1, 0, 1, 0], "TTN": [1, 0, -9, -9]}


def test_an_absent_row_of_a_long_table_is_not_zero(read):
    rna = read(with_outcome(rna="sample_id|gene|value\na|G|5\na|H|6\nb|G|7\n")).views["rna"]
    np.testing.assert_array_equal(rna, [[5, 6], [7, np.nan]])


def test_summaries_of_a_counter_are_no_genes(read):
    files = with_outcome(
        rna="gene|a|b\nN_unmapped|9|8\nG|1|2\n__no_feature|9|8\n",
        x="id|G|__ambiguous\na|1|9\nb|2|8\n",
    )
    assert [list(view) for view in read(files).views.values()] == [["G"], ["G"]]


# Leaks


@pytest.mark.parametrize("kind", ["ages", "whole years", "days", "calendar"])
def test_a_time_that_is_the_difference_of_two_columns(cohort, kind):
    years = cohort.outcomes["os_time"] / 365.25
    first = cohort.views["clinical"]["age"] + np.random.default_rng(0).random(len(years))
    columns = {
        "ages": {"first": first, "second": first + years},
        "whole years": {"first": first // 1, "second": (first + years) // 1},
        "days": {"first": first, "second": (first + years) * 365.25},
        "calendar": {"first": first + 1950, "second": (first + 1950 + years)[::2]},
    }[kind]
    table = pd.DataFrame(columns).assign(risk=cohort.true_risk, twin=first + 0.1)
    kept = Cohort({"clinical": table}, cohort.outcomes).views["clinical"]
    assert list(kept) == ["first", "risk", "twin"]


def test_pairs_of_noise_stay():
    rng = np.random.default_rng(0)
    for n in 15, 20, 40:
        outcomes = pd.DataFrame({"os_time": rng.exponential(size=n) ** 3, "os_event": 1})
        table = pd.DataFrame(rng.lognormal(size=(n, 50))).mask(rng.random((n, 50)) < 0.1)
        assert Cohort({"clinical": table}, outcomes).views["clinical"].shape == table.shape


def test_a_baseline_assay_is_not_follow_up_by_its_name(read):
    screen = "patient_id|DrugA|DrugB\na|1|2\nb|3|4\n"
    assays = dict.fromkeys(
        ["drug_response", "splicing_events", "cell_survival_assay", "immune_response"], screen
    )
    later = {"relapse_rna": screen, "dose_response": screen.replace("DrugB", "best_response")}
    assert set(read(with_outcome(**assays, **later)).views) == set(assays)


def test_cells_that_carry_their_keys(read):
    text = "id|characteristics_ch1|characteristics_ch1.1|grade:ch1\n"
    text += "a|grade: 2|vital status: dead|2\nb|Stage: II|grade: 3|3\n"
    table = read(with_outcome(clinical=text)).views["clinical"].fillna("")
    assert table.to_dict("list") == {"grade": [2, 3], "stage": ["", "II"]}


# One bad cell


def test_a_bad_cell_stops_only_its_own_endpoint(read):
    files = clinical(
        os_time=MONTHS,
        os_event=DEAD,
        pfs_time=["soon", -1, 3, -2, 5, 6],
        pfs_event=[1, 1, 1, 1, "?!", 0],
    )
    cohort = read(files)
    assert len(cohort.to_xy("os")[1]) == 6
    with pytest.raises(ValueError, match=r"(?s)line 6.*'\?!'.*line 2.*'soon'.*line 3.*line 5"):
        cohort.to_xy("pfs")
    cohort = read(files, drop_impossible_times=True, status_codes={"?!": None})
    assert cohort.to_xy("pfs")[0].index.tolist() == ["c", "f"]


def test_every_bad_cell_is_listed(read):
    with pytest.raises(ValueError, match=r"line 2 \(b: 'x'\), line 4 \(a: 'y'\)"):
        read(with_outcome(rna="gene|a|b\nG|1|x\nH|2|3\nI|y|4\n"))
    with pytest.raises(ValueError, match=r"line 2, line 4\."):
        read(with_outcome(rna="gene|a|b\nG|1\nH|2|3\nI|4\nJ|5|6\nK|5|6\n"))


def test_exact_repeats_are_one_row(read):
    text = "patient_id|G|H\na|1|\nb|2|3\na|1|\n"
    files = with_outcome(clinical=text, rna=text, cnv="gene|a|b|a\nG|1|2|1\nG|1|2|1\n")
    assert [view["g" if "g" in view else "G"].tolist() for view in read(files).views.values()] == [
        [1, 2]
    ] * 3
    with pytest.raises(ValueError, match="'a' are duplicates"):
        read(with_outcome(rna=text.replace("a|1|\nb", "a|7|\nb")))


def test_ids_saved_as_decimals(read):
    outcome = "id|os_time|os_event\n1|5|1\n2|6|0\nx|7|0\n"
    cohort = read({"outcome.tsv": outcome, "rna.tsv": "gene|2.0|1.0|x\nG|1|2|3\n"})
    assert cohort.views["rna"]["G"].to_dict() == {"2": 1, "1": 2, "x": 3}
    cohort = read({"outcome.tsv": "id|os_time|os_event\n1.0|5|1\n", "rna.tsv": "id|G\n1|3\n"})
    assert cohort.to_xy("os")[0].index.tolist() == ["1"]


def test_utf_16_without_a_mark_is_named(folder, tables):
    place = folder({"rna.csv": None, "rna.txt": tables["rna.csv"].encode("utf-16-le")})
    with pytest.raises(ValueError, match=r"rna\.txt.*UTF-16.*encoding="):
        read_cohort(place)


# Limits


@pytest.mark.parametrize("packing", ["gz", "zip"])
def test_a_packed_table_past_the_limit_is_refused_from_its_start(folder, monkeypatch, packing):
    values = np.random.default_rng(0).integers(10**6, size=200_000)
    text = b"gene,7,007\n" + b"".join(b"G,%d,2\n" % value for value in values) + b"\xff"
    monkeypatch.setattr(_files, "PROJECT_AFTER", 2**18)
    monkeypatch.setattr(_files, "BLOCK", 2**16)
    monkeypatch.setattr(_files, "MAX_CELLS", 300_000)
    place = folder({"rna.csv": None, "rna.csv.gz": gzip.compress(text, 1)})
    if packing == "zip":
        with zipfile.ZipFile(place := place / "all.zip", "w") as archive:
            archive.writestr("rna.csv", text)
    with pytest.raises(
        ValueError, match=r"has about [345]\d\d,\d\d\d cells.*limit of 300,000"
    ) as error:
        read_cohort(place)
    assert int(str(error.value).split("about ")[1].split()[0].replace(",", "")) > 340_000


# cBioPortal and Xena


def test_meta_files_under_any_name_and_patient_level_assays(folder):
    generic = "cancer_study_identifier: x\ngenetic_alteration_type: GENERIC_ASSAY\n"
    files = {
        "tables/people.tsv": "PATIENT_ID|AGE_AT_SEQ_REPORTED_YEARS|CURRENT_AGE|"
        "TUMOR_STAGE_2009|T_STAGE\n"
        "A|>90|95|IIIC|T1\nB|40|44|Stage IA|T2\n",
        "tables/people.info": "datatype: PATIENT_ATTRIBUTES\ndata_filename: people.tsv\n",
        "tables/s.tsv": "PATIENT_ID|SAMPLE_ID\nA|A1\nB|B1\n",
        "about/samples.txt": "datatype: SAMPLE_ATTRIBUTES\ndata_filename: tables/s.tsv\n",
        "ic50.txt": "ENTITY_STABLE_ID|DOSE|B|A\nDrug|10|>8.00|<0.5\n",
        "1.txt": f"{generic}datatype: LIMIT-VALUE\npatient_level: true\ndata_filename: ic50.txt\n"
        "generic_entity_meta_properties: DOSE\n",
        "arms.txt": "ENTITY_STABLE_ID|A1|B1\n1p|Gain|Loss\n1q|Unchanged|NA\n",
        "2.txt": f"{generic}datatype: CATEGORICAL\ndata_filename: arms.txt\n",
    }
    place = folder(base={name: text.replace("|", "\t") for name, text in files.items()})
    cohort = read_cohort(place, views={"ic50": "ic50.txt", "arms": "arms.txt"})
    assert {name: view.fillna(-9).to_dict("index") for name, view in cohort.views.items()} == {
        "clinical": {"A": {"age": 90, "stage": "III"}, "B": {"age": 40, "stage": "I"}},
        "ic50": {"B": {"Drug": 8}, "A": {"Drug": 0.5}},
        "arms": {"A": {"1p": 1, "1q": 0}, "B": {"1p": -1, "1q": -9}},
    }
    assert list(read_cbioportal(place).views) == ["clinical"]


def test_the_file_with_more_patients_and_the_studys_own_filter(read):
    files = {
        "data_rppa.txt": "Composite.Element.REF|A1|B1|C1\nP|1|2|3\n",
        "data_protein_quantification.txt": "Composite.Element.REF|A1\n"
        + "".join(f"Q{i}|1\n" for i in range(30)),
        "data_mutations.txt": MAF + "TP53|0|5'UTR|A1\nTP53|0|Splice_Region|B1\n",
        "meta_mutations.txt": "genetic_alteration_type: MUTATION_EXTENDED\n"
        "data_filename: data_mutations.txt\nvariant_classification_filter: Silent, Splice_Region\n",
    }
    views = read(STUDY | files).views
    assert (list(views["protein"]), views["mutation"]["TP53"].tolist()) == (["P"], [1, 0, 0, 0])


@pytest.mark.parametrize(
    "names",
    [
        (
            "EB++AdjustPANCAN_IlluminaHiSeq_RNASeqV2.geneExp.xena",
            "mc3.v0.2.8.PUBLIC.xena",
            "broad.mit.edu_PANCAN_Genome_Wide_SNP_6_whitelisted.xena",
            "Survival_SupplementalTable_S1_20171025_xena_sp",
        ),
        (
            "TCGA.BRCA.sampleMap%2FHiSeqV2",
            "BRCA_mc3.txt",
            "SNP6_nocnv_genomicSegment",
            "BRCA_survival.txt",
        ),
        (
            "CPTAC-3.star_tpm.tsv",
            "CPTAC-3.somaticmutation_wxs.tsv",
            "CPTAC-3.masked_cnv_DNAcopy.tsv",
            "CPTAC-3.survival.tsv",
        ),
    ],
)
def test_xena_hubs_with_their_long_tables(read, names):
    texts = [
        "sample|a1|b1\nG|1|2\n",
        "sample|chr|gene|effect\na1|1|TP53|missense_variant;splice_region_variant\n"
        "b1|1|TP53|splice_region_variant;intron_variant\nb1|1|RB1|Nonsense_Mutation\n",
        "sample|Chrom|Start|End|value\na1|chr2|0|4999999|1\na1|2|5000000|14999999|-0.5\nb1|X|7|9|2\n",
        "sample|_PATIENT|OS|OS.time\na1|a|1|5\nb1|b|0|6\n",
    ]
    X, y = read(dict(zip(names, texts, strict=True)) | {"gencode.v36.probemap": "id|gene\n"}).to_xy(
        "os"
    )
    assert y.tolist() == [(True, 5), (False, 6)]
    assert X.fillna(-9).to_dict("list") == {
        "rna__G": [1, 2],
        "mutation__RB1": [0, 1],
        "mutation__TP53": [1, 0],
        "cnv__chr2_0-10Mb": [0.25, -9],
        "cnv__chr2_10-20Mb": [-0.5, -9],
        "cnv__chrX_0-10Mb": [-9, 2],
    }


def test_real_files_equal_pandas(real_data, tmp_path):
    place = real_data / "formats"
    gct = pd.read_csv(path := next(place.glob("gct/*.gct")), sep="\t", skiprows=2, index_col=0)
    view = read_cohort(tmp_path, views={"x": path}, patients_in="columns").views["x"]
    np.testing.assert_array_equal(view, gct.iloc[:, 1:].T.astype(np.float32))
    mirna = pd.read_csv(place / "xena/miRNA_GA_gene.gz", sep="\t", index_col=0).T
    view = read_cohort(place / "xena").views["mirna"]
    np.testing.assert_array_equal(view, mirna.loc[view.index + "-01"].astype(np.float32))
