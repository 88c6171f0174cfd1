import gzip
import io
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sksurvomics import make_model, read_cohort, read_geo, save_model
from sksurvomics.cli import main
from sksurvomics.io import AmbiguityError
from tests.io.layouts import write_annotation, write_geo, write_series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MONTH = 365.25 / 12
VALUES = pd.DataFrame(
    [[1, 2, 3, 4, 5], [6, np.nan, 8, 9, 10], [11, 12, 13, 14, 15], [16, 17, 18, 19, 20]],
    ["t1", "t2", "t3", "t4"],
    ["1_at", "2_at", "3_at", "4_at", "5_at"],
)
GENES = {
    "1_at": "MLL2",
    "2_at": "KMT2D",
    "3_at": "DDR1///MIR4640",
    "4_at": "HBA1///HBA2",
    "5_at": "",
}


@pytest.fixture
def series(tmp_path):
    def write(cells=(["age: 50"],) * 4, values=VALUES, **options):
        write_series(path := tmp_path / "GSE1_series_matrix.txt.gz", values, cells, **options)
        return path

    return write


def assert_reads_back(cohort, folder):
    loaded = read_cohort(write_geo(cohort, folder))
    rna = cohort.views["rna"]
    assert loaded.time_unit == "days"
    pd.testing.assert_frame_equal(loaded.views["rna"], rna, check_like=True, rtol=1e-5, atol=1e-5)
    pd.testing.assert_frame_equal(loaded.outcomes, cohort.outcomes.loc[rna.index], check_like=True)
    return loaded


def test_a_cohort_in_this_layout_reads_back(cohort, tmp_path):
    clinical = assert_reads_back(cohort, tmp_path).views["clinical"]
    pd.testing.assert_frame_equal(
        clinical, cohort.views["clinical"].loc[clinical.index], check_dtype=False
    )


def test_a_real_breast_cohort_reads_back(real_data, tmp_path):
    cohort = read_cohort(real_data / "families/breast/gse1992_unc")
    clinical = assert_reads_back(cohort, tmp_path).views["clinical"]
    expected = cohort.views["clinical"].drop(columns="t_stage")
    pd.testing.assert_frame_equal(clinical, expected, check_like=True)


def test_probes_become_genes(series, tmp_path):
    path = series()
    with pytest.warns(UserWarning, match=r"probes.*GPL1\.annot\.gz.*platform="):
        assert list(read_geo(path).views["rna"]) == list(VALUES)
    write_annotation(tmp_path / "other.gz", GENES)
    rna = read_cohort(path, platform=tmp_path / "other.gz").views["rna"]
    assert rna.to_dict("list") == {"KMT2D": [1.5, 6, 11.5, 16.5], "DDR1": [3, 8, 13, 18]}
    write_annotation(tmp_path / "GPL10.annot.gz", {"9_at": "TP53"})
    (tmp_path / "other.gz").rename(tmp_path / "GPL1.annot.gz")
    pd.testing.assert_frame_equal(read_cohort(tmp_path).views["rna"], rna)
    with pytest.raises(ValueError, match=r"annotates 0 of the 5 probes.*on GPL1\."):
        read_geo(path, "GPL10.annot.gz")


def test_numbered_probes_do_not_pass_for_entrez_ids(series):
    assert (
        "GPL1_7" in read_geo(series(values=VALUES.set_axis([1, 4, 5, 6, 7], axis=1))).views["rna"]
    )
    entrez = VALUES.set_axis([7157, 1956, 3845, 4609, 5925], axis=1)
    assert "7157" in read_geo(series(values=entrez)).views["rna"]


def test_a_manufacturers_table(series, tmp_path):
    rows = [
        "#ID = a probe",
        "ID\tseqname\tgene_assignment",
        "1_at\tchr1\tNM_1 // TP53 // tumor protein, p53 // 17p13 // 7157 /// NM_2 // TP53 // x",
        "2_at\tchr1\t---",
        "3_at\tchr1\tNM_3 // EGFR // x /// NM_4 // KRAS // y",
    ]
    (tmp_path / "GPL1-123.txt").write_text("\n".join(rows))
    assert read_geo(series()).views["rna"].to_dict("list") == {"TP53": [1, 6, 11, 16]}


