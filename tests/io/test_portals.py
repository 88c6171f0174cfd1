import shutil

import numpy as np
import pandas as pd
import pytest

from sksurvomics import read_cbioportal, read_xena
from sksurvomics.io import open_cohort

MONTH = 365.25 / 12


def tabbed(files):
    return {name: text.replace("|", "\t") for name, text in files.items()}


STUDY = tabbed(
    {
        "data_clinical_patient.txt": """\
#Patient|Age|Sex|Stage|Months|Status|Benefit|Vital
#STRING|NUMBER|STRING|STRING|NUMBER|STRING|STRING|STRING
PATIENT_ID|AGE|SEX|STAGE|OS_MONTHS|OS_STATUS|DURABLE_CLINICAL_BENEFIT|VITAL_STATUS
A|>89|Female|Stage IIIA|12|1:DECEASED|NO|Dead
B|50|Male|[Not Available]|2.5|0:LIVING|YES|Alive
C|60|MALE|Stage I|-0.1|0:LIVING
D|70|Male|Stage IV|3|1:DECEASED|NO|Dead
""",
        "data_clinical_sample.txt": """\
#Patient|Sample|Type|TMB
PATIENT_ID|SAMPLE_ID|SAMPLE_TYPE|TMB
A|A0|Metastasis|9
A|A1|Primary|1
B|B0|Normal|8
B|B1|Primary|2
C|C1|Metastasis|3
D|D1|Primary|4
""",
        "data_mutations.txt": """\
#version 2.4
Hugo_Symbol|Variant_Classification|Tumor_Sample_Barcode
KRAS|Missense_Mutation|A1
KRAS|Nonsense_Mutation|A1
TP53|Missense_Mutation|A0
TP53|Silent|A1
TERT|5'Flank|C1
""",
        "case_lists/cases_sequenced.txt": "stable_id: x_sequenced\ncase_list_ids: A0|A1|B1|C1\n",
        "data_mrna_seq_v2_rsem.txt": "Hugo_Symbol|Entrez_Gene_Id|A0|A1|B0|B1\n"
        "G|1|1|2|3|4\n|77|5|6|7|NA\n",
        "data_mrna_seq_v2_rsem_zscores_ref_all_samples.txt": "Hugo_Symbol|A1\nZ|0\n",
        "data_mrna_seq_v2_rsem_normal_samples.txt": "Hugo_Symbol|B0\n" + "N|0\n" * 50,
        "data_cna.txt": "Hugo_Symbol|A1|D1\nKRAS|2|-1\n",
        "data_rppa.txt": "Composite.Element.REF|A1\nBRAF B-Raf|0.5\n",
        "beta.txt": "ENTITY_STABLE_ID|NAME|DESCRIPTION|D1\ncg1|TP53|Body|0.25\n",
        "meta_beta.txt": "genetic_alteration_type: GENERIC_ASSAY\n"
        "generic_assay_type: METHYLATION\ndata_filename: beta.txt\n",
    }
)


def test_cbioportal_study(folder):
    cohort = read_cbioportal(folder(base=STUDY))
    views = {name: view.fillna(-9).to_dict("index") for name, view in cohort.views.items()}
    assert views["clinical"]["A"] == {"age": 89, "sex": "female", "stage": "III"}
    assert views["clinical"]["B"] == {"age": 50, "sex": "male", "stage": -9}
    assert views["rna"] == {"A": {"G": 2, "77": 6}, "B": {"G": 4, "77": -9}}
    assert cohort.time_unit == "days"
    assert views["cnv"] == {"A": {"KRAS": 2}, "D": {"KRAS": -1}}
    assert views["methylation"] == {"D": {"cg1": 0.25}}
    assert views["protein"] == {"A": {"BRAF B-Raf": 0.5}}
    # B was sequenced and has no mutation; D was not sequenced.
    mutation = cohort.views["mutation"].sort_index()[["KRAS", "TERT", "TP53"]]
    assert mutation.T.to_dict("list") == {"A": [1, 0, 0], "B": [0, 0, 0], "C": [0, 1, 0]}
    np.testing.assert_array_equal(
        cohort.outcomes, [[12 * MONTH, 1], [2.5 * MONTH, 0], [np.nan, 0], [3 * MONTH, 1]]
    )


