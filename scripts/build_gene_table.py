"""Rebuild ``sksurvomics/core/hgnc.tsv.xz`` from HGNC's complete set of genes.

Download ``hgnc_complete_set.txt`` from https://www.genenames.org/download/, then run

    python scripts/build_gene_table.py hgnc_complete_set.txt
"""

import argparse
from pathlib import Path

import pandas as pd

COLUMNS = ["symbol", "entrez_id", "ensembl_gene_id", "prev_symbol", "alias_symbol"]
TABLE = Path(__file__).parents[1] / "sksurvomics" / "core" / "hgnc.tsv.xz"


def main() -> None:
    """Keep the names and IDs of the approved genes."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("download", type=Path, help="HGNC's table: tab-separated, or a .csv")
    parser.add_argument("--output", type=Path, default=TABLE)
    options = parser.parse_args()
    separator = "," if ".csv" in options.download.suffixes else "\t"
    genes = pd.read_csv(options.download, sep=separator, dtype=str, keep_default_na=False)
    if "status" in genes:
        genes = genes[genes["status"] == "Approved"]
    genes[COLUMNS].sort_values("symbol").to_csv(
        options.output, sep="\t", index=False, lineterminator="\n"
    )
    print(f"Wrote {len(genes):,} genes to {options.output}")


if __name__ == "__main__":
    main()