@pytest.mark.parametrize(
    ("time", "status", "event", "censored", "name", "days"),
    [
        ("overall survival days", "overall survival event", "1", "0", "os", 1),
        ("relapse free survival time_days", "relapse free survival event", "1", "0", "rfs", 1),
        ("drfs_even_time_years", "drfs_1_event_0_censored", "1", "0", "drfs", 365.25),
        ("follow-up time (months)", "status", "DEAD", "ALIVE", "survival", MONTH),
        (
            "Clinical info: Follow up years",
            "Clinical info: Follow up status",
            "DEAD",
            "ALIVE",
            "survival",
            365.25,
        ),
        ("followup days", "vital status", "dead", "alive", "os", 1),
        ("days before death/censor", "death", "dead", "alive", "os", 1),
        (
            "survival years",
            "status",
            "DOD (dead of disease)",
            "AWD (alive with disease)",
            "survival",
            365.25,
        ),
        ("os (months)", "os event (0: dead, 1: alive)", "0", "1", "os", MONTH),
        ("rfs days", "relapse [event=1; no event=0]", "1", "0", "rfs", 1),
        ("rfs days", "relapse=1, no relapse=0", "1", "0", "rfs", 1),
        ("os days", "status 0=dead, 1=alive", "0", "1", "os", 1),
        ("os (months)", "os censored (1=death)", "1", "0", "os", MONTH),
        ("disease-free survival time", "recurrence", "Y", "N", "dfs", None),
        ("t.dmfs", "e.dmfs", "1", "0", "dmfs", None),
    ],
)
def test_endpoints_as_submitters_name_them(series, time, status, event, censored, name, days):
    cells = [[f"{status}: {s}", f"{time}: {t}"] for t, s in enumerate([event, censored] * 2, 2)]
    cohort = read_geo(series(cells))
    expected = {f"{name}_time": np.arange(2, 6) * (days or 1), f"{name}_event": [1, 0, 1, 0]}
    pd.testing.assert_frame_equal(
        cohort.outcomes.reset_index(drop=True), pd.DataFrame(expected, dtype=float)
    )
    assert (cohort.time_unit, list(cohort.views)) == ("days" if days else None, ["rna"])


def test_named_endpoints_units_in_cells_and_several_pairs_in_a_cell(series):
    cells = [[f"Age: {50 + i} years; span: {i + 1} months; gone={i % 2}"] for i in range(4)]
    path = series(cells)
    assert read_geo(path).endpoints == []
    cohort = read_geo(path, endpoints={"os": ("span", "gone")})
    assert cohort.outcomes["os_time"].tolist() == [MONTH * i for i in (1, 2, 3, 4)]
    assert cohort.views["clinical"].to_dict("list") == {"age": [50, 51, 52, 53]}


def test_tumours_are_told_from_paired_normals(series):
    tissues = ["Liver Non-Tumor Tissue", "Liver Tumor Tissue", "metastasis", "Primary tumor"]
    cells = [
        [f"Tissue: {t}", f"Individual: {p}", "age: 50"]
        for t, p in zip(tissues, "aabb", strict=True)
    ]
    assert read_geo(series(cells)).views["rna"]["1_at"].to_dict() == {"a": 6, "b": 16}
    sources = ["adjacent normal lung", "lung cancer, control arm", "lung cancer", "healthy control"]
    assert list(read_geo(series(sources=sources)).patients) == ["GSM000002", "GSM000003"]
    titles = ["1 tumor", "1 normal", "2 tumor", "2 normal"]
    assert list(read_geo(series(titles=titles)).patients) == ["GSM000001", "GSM000003"]


def test_supplementary_values_and_outcomes_are_matched_by_title(series, tmp_path):
    path = series(values=VALUES.iloc[:, :0])
    with pytest.raises(ValueError, match=r"has no values.*views="):
        read_geo(path)
    VALUES.T.iloc[:, ::-1].to_csv(tmp_path / "counts.tsv", sep="\t")
    (tmp_path / "survival.csv").write_text("id,os_days,os_event\nT3,9,1\nt1,7,0\nother,1,1\n")
    X, y = read_cohort(tmp_path, views={"rna": "counts.tsv"}).to_xy("os")
    assert X["rna__1_at"].to_dict() == {"GSM000003": 11, "GSM000001": 1}
    assert y.tolist() == [(True, 9), (False, 7)]


def test_a_series_cut_short_and_two_series(series, tmp_path):
    text = gzip.decompress(series().read_bytes())
    (cut := tmp_path / "GSE2_series_matrix.txt").write_bytes(text[: text.index(b'"4_at')])
    with pytest.raises(ValueError, match="cut short"):
        read_cohort(cut)
    with pytest.raises(ValueError, match="holds 2 series"):
        read_cohort(tmp_path)


