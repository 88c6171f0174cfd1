import gzip
import shutil

import numpy as np
import pandas as pd
import pytest

from sksurvomics import read_cohort, read_gdc
from tests.io.layouts import write_cart

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
GENES = [f"ENSG0000000000{i}.1" for i in range(3)]
COUNTS = pd.DataFrame(np.arange(8, 152, 8).reshape(6, 3), list("uvwxyz"), GENES)
CASES = list("AAABCD")
KINDS = [
    "Recurrent Tumor",
    "Solid Tissue Normal",
    "Primary Tumor",
    "Primary Tumor",
    "Metastatic",
    "Solid Tissue Normal",
]
OLD = """\
case_id|submitter_id|project_id|gender|submitter_id|vital_status|days_to_death|age_at_diagnosis|days_to_last_follow_up|tumor_stage|treatment_type
1|A|X|male|A_demographic|Dead|300|14610|100|stage iia|Radiation
1|A|X|male|A_demographic|Dead|300|14610|100|stage iia|Drug
2|B|X|female|B_demographic|Alive|--|18262.5|900|stage i|Drug
3|C|X|female|C_demographic|Dead|--|--|50|not reported|Drug
5|E|X|female|E_demographic|Alive|--|--|50|not reported|Drug
"""
CURRENT = """\
project.project_id|cases.case_id|cases.submitter_id|demographic.gender|demographic.vital_status|demographic.days_to_death|diagnoses.age_at_diagnosis|diagnoses.days_to_last_follow_up|diagnoses.ajcc_pathologic_stage|diagnoses.classification_of_tumor|diagnoses.diagnosis_is_primary_disease
X|1|A|male|Dead|300|14900|'--|Stage IV|recurrence|false
X|1|A|male|Dead|300|14610|100.0|Stage IIA|primary|true
X|2|B|female|Alive|'--|18262.5|20.0|Stage I|primary|true
X|3|C|female|Dead|'--|11000|'--|Stage III|Prior primary|false
X|3|C|female|Dead|'--|'--|50.0|'--|primary|true
"""
VISITS = "project.project_id|cases.submitter_id|follow_ups.days_to_follow_up\n"
VISITS += "X|B|900\nX|B|'--\nX|B|400\n"


def write_clinical(folder, packed, **tables):
    (place := folder / "clinical.cart.2025-01-01").mkdir()
    for name, text in tables.items():
        (place / f"{name}.tsv").write_text(text.replace("|", "\t"))
    if packed:
        shutil.make_archive(place, "gztar", place)
        shutil.rmtree(place)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("layout", "tables"),
    [("htseq", {"clinical": OLD}), ("star", {"clinical": CURRENT, "follow_up": VISITS})],
)
def test_a_cart_as_downloaded(tmp_path, layout, tables, packed):
    write_cart(tmp_path, COUNTS, CASES, KINDS, layout, packed)
    write_clinical(tmp_path, packed, **tables)
    cohort = read_cohort(tmp_path)
    assert (list(cohort.patients), cohort.time_unit) == (["A", "B", "C"], "days")
    assert cohort.views["rna"].T.to_dict("list") == dict(
        zip("ABC", COUNTS[2:5].to_numpy().tolist(), strict=True)
    )
    assert list(cohort.views["rna"]) == GENES
    # C died, but not at the last visit: the time is unknown.
    np.testing.assert_array_equal(cohort.outcomes, [[300, 1], [900, 0], [np.nan, 1]])
    assert cohort.views["clinical"].fillna(-9).to_dict("list") == {
        "age": [40, 50, -9],
        "sex": ["male", "female", "female"],
        "stage": ["II", "I", -9],
    }


def test_another_measure_and_files_that_are_absent_or_short(tmp_path):
    counts = COUNTS.astype(float)
    counts.iloc[2, 0] = np.nan
    paths = write_cart(tmp_path, counts, CASES, KINDS)
    paths["y"].unlink()
    with pytest.warns(UserWarning, match=r"(?s)1 of its files are not in the folder.*features"):
        rna = read_gdc(tmp_path, measure="tpm_unstranded").views["rna"]
    np.testing.assert_array_equal(rna[GENES], [[np.nan, 8, 9], [10, 11, 12]])
    with pytest.raises(ValueError, match="lacks the column 'tpm'"):
        read_gdc(tmp_path, measure="tpm")
    next(tmp_path.glob("gdc_sample_sheet*")).unlink()
    with pytest.raises(ValueError, match="no sample sheet"):
        read_cohort(tmp_path)


