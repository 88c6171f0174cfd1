"""Gene names, against what genenames.org and Ensembl say of well-known genes."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from sksurvomics.core import genes
from sksurvomics.core.genes import gene_symbols, match_genes

TP53 = ["TP53", "tp53", " TP53", "p53", 7157, 7157.0, "7157", "TP53|7157", "TP53 (7157)", "?|7157"]
TP53 += ["ENSG00000141510", "ENSG00000141510.17", "ENSG00000141510.9|TP53", "TP53_ENSG00000141510"]


def test_every_way_to_write_a_gene_matches_every_other():
    assert gene_symbols(TP53) == ["TP53"] * len(TP53)
    for wanted in TP53:
        assert [match_genes([wanted], ["EGFR", offered])[0] for offered in TP53] == [1] * len(TP53)


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("MLL2", "KMT2D"),  # its former symbol, though also an alias of KMT2B
        ("MLL4", None),  # an alias of both
        ("MLL4|9757", "KMT2B"),
        ("HER2", "ERBB2"),
        ("C1ORF43", "C1orf43"),
        ("HLA.A", "HLA-A"),
        ("7-Sep", "SEPTIN7"),
        ("11-Mar", "MARCHF11"),
        ("1-Mar", None),  # MARC1 or MARCH1
        ("02-Mar", None),
        ("TP53|EGFR", None),
        ("1053_at", None),  # a probe set, not Entrez 1053
        ("ENSG00000002586.20_PAR_Y", None),
        ("52", "ACP1"),  # the Entrez ID, not another gene's alias
        ("", None),
        (float("nan"), None),
    ],
)
def test_a_name_is_resolved_only_when_it_is_clear(name, symbol):
    assert gene_symbols([name]) == [symbol]


def test_the_best_name_wins_and_each_column_serves_once():
    assert match_genes(["MLL2", "KMT2D"], ["KMT2D", "MLL2"]).tolist() == [1, 0]
    assert match_genes(["MLL2", "KMT2D"], ["8085"]).tolist() == [-1, 0]
    assert match_genes([2064], ["HER2", "ERBB2"]).tolist() == [1]
    assert match_genes(["ERBB2"], ["HER2", "NEU"]).tolist() == [0]  # NEU was NEU1's symbol
    assert match_genes(["ERBB2"], ["HER2", "CD340"]).tolist() == [-1]
    assert match_genes(["A1BG", "A2M"], range(10)).tolist() == [-1, -1]  # column numbers
    assert match_genes([], ["TP53"]).tolist() == []


def test_ids_and_equal_names_match_without_the_table(monkeypatch):
    monkeypatch.setattr(genes, "_known_names", None)
    wanted = ["ENSMUSG00000059552.3", "probe 7", "?|999999999"]
    offered = ["LOC999999999", "other", "probe 7", "ENSMUSG00000059552.14"]
    assert match_genes(wanted, offered).tolist() == [3, 2, 0]


def test_the_script_reads_the_download(tmp_path):
    (tmp_path / "set.txt").write_text(
        "hgnc_id\tsymbol\tstatus\talias_symbol\tprev_symbol\tentrez_id\tensembl_gene_id\n"
        'HGNC:2\tNA\tApproved\t"B|C"\t\t12\t\nHGNC:3\tOLD\tEntry Withdrawn\t\t\t\t\n'
    )
    script = Path(__file__).parents[2] / "scripts" / "build_gene_table.py"
    command = [sys.executable, script, tmp_path / "set.txt", "--output", tmp_path / "t.tsv.xz"]
    subprocess.run(command, check=True, capture_output=True)
    table = pd.read_csv(tmp_path / "t.tsv.xz", sep="\t", dtype=str, keep_default_na=False)
    assert table.to_numpy().tolist() == [["NA", "12", "", "", "B|C"]]