def test_real_series_and_annotation(real_data, tmp_path):
    path = real_data / "formats/geo/GSE42872_series_matrix.txt.gz"
    expected = pd.read_csv(path, sep="\t", comment="!", index_col=0).T.astype(np.float32)
    np.testing.assert_array_equal(read_cohort(path).views["rna"], expected)
    with pytest.raises(ValueError, match="That series is on GPL6244"):
        read_geo(path, annotation := path.with_name("GPL97.annot.gz"))
    text = gzip.decompress(annotation.read_bytes()).decode().partition("_table_begin\n")[2]
    genes = pd.read_csv(io.StringIO(text), sep="\t", index_col=0, dtype=str)["Gene symbol"][:-1]
    values = pd.DataFrame(np.random.default_rng(0).random((3, len(genes))), columns=genes.index)
    write_series(path := tmp_path / "GSE1_series_matrix.txt", values, [["age: 1"]] * 3)
    rna = read_geo(path, annotation).views["rna"]
    means = values.T.groupby(genes).mean().T
    same = [g for g in means if g in rna and np.allclose(rna[g], means[g], atol=1e-6)]
    # The rest are genes under two names, or that share a probe with a microRNA or the like.
    assert len(same) > 0.98 * sum("///" not in gene for gene in means)


@pytest.mark.parametrize("told_by", ["source", "characteristics"])
def test_swapped_dyes(series, told_by):
    def rows(channel, cells):
        sources = ["normal pool" if cell == "" else "tumour" for cell in cells]
        if told_by != "source":
            sources, cells = ["colon"] * 4, [cell or "tissue: normal" for cell in cells]
        fields = {"source_name": sources, "characteristics": cells}
        return "".join("\t".join([f"!Sample_{k}_{channel}", *v]) + "\n" for k, v in fields.items())

    flipped = np.array([[1], [-1], [1], [-1]])
    path = series(values=VALUES * flipped)
    lines = gzip.decompress(path.read_bytes()).decode().splitlines(keepends=True)
    text = rows("ch1", ["age: 50", "", "age: 70", ""]) + rows("ch2", ["", "age: 60", "", "age: 80"])
    path.write_bytes(gzip.compress((text + "".join(x for x in lines if "_ch1" not in x)).encode()))
    with pytest.raises(AmbiguityError, match='log_ratio = "ch1/ch2"'):
        read_geo(path)
    for stated, signs in ("ch1/ch2", 1), ("ch2/ch1", -1), ("sample/reference", flipped):
        views = read_geo(path, log_ratio=stated).views
        assert views["clinical"]["age"].tolist() == [50, 60, 70, 80]
        np.testing.assert_array_equal(views["rna"], VALUES * signs)


def test_the_manual_takes_a_series_from_a_refusal_to_a_validation(real_data, tmp_path, monkeypatch):
    """GSE50081's own values and outcomes, under the keys and codes that it has in GEO."""
    monkeypatch.chdir(tmp_path)
    lung = real_data / "families/lung"
    toronto = read_cohort(lung / "gse50081_toronto")
    rna, clinical, outcomes = toronto.views["rna"], toronto.views["clinical"], toronto.outcomes
    keys = {
        "Sex": clinical["sex"].str[0].str.upper(),
        "Stage": clinical["stage"].map({"I": "1A", "II": "2A"}),
        "age": clinical["age"],
        "survival time": outcomes["os_time"] / 365.25,
        "status": outcomes["os_event"].map({0: "alive", 1: "dead"}),
        "disease-free survival time": outcomes["rfs_time"] / 365.25,
        "recurrence": outcomes["rfs_event"].map({0: "N", 1: "Y"}).fillna("U"),
    }
    cells = [[f"{key}: {values[i]}" for key, values in keys.items()] for i in rna.index]
    path = tmp_path / "GSE50081_series_matrix.txt.gz"
    write_series(path, rna.add_suffix("_at"), cells, platform="GPL570")
    write_annotation(tmp_path / "GPL570.annot.gz", {f"{gene}_at": gene for gene in rna})
    X, y = read_cohort(lung / "michigan_beer").to_xy("os")
    save_model(make_model("linear-cox").fit(X, y), "lung.skops")

    manual = (Path(__file__).parents[2] / "docs/portals.md").read_text(encoding="utf-8")
    validate, describe = (line.split()[2:] for line in re.findall(r"(?m)^\$ .*", manual))
    assert (main(validate) != 0, main(describe)) == (True, 0)
    draft = tmp_path / "GSE50081_series_matrix.toml"
    lines = manual.partition("```toml\n")[2].partition("```")[0].split("\n")
    text = draft.read_text(encoding="utf-8")
    for line in filter(None, lines):
        text = text.replace(f"# {line}\n", f"{line}\n")
    assert tomllib.loads(text) == tomllib.loads("\n".join(lines))
    draft.write_text(text, encoding="utf-8")
    assert main(validate) == 0
    np.testing.assert_allclose(read_cohort(path).outcomes, outcomes.loc[rna.index])