def test_covariates_are_added_but_never_an_outcome(folder):
    place = folder(base=STUDY)
    clinical = read_cbioportal(place, covariates=["TMB"]).views["clinical"]
    assert clinical["tmb"].to_dict() == {"A": 1, "B": 2, "C": 3, "D": 4}
    for name in "OS_MONTHS", "VITAL_STATUS":
        with pytest.raises(ValueError, match="never a feature"):
            read_cbioportal(place, covariates=[name])


def test_a_gene_outside_the_panel_is_missing(folder):
    panels = {
        "data_gene_panel_matrix.txt": "SAMPLE_ID|mutations\nA1|BIG\nB1|SMALL\nC1|BIG\n",
        "data_gene_panel_small.txt": "stable_id: SMALL\ngene_list: KRAS|TP53\n",
    }
    mutation = read_cbioportal(folder(tabbed(panels), STUDY)).views["mutation"]
    np.testing.assert_array_equal(mutation.loc[["A", "B"], ["KRAS", "TERT"]], [[1, 0], [0, np.nan]])


def test_long_copy_number_and_chosen_files(folder):
    files = {
        "data_cna.txt": "Hugo_Symbol|Sample_Id|Value\nKRAS|A1|2\n",
        "case_lists/cases_cna.txt": "stable_id: x_cna\ncase_list_ids: A1|B1\n",
    }
    chosen = {"rna": "data_mrna_seq_v2_rsem_zscores_ref_all_samples.txt"}
    cohort = read_cbioportal(folder(tabbed(files), STUDY), views=chosen)
    assert cohort.views["cnv"]["KRAS"].to_dict() == {"A": 2, "B": 0}
    assert list(cohort.views["rna"]) == ["Z"]


def test_cbioportal_archive(folder, assert_same, tmp_path):
    place = folder(base=STUDY)
    archive = shutil.make_archive(tmp_path / "study", "gztar", place.parent, place.name)
    assert_same(open_cohort(archive), read_cbioportal(place))
    with pytest.raises(ValueError, match="not a cBioPortal study"):
        read_cbioportal(folder())


XENA = tabbed(
    {
        "HiSeqV2": "sample|TCGA-AA-0001-11|TCGA-AA-0001-01|TCGA-AA-0002-01|TCGA-AA-0003-11\n"
        "G|1|2|3|4\n",
        "X_clinicalMatrix": """\
sampleID|_PATIENT|OS.time|OS|OS.unit|gender|days_to_death|vital_status|patient_id
TCGA-AA-0001-11|TCGA-AA-0001|2|1|months|MALE|61|DECEASED|0001
TCGA-AA-0001-01|TCGA-AA-0001|2|1|months|MALE|61|DECEASED|0001
TCGA-AA-0002-01|TCGA-AA-0002|4|0|months|FEMALE||LIVING|0002
TCGA-AA-0003-11|TCGA-AA-0003|5|0|months|FEMALE||LIVING|0003
""",
    }
)


def test_xena_keeps_tumours_and_baseline_columns(folder):
    X, y = open_cohort(folder(base=XENA)).to_xy("os")
    assert X.to_dict("index") == {
        "TCGA-AA-0001": {"clinical__sex": "male", "rna__G": 2},
        "TCGA-AA-0002": {"clinical__sex": "female", "rna__G": 3},
    }
    assert y.tolist() == [(True, 2 * MONTH), (False, 4 * MONTH)]


def test_a_xena_file_of_no_known_assay_is_noted(folder):
    notes = open_cohort(folder({"PARADIGM": XENA["HiSeqV2"]}, XENA)).notes
    assert [note.kind for note in notes if note.source == "PARADIGM"] == ["skipped"]


