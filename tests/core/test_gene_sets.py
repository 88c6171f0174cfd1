import pytest

from sksurvomics.core.gene_sets import read_gene_sets, set_columns


def test_a_gene_is_no_description(tmp_path):
    (path := tmp_path / "sets.gmt").write_text("A\tMKI67\tAURKA\nB\tESR1\tPGR\n")
    with pytest.raises(ValueError, match="MKI67"):
        read_gene_sets(path)
    path.write_text("A\tg1\tg2\nB\tg3\tg4\n")
    with pytest.raises(ValueError, match="g1"):
        set_columns(path, ["rna__g1", "rna__g2", "rna__g3"])


@pytest.mark.parametrize("description", ["na", "", "4110", "TP53", "http://example.org"])
def test_descriptions_that_resemble_genes(tmp_path, description):
    (path := tmp_path / "sets.gmt").write_text(f"TP53\t{description}\tMDM2\tCDKN1A\n")
    assert read_gene_sets(path) == {"TP53": ["MDM2", "CDKN1A"]}