def test_other_assays(folder):
    maf = "#version gdc-1.0.0\nHugo_Symbol|Variant_Classification|Tumor_Sample_Barcode\n"
    files = {
        "1.masked.maf.gz": maf + "TP53|Missense_Mutation|aliquot\nKRAS|Silent|aliquot\n",
        "2.masked.maf.gz": maf,
        "3.mirnas.quantification.txt": "miRNA_ID|read_count|cross-mapped\nhsa-let-7b|5|N\n",
        "4.level3betas.txt": "cg01|0.25\ncg02|NA\n",
        "5.gene_level_copy_number.v36.tsv": "gene_id|gene_name|copy_number\nENSG1|A|3\nENSG2|B|\n",
        "6_RPPA_data.tsv": "AGID|peptide_target|protein_expression\nAGID1|AKT|0.5\n",
    }
    whose = ["A, A|A-N, A-T|Normal, Tumor", "B, B|B-T, B-N|Tumor, Normal", *["A|A-T|Tumor"] * 4]
    sheet = "".join(f"{i}|{name}|{whose[i]}\n" for i, name in enumerate(files))
    files["gdc_sample_sheet.tsv"] = f"File ID|File Name|Case ID|Sample ID|Tissue Type\n{sheet}"
    files = {name: text.replace("|", "\t").encode() for name, text in files.items()}
    place = folder(base={n: gzip.compress(b) if n.endswith("gz") else b for n, b in files.items()})
    views = {n: view.fillna(-9).to_dict("index") for n, view in read_cohort(place).views.items()}
    assert views == {
        "mirna": {"A": {"hsa-let-7b": 5}},
        "methylation": {"A": {"cg01": 0.25, "cg02": -9}},
        "cnv": {"A": {"ENSG1": 3, "ENSG2": -9}},
        "protein": {"A": {"AKT": 0.5}},
        "mutation": {"A": {"TP53": 1}, "B": {"TP53": 0}},
    }


def test_the_clinical_table_beside_a_matrix_of_ones_own(folder):
    files = {"clinical.tsv": OLD.replace("|", "\t"), "rna.csv": "gene,B,A\nG,1,2\n"}
    X, y = read_cohort(folder(base=files)).to_xy("os")
    assert (X["rna__G"].to_dict(), y.tolist()) == ({"A": 2, "B": 1}, [(True, 300), (False, 900)])


def test_real_counts(real_data):
    place = real_data / "formats/gdc_htseq_gbm"
    rna = read_cohort(place).views["rna"]
    manifest = pd.read_csv(place / "MANIFEST.txt", sep="\t", index_col=0)["filename"]
    cases = pd.read_csv(place / "gbm_subtype_data.csv", index_col=0)["case_id"]
    paths = list(place.glob("*.counts.gz"))
    assert len(rna) == len(paths) > 1
    for path in paths:
        counts = pd.read_csv(path, sep="\t", header=None, index_col=0)[1][:-5]
        case = cases[manifest.index[manifest.str.endswith(path.name)][0]]
        assert rna.loc[case].to_dict() == counts.to_dict()


def test_real_clinical_tables(real_data):
    place = real_data / "formats/gdc_cart_2020_lusc"
    raw = (
        pd.read_csv(place / "clinical.tsv", sep="\t", na_values="--")
        .groupby("submitter_id")
        .first()
    )
    dead = raw["vital_status"] == "Dead"
    time = raw["days_to_death"].where(dead, raw["days_to_last_follow_up"])
    np.testing.assert_array_equal(read_cohort(place).outcomes.loc[raw.index], np.c_[time, dead])
    cohort = read_cohort(real_data / "formats/gdc_2025/clinical.cohort.2025-08-17.tar.gz")
    assert len(cohort.patients) == 625
