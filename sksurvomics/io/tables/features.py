"""Which rows of an assay are one feature. A name alone does not say."""

import re

import numpy as np
import pandas as pd

from sksurvomics.core.genes import gene_symbols
from sksurvomics.core.messages import listing
from sksurvomics.core.views import assay_of
from sksurvomics.io.options import Source
from sksurvomics.io.tables.cells import is_missing

SYMBOL_COLUMNS = ("hugo_symbol", "gene_symbol", "symbol", "gene_name", "gene")
GENE_ID_COLUMNS = (
    *("entrez_gene_id", "entrez_id", "entrez", "gene_id", "geneid", "locus_id"),
    *("ensembl_gene_id", "ensembl_id"),
)
# Columns that tell the parts of one gene apart.
_PARTS = {"chr", "chrom", "chromosome", "start", "end", "position", "site", "peak", "cpg"}
_PARTS |= {"transcript", "isoform", "exon"}
_LOCUS = re.compile(r"(?<![a-z\d])(\d\d?|x|y)[pq](\d|\b)|^chr[\dxy]|peak", re.I)


def one_column_each(
    frame: pd.DataFrame, view: str, source: Source, about: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Give a view one column for each feature: a gene's repeats are averaged, and nothing else.

    ``about`` describes the columns, in a row each, under names as ``name_key`` spells them.
    """
    is_mutation = assay_of(view) == "mutation"
    # Looking names up takes a while. Two names arise where tables were merged or genes called.
    look_up = bool(source.reading.portal) or is_mutation or _has_gaps(frame)
    look_up = look_up and not all(name.startswith(("ENS", "cg", "hsa-")) for name in frame.columns)
    names = pd.Index(feature_names(frame.columns, about, view, source, look_up=look_up), object)
    given, frame = frame.columns, frame.copy(deep=False)
    frame.columns = names
    if names.is_unique:
        return frame
    repeated = names.duplicated(keep=False)
    rows = frame.loc[:, repeated].T
    groups = rows.groupby(level=0, sort=False)
    merged = groups.mean()
    are_calls = rows.isin([-2, -1, 0, 1, 2, np.nan]).all(axis=None)
    if is_mutation or (assay_of(view) == "cnv" and are_calls):
        # A gene's calls are split between its names, with a 0 under the other.
        split = given[repeated].to_series(names[repeated]).groupby(level=0).nunique() > 1
        strongest = groups.max().where(groups.max() >= -groups.min(), groups.min())
        merged.loc[split | is_mutation] = strongest
    source.note("read", f"the rows of one gene are merged: {listing(merged.index)}.")
    first = ~names.duplicated()
    values = frame.to_numpy()[:, first]
    values[:, names[first].get_indexer(merged.index)] = merged.to_numpy().T
    return pd.DataFrame(values, frame.index, names[first], copy=False)


def feature_names(
    names: pd.Index,
    about: pd.DataFrame | None,
    view: str,
    source: Source,
    *,
    look_up: bool,
    listed: bool = False,
) -> list[str]:
    """Return names that are equal where, and only where, the features are the same.

    A name that a fitted model has is kept, so that new patients are read as its own were.
    ``look_up`` says whether to ask HGNC for former names, and ``listed`` that the names come
    from a list of calls, where a repeat is no second measurement.
    """
    about = pd.DataFrame(index=range(len(names))) if about is None else about
    rows = pd.DataFrame({"name": names.to_numpy(), "id": _gene_ids(about)}, dtype=object)
    if listed:  # a withdrawn ID must not split a gene's calls
        unsure = rows["name"].duplicated(keep=False) & pd.isna(gene_symbols(rows["id"]))
        rows.loc[unsure, "id"] = ""
    needed = set(source.reading.model_features.get(view, ()))
    fixed = rows["name"].isin(needed)
    # Probes or transcripts are different features, even if their gene is the same.
    by_symbol = about.columns.empty or about.columns[0] in SYMBOL_COLUMNS or not rows["id"].any()
    if by_symbol and not _is_protein(view) and not fixed.all():
        common = _common_names(rows, needed, look_up).mask(fixed, rows["name"])
        if (changed := common != rows["name"]).any():
            pairs = (rows["name"] + " as " + common)[changed].unique()
            source.note("read", f"a gene under two names is one feature: {listing(pairs)}.")
        rows["name"] = common
    repeated = rows[rows["name"].duplicated(keep=False) & ~fixed]
    if len(repeated):
        parts = about.loc[:, [not _PARTS.isdisjoint(key.split("_")) for key in about.columns]]
        marks = _marks(repeated, parts.iloc[repeated.index], "gene" if listed else view)
        if len(apart := repeated["name"][marks != ""].unique()):
            source.note("read", f"different features of one name are kept apart: {listing(apart)}.")
        rows.loc[repeated.index, "name"] += marks
    return rows["name"].tolist()


def _is_protein(view: str) -> bool:
    """Several antibodies or peptides can bear one gene's name, and measure different things."""
    return assay_of(view) == "protein" or "phos" in view.lower()


def _gene_ids(about: pd.DataFrame) -> list[str]:
    """Return each row's Entrez or Ensembl ID, or a blank. 0 stands for an unknown gene."""
    column = next((key for key in about.columns if key in GENE_ID_COLUMNS), None)
    if column is None:
        return [""] * len(about)
    return ["" if is_missing(i) else i.removesuffix(".0").lstrip("0") for i in about[column]]


def _has_gaps(frame: pd.DataFrame) -> bool:
    """Say whether some feature is blank for a quarter of the patients, as far as a few show."""
    values = frame.to_numpy()[:: max(len(frame) // 64, 1)]
    return bool((np.isnan(values).mean(axis=0) >= 0.25).any())


def _common_names(rows: pd.DataFrame, needed: set[str], look_up: bool) -> pd.Series:
    """Give one name to the rows that share an ID, or whose names are one gene's."""
    names, ids = rows["name"], rows["id"]
    with_id = rows[ids != ""].drop_duplicates()
    if len(shared := with_id[with_id["id"].duplicated(keep=False)]):
        shared = shared.assign(
            unneeded=~shared["name"].isin(needed),
            former=shared["name"] != pd.Series(gene_symbols(shared["id"]), shared.index),
            number=shared["name"] == shared["id"],
        )
        best = shared.sort_values(["unneeded", "former", "number", "name"]).drop_duplicates("id")
        names = ids.map(best.set_index("id")["name"]).where(pd.notna, names)
    if look_up:
        # Only a gene's current symbol draws other names in: aliases can be shared by relatives.
        current = pd.Series(gene_symbols(names), dtype=object)
        id_of = with_id.drop_duplicates("name").set_index("name")["id"]
        other_gene = (ids != "") & current.map(id_of).notna() & (current.map(id_of) != ids)
        names = names.mask(current.isin(set(names)) & ~other_gene, current)
    return names


def _marks(rows: pd.DataFrame, parts: pd.DataFrame, view: str) -> pd.Series:
    """Return what to add to repeated names; nothing for the repeats of one gene."""
    names = rows["name"]
    is_gene = ~names.map(lambda name: bool(_LOCUS.search(name) or _is_protein(view)))
    if not (assay_of(view) or "gene" in view.lower() or "count" in view.lower()):
        is_gene &= pd.notna(gene_symbols(names))
    marks = pd.Series("", rows.index, dtype=object)
    for cells in rows["id"].to_numpy(), *parts.to_numpy().T:
        column = pd.Series(cells, rows.index, dtype=object)
        differs = column.mask(column == "").groupby(names + marks).transform("nunique") > 1
        marks += ("|" + column).where(differs & (column != ""), "")
    groups = names.groupby(names + marks)
    numbers = "#" + (groups.cumcount() + 1).astype(str).astype(object)
    return marks + numbers.where(~is_gene & (groups.transform("size") > 1), "")
