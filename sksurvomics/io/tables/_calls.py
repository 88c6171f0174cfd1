"""Files with a row per mutation or copy-number call, as samples × genes."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from sksurvomics.core.messages import listing
from sksurvomics.io.tables._cells import is_missing
from sksurvomics.io.tables._files import check_cells, lines_of, text_blocks
from sksurvomics.io.tables._table import Table

# What cBioPortal filters out on import.
_SILENT = ["silent", "intron", "igr", "3'utr", "5'utr", "3'flank", "5'flank"]
_NOT_CALLED = ["loh", "none", "wildtype", "uncalled"]


def is_maf(table: Table) -> bool:
    """Say whether a table is in the Mutation Annotation Format."""
    return "tumor_sample_barcode" in table.keys and "variant_classification" in table.keys


def read_mutations(table: Table, sequenced: Sequence[str], genes: Sequence[str]) -> pd.DataFrame:
    """Return 1 where a sample has a non-silent mutation, for the file's genes and ``genes``."""
    if not sequenced:
        table.note("read", "there is no list of sequenced samples, so those in the file count.")
    calls = _columns(table, ["tumor_sample_barcode", "variant_classification"], ["mutation_status"])
    kind = calls["variant_classification"].str.lower()
    promoter = (calls["gene"] == "TERT") & (kind == "5'flank")
    counts = (~kind.isin(_SILENT) | promoter) & ~calls["mutation_status"].str.lower().isin(
        _NOT_CALLED
    )
    table.note("read", f"{counts.sum()} of {len(calls)} mutations are non-silent.")
    samples = [*sequenced, *calls["tumor_sample_barcode"]]
    calls = calls[counts]
    frame = _grid(table, samples, calls["tumor_sample_barcode"], calls["gene"], np.ones(len(calls)))
    if unseen := [gene for gene in genes if gene not in frame]:
        table.note("read", f"no sample has a mutation in {listing(unseen)}, so they are 0.")
        frame = frame.reindex(columns=[*frame.columns, *unseen], fill_value=np.float32(0))
    return frame


def read_long_calls(table: Table, profiled: Iterable[str]) -> pd.DataFrame:
    """Return copy-number calls listed a row each, with 0 for a gene that has no call."""
    calls = _columns(table, ["sample_id", "value"], [])
    values = pd.to_numeric(calls["value"], errors="coerce")
    if len(odd := calls["value"][values.isna() & ~calls["value"].map(is_missing)]):
        table.fail(f"{odd.iloc[0]!r} is not a copy-number call.", odd.index[0], "Value")
    samples = [*profiled, *calls["sample_id"]]
    return _grid(table, samples, calls["sample_id"], calls["gene"], values.to_numpy())


def sequenced_samples(path: Path, encoding: str) -> list[str]:
    """Return the samples that a MAF lists above its header."""
    comments = takewhile(lambda line: line.startswith("#"), lines_of(text_blocks(path, encoding)))
    lists = [line.partition(":")[2] for line in comments if line.startswith("#sequenced_samples")]
    return " ".join(lists).split()


def mask_off_panel(
    frame: pd.DataFrame, panel_of: pd.Series, panels: Mapping[str, Sequence[str]], table: Table
) -> pd.DataFrame:
    """Turn the 0 of a gene that a sample's panel does not cover into a missing value."""
    panel_of = panel_of.reindex(frame.index)
    values = frame.to_numpy(copy=True)
    for panel, genes in panels.items():
        off = np.outer(panel_of == panel, ~frame.columns.isin(genes))
        values[off & (values == 0)] = np.nan
    used = sorted(panel for panel in panel_of.dropna().unique() if not is_missing(panel))
    undefined = [
        panel for panel in used if panel not in panels and panel not in ("WES", "WGS", "WXS")
    ]
    if undefined and len(used) > 1:
        table.note(
            "read",
            f"the study does not list the genes of the panels {listing(undefined)}, so a gene "
            "that a panel lacks reads as 0. Add their data_gene_panel_*.txt files to correct it.",
        )
    return pd.DataFrame(values, frame.index, frame.columns, copy=False)


def _columns(table: Table, required: list[str], optional: list[str]) -> pd.DataFrame:
    """Return the named columns, and ``gene``: the symbol, or else the Entrez ID."""
    genes = ["hugo_symbol", "entrez_gene_id"]
    absent = [key for key in required if key not in table.keys]
    if absent or set(genes).isdisjoint(table.keys):
        table.fail(f"it lacks the column {listing(absent or genes[:1])}.")
    keys = [key for key in (*genes, *required, *optional) if key in table.keys]
    calls = table.text([table.keys.index(key) for key in keys]).set_axis(keys, axis=1)
    calls = calls.reindex(columns=[*genes, *required, *optional], fill_value="")
    symbol = calls["hugo_symbol"]
    return calls.assign(gene=symbol.mask(symbol.map(is_missing), calls["entrez_gene_id"]))


def _grid(
    table: Table, samples: list[str], sample: pd.Series, gene: pd.Series, values: np.ndarray
) -> pd.DataFrame:
    named = ~(gene.map(is_missing).astype(bool) | (gene == "0")).to_numpy()
    rows, columns = pd.Index(samples).unique(), pd.Index(sorted(set(gene[named])))
    check_cells(len(rows) * len(columns), table.name)
    grid = np.zeros((len(rows), len(columns)), dtype=np.float32)
    grid[rows.get_indexer(sample[named]), columns.get_indexer(gene[named])] = values[named]
    return pd.DataFrame(grid, rows, columns, copy=False)
