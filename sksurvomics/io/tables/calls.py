"""Tables with a row for each mutation, copy-number call or segment, as samples × features."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvomics.core.genes import match_genes
from sksurvomics.core.messages import listing
from sksurvomics.core.views import assay_of
from sksurvomics.io.options import Source
from sksurvomics.io.tables.cells import is_missing
from sksurvomics.io.tables.features import feature_names
from sksurvomics.io.tables.files import check_cells
from sksurvomics.io.tables.ids import barcode_sample
from sksurvomics.io.tables.table import Table

# The names of each column in a MAF, in cBioPortal's long tables, in Xena's, and in a SEG file.
_COLUMNS = {
    "sample": "sample tumor_sample_barcode sample_id sampleid patient_id id",
    "symbol": "hugo_symbol gene gene_symbol",
    "entrez_gene_id": "entrez_gene_id",
    "effect": "variant_classification effect",
    "mutation_status": "mutation_status",
    "validation_status": "validation_status",
    "chromosome": "chromosome chrom chr",
    "start": "start loc_start chromstart chrom_start",
    "end": "end loc_end chromend chrom_end",
    "value": "value segment_mean seg_mean",
    "allele": "alt",
}
# What cBioPortal leaves out on import, and the Sequence Ontology's terms for the same.
_SILENT = re.compile(
    r"silent|intron.*|igr|[35]'(utr|flank)|(synonymous|intergenic|[35]_prime_utr)_variant"
    "|(up|down)stream_gene_variant|(stop|start)_retained_variant|splice_.*(region|tract)_variant"
    "|(non_coding|nmd)_transcript.*|(regulatory_region|tf_binding_site)_variant"
)
_PROMOTER = ("5'flank", "upstream_gene_variant")
_NOT_CALLED = ("loh", "none", "wildtype", "uncalled")
_WHOLE_EXOME = ("WES", "WGS", "WXS")
_BIN = 10_000_000  # bases


def list_kind(table: Table) -> str | None:
    """Say whether a table lists "mutations", "calls" such as of copy number, or "segments"."""
    has = set(_positions(table))
    if "sample" in has and has & {"symbol", "entrez_gene_id"} and has & {"effect", "allele"}:
        return "mutations"
    if {"sample", "chromosome", "start", "end", "value"} <= has:
        return "segments"
    return "calls" if "value" in has and "sample_id" in table.keys and len(has) > 2 else None


def read_mutations(
    tables: Mapping[str, Table],
    view: str,
    source: Source,
    sequenced: Iterable[str] = (),
    silent: Collection[str] | None = None,
) -> pd.DataFrame:
    """Return 1 where a sample has a mutation that counts, and 0 for the other sequenced samples.

    ``tables`` are by the sample that each is of, or by a blank if its rows say.
    ``silent`` are the classes that do not count, in place of the usual ones.
    """
    parts = [_read(table, ["sample"]) for table in tables.values()]
    parts = [
        part.assign(sample=id_) if id_ else part for id_, part in zip(tables, parts, strict=True)
    ]
    if not parts:
        source.fail("there is no mutation in any of them.")
    calls = pd.concat(parts, ignore_index=True)
    effect = calls["effect"].str.lower()
    if silent is None:
        terms = {cell: re.split(r"\s*[;,&]\s*", cell) for cell in effect.unique()}
        counts = effect.map({c: not all(map(_SILENT.fullmatch, t)) for c, t in terms.items()})
        is_tert = (calls["symbol"] == "TERT") | (calls["entrez_gene_id"] == "7015")
        counts = counts.astype(bool) | (is_tert & effect.isin(_PROMOTER))
    else:
        counts = ~effect.isin([kind.lower() for kind in silent])
    counts &= ~calls["mutation_status"].str.lower().str.startswith(_NOT_CALLED)
    counts &= ~calls["validation_status"].str.lower().str.startswith("redacted")
    source.note(
        "read", f"{counts.sum()} of {len(calls)} mutations count; the rest are silent or withdrawn."
    )
    if not (sequenced := list(sequenced)):
        source.note("read", "there is no list of sequenced samples, so those in the file count.")
    frame = _by_gene(source, view, [*sequenced, *calls["sample"]], calls[counts].assign(value=1))
    needed = source.reading.model_features.get(view, [])
    found = match_genes(needed, frame.columns)
    frame = frame.rename(
        columns={frame.columns[at]: g for g, at in zip(needed, found, strict=True) if at >= 0}
    )
    if unseen := [gene for gene in needed if gene not in frame]:
        source.note("read", f"no sample has a mutation in {listing(unseen)}, so they are 0.")
        frame = frame.reindex(columns=[*frame.columns, *unseen], fill_value=np.float32(0))
    return frame


def read_calls(table: Table, view: str, profiled: Iterable[str] = ()) -> pd.DataFrame:
    """Return values listed a row each. Only among copy-number calls does no row mean 0."""
    calls = _read(table, ["sample", "value"], numbers=["value"]).drop_duplicates()
    if (twice := calls.duplicated(["sample", "symbol", "entrez_gene_id", "start"])).any():
        table.fail(
            "an earlier row gives this sample and gene another value.",
            lines=calls.index[twice].tolist(),
        )
    discrete = assay_of(view) == "cnv" and calls["value"].dropna().isin(range(-2, 3)).all()
    return _by_gene(table, view, [*profiled, *calls["sample"]], calls, 0 if discrete else np.nan)


def read_segments(table: Table) -> pd.DataFrame:
    """Return the mean of the segments in each 10 Mb of a chromosome; NaN where there is none."""
    numbers = ["start", "end", "value"]
    calls = _read(table, ["sample", "chromosome", *numbers], numbers).dropna(subset=numbers)
    start, end = (calls[side].to_numpy(np.float64) for side in ("start", "end"))
    if (wrong := (start < 0) | (end < start) | (end > 1e9)).any():
        table.fail("the segment's start and end are impossible.", lines=calls.index[wrong].tolist())
    n_bins = (end // _BIN - start // _BIN + 1).astype(np.intp)
    rows = np.repeat(np.arange(len(calls)), n_bins)
    bins = start[rows] // _BIN + np.arange(len(rows)) - np.repeat(n_bins.cumsum() - n_bins, n_bins)
    length = np.minimum(end[rows] + 1, (bins + 1) * _BIN) - np.maximum(start[rows], bins * _BIN)
    names = calls["chromosome"].str.upper().str.removeprefix("CHR").replace({"23": "X", "24": "Y"})
    calls["chromosome"] = names.where(names.str.isalpha(), names.str.rjust(2))  # 2 sorts before 10
    pieces = calls[["sample", "chromosome"]].iloc[rows].assign(bin=bins.astype(int), length=length)
    pieces["total"] = length * calls["value"].to_numpy()[rows]
    sums = pieces.groupby(["sample", "chromosome", "bin"]).sum()
    means = (sums["total"] / sums["length"]).unstack(["chromosome", "bin"]).sort_index(axis=1)
    names = [f"chr{name.strip()}_{10 * at}-{10 * at + 10}Mb" for name, at in means.columns]
    return pd.DataFrame(means.to_numpy(np.float32), pd.Index(means.index, object), names)


def mask_off_panel(
    frame: pd.DataFrame, panel_of: pd.Series, panels: Mapping[str, Sequence[str]], table: Table
) -> pd.DataFrame:
    """Turn the 0 of a gene that a sample's panel does not cover into a missing value."""
    panel_of = panel_of.groupby(barcode_sample).first().reindex(frame.index.map(barcode_sample))
    panel_of = panel_of.fillna("").map(lambda p: "" if is_missing(p) or p in _WHOLE_EXOME else p)
    values = frame.to_numpy(copy=True)
    undefined = sorted(set(panel_of) - {"", *panels})
    # A matrix states its zeros. In a list of calls, they are only the absence of a row.
    infer = list_kind(table) is not None and panel_of.nunique() > 1
    for panel in set(panel_of) - {""}:
        rows = (panel_of == panel).to_numpy()
        if panel in panels:
            covered = match_genes(frame.columns, panels[panel]) >= 0
        else:
            covered = (np.nan_to_num(values[rows]) != 0).any(axis=0) | (not infer)
        values[np.outer(rows, ~covered) & (values == 0)] = np.nan
    if undefined:
        rule = "a gene that it lacks may read as 0"
        if infer:
            rule = "a gene counts as covered only if one of the panel's samples has a call in it"
        table.note(
            "read",
            f"the study does not list the genes of the panel {listing(undefined, 20)}, so {rule}. "
            "Add its data_gene_panel_*.txt file to correct that.",
        )
    return pd.DataFrame(values, frame.index, frame.columns, copy=False)