def test_xena_older_survival_table(folder):
    text = (
        "sample|_EVENT|_PATIENT|_TIME_TO_EVENT|_OS_IND|_OS\nTCGA.AA.0002.01A|1|TCGA.AA.0002|9|1|9\n"
    )
    place = folder(tabbed({"s.tsv": text, "other.tsv": text.replace("AA", "BB")}), XENA)
    outcomes = read_xena({"rna": place / "HiSeqV2"}, survival=place / "s.tsv").outcomes
    assert outcomes.to_dict("index") == {"TCGA-AA-0002": {"os_time": 9, "os_event": 1}}
    with pytest.raises(ValueError, match=r"in common.*TCGA-BB-0002.*TCGA-AA-0001"):
        read_xena(place / "HiSeqV2", survival=place / "other.tsv")


def test_cdr_workbook(folder):
    place = folder(base=XENA)
    cdr = {
        "bcr_patient_barcode": ["TCGA-AA-0001", "TCGA-AA-0002", "TCGA-ZZ-0009"],
        "ajcc_pathologic_tumor_stage": ["[Not Applicable]", "Stage IB", "Stage I"],
        "clinical_stage": ["Stage IIIC2", "Stage II", "Stage I"],
        "tumor_status": "WITH TUMOR",
        "PFI": [1, 0, 1],
        "PFI.time": [10, 20, 30],
        "Redaction": [None, "Redacted", None],
    }
    pd.DataFrame(cdr).to_excel(place / "cdr.xlsx")
    cohort = read_xena(place / "HiSeqV2", survival=place / "cdr.xlsx")
    assert cohort.views["clinical"].to_dict("list") == {"stage": ["III", "I"]}
    np.testing.assert_array_equal(cohort.outcomes, [[10, 1], [np.nan, np.nan]])


def test_real_cbioportal(real_data):
    X, y = read_cbioportal(real_data / "formats/cbioportal_nsclc_pd1_msk_2018").to_xy("pfs")
    assert (len(X), y["event"].sum(), X["mutation__KRAS"].sum()) == (240, 198, 86)
    assert not X.columns.str.contains("durable|pfs", case=False).any()


def test_real_xena(real_data):
    place = real_data / "formats/xena"
    cohort = read_xena(place / "miRNA_GA_gene.gz", place / "KIRC_clinicalMatrix.gz")
    raw = pd.read_csv(place / "KIRC_clinicalMatrix.gz", sep="\t", index_col=0)
    X, y = cohort.to_xy("os")
    assert len(X) == 259
    np.testing.assert_array_equal(y["time"], raw.loc[X.index + "-01", "OS.time"])
    with pytest.raises(ValueError, match="no patient ID in common"):
        read_xena(place / "miRNA_GA_gene.gz", survival=place / "TCGA-LUAD.survival.tsv")


def test_ages_and_stages_as_studies_code_them(folder):
    text = "PATIENT_ID|AGE|STAGE\nA|999|3.0\nB|50|Stage IA3\nC|60|IIID\nD|70|2b\n"
    cohort = read_cbioportal(folder(tabbed({"data_clinical_patient.txt": text}), STUDY))
    clinical = cohort.views["clinical"].fillna(-9).to_dict("list")
    assert clinical == {"age": [-9, 50, 60, 70], "stage": ["III", "I", "III", "II"]}


def test_a_mistyped_endpoint_is_named(folder):
    with pytest.warns(UserWarning, match="no table has the columns 'OS_MONTH'"):
        read_cbioportal(folder(base=STUDY), endpoints={"os": ("OS_MONTH", "OS_STATUS")})
    with pytest.raises(ValueError, match="time column, status column"):
        read_cbioportal(folder(base=STUDY), endpoints={"os": "OS_MONTHS"})


def test_a_repeated_tcga_sample_keeps_its_first_column(folder):
    matrix = "sample|TCGA-AA-0001-01|TCGA-AA-0002-01|TCGA-AA-0001-01\nG|1|2|3\n"
    cohort = read_xena(folder(base=tabbed({"rna.tsv": matrix})) / "rna.tsv")
    assert cohort.views["rna"]["G"].to_dict() == {"TCGA-AA-0001": 1, "TCGA-AA-0002": 2}