def _positions(table: Table) -> dict[str, int]:
    keys = table.keys[:200]  # a wider table is a matrix
    found = {
        name: [keys.index(k) for k in names.split() if k in keys]
        for name, names in _COLUMNS.items()
    }
    if "variant_classification" in keys and "tumor_sample_barcode" in keys:
        found["sample"] = [keys.index("tumor_sample_barcode")]
    return {name: positions[0] for name, positions in found.items() if positions}


def _read(table: Table, required: list[str], numbers: Sequence[str] = ()) -> pd.DataFrame:
    """Return the columns of ``_COLUMNS`` by line; blank where the table lacks one."""
    positions = _positions(table)
    if absent := [_COLUMNS[name].split()[0] for name in required if name not in positions]:
        table.fail(f"it lacks the column {listing(absent)}.")
    text = {at: name for name, at in positions.items() if name not in (*numbers, "start", "end")}
    numbers = sorted(numbers, key=positions.__getitem__)
    columns = table.read(list(text), [positions[name] for name in numbers])
    calls = (
        table.cleaned(columns).rename(columns=text).reindex(columns=list(_COLUMNS), fill_value="")
    )
    calls = calls.assign(**dict(zip(numbers, columns.numbers.T, strict=True)))
    if (blank := calls["sample"] == "").any():
        table.fail("the row names no sample.", lines=calls.index[blank].tolist())
    return calls


def _by_gene(
    source: Source, view: str, samples: ArrayLike, calls: pd.DataFrame, absent: float = 0
) -> pd.DataFrame:
    """Return samples × genes. Whole barcodes are cut to their samples, as cBioPortal does."""
    symbol, entrez = calls["symbol"], calls["entrez_gene_id"]
    symbol = symbol.mask(symbol.map(is_missing).astype(bool), entrez)
    calls = calls.assign(symbol=symbol)[~(symbol.map(is_missing).astype(bool) | (symbol == "0"))]
    genes = calls[["symbol", "entrez_gene_id"]].drop_duplicates()
    names = feature_names(pd.Index(genes["symbol"]), genes, view, source, look_up=True, listed=True)
    calls = calls.merge(genes.assign(gene=names), how="left")
    sample_of = {id_: barcode_sample(id_) for id_ in pd.unique(np.asarray(samples, dtype=object))}
    rows = pd.Index(list(sample_of.values()), dtype=object).unique()
    columns = pd.Index(sorted(set(names)), dtype=object)
    check_cells(len(rows) * len(columns), source.name)
    grid = np.full((len(rows), len(columns)), absent, dtype=np.float32)
    at = rows.get_indexer(calls["sample"].map(sample_of)), columns.get_indexer(calls["gene"])
    grid[at] = calls["value"]
    return pd.DataFrame(grid, rows, columns, copy=False)
