"""A GEO series matrix, and the annotation of its platform.

The layout is described at https://www.ncbi.nlm.nih.gov/geo/info/soft.html.
"""

import re
from collections import defaultdict
from contextlib import closing
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.genes import gene_symbols
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL
from sksurvomics.io.options import PathLike, Reading
from sksurvomics.io.patients.samples import Kind, kind_of
from sksurvomics.io.patients.statuses import words_of
from sksurvomics.io.portals.folder import (
    OUTCOME,
    find_tables,
    locate,
    opened,
    read_tables,
    stated_tables,
)
from sksurvomics.io.tables.assays import Assay, read_assay
from sksurvomics.io.tables.cells import is_missing
from sksurvomics.io.tables.features import feature_names
from sksurvomics.io.tables.files import (
    Blocks,
    files_in,
    is_archive,
    lines_of,
    stem_and_format,
    text_blocks,
)
from sksurvomics.io.tables.ids import KnownIds, id_key
from sksurvomics.io.tables.records import Records
from sksurvomics.io.tables.table import FrameTable, TextTable

_VIEWS = {
    "Methylation": "methylation",
    "Non-coding": "mirna",
    "variation": "cnv",
    "Protein": "protein",
}
# Characteristics that may tell tumours from normal tissue, besides those that every reader knows.
_KIND_KEYS = (
    *("disease state", "disease status", "sample group", "group", "type", "histology", "cell type"),
)
# The columns that name a probe's gene in GEO's own annotation, and in manufacturers' tables.
_GENE_COLUMNS = (
    *("gene_symbol", "genesymbol", "symbol", "hugo_symbol", "ilmn_gene", "gene_assignment"),
    *("entrez_gene_id", "gene_id", "gene", "gene_name", "orf", "mi_rna_id", "ensembl_id"),
)
_METADATA = re.compile("\n[!^].*")
# What annotations list beside a gene because it lies inside it, or runs through it.
_BYSTANDER = re.compile(r"(MIR|SNOR[AD]|SCARNA|LOC|LINC)\d.*|.*-(AS|IT|OT)\d*")


def read_geo(path: PathLike, platform: PathLike | None = None, **options: Any) -> Cohort:
    """Read a GEO series matrix: its values, and its samples' covariates and endpoints.

    Characteristics are read by their keys. Normal tissue is left out, and each patient has one
    sample. Times become days where their unit is known. A series without survival gives a
    cohort without endpoints, which can be predicted for.

    Parameters
    ----------
    path : path
        The ``GSE…_series_matrix.txt.gz`` file, or a folder that holds one.
    platform : path, optional
        The platform's annotation, such as ``GPL570.annot.gz``. By default, one that lies beside
        the series. Each gene is then the mean of its probes; without it, the features are probes.
    **options
        Those of :func:`read_cohort`. ``endpoints`` names characteristics by their keys, and
        ``outcome`` is a table whose IDs are accessions, titles or patients. ``views`` gives the
        values of a series that keeps them in a supplementary file, as in ``{"rna": "counts.tsv"}``.
        A two-colour series with swapped dyes needs ``log_ratio``.

    Returns
    -------
    Cohort
        Its ``notes`` say which samples, characteristics and probes were read and skipped.
    """
    with opened(path, options | {"platform": platform}) as (place, reading):
        return read_series(place, reading)


def read_series(place: Path, reading: Reading) -> Cohort:
    """Read a series matrix, or a folder with one and perhaps other tables."""
    reading.portal, folder = "GEO", place if place.is_dir() else place.parent
    if len(found := _series_in(place) if place.is_dir() else [place]) != 1:
        raise ValueError(
            f"{folder.name} holds {len(found)} series matrices {listing(p.name for p in found)}. "
            "Name one file; a series on several platforms has one for each."
        )
    series = _Series(found[0], reading)
    platforms = [file for file in files_in(folder) if file.name.startswith("GPL")]
    if place.is_dir():
        others = find_tables(folder, reading, [series.path, *platforms])
    else:
        others = stated_tables(folder, reading)
    # A series without values is an error only if no other table stands in.
    assayed, assays = set(others) - {OUTCOME, CLINICAL}, {}
    is_replaced = series.view in assayed or (assayed and not series.has_values)
    if reading.wants(series.view) and not is_replaced:
        beside = (p for p in platforms if words_of(p.name)[:2] == words_of(series.platform))
        platform = locate(folder, reading.platform).path if reading.platform else next(beside, None)
        assays[series.view] = series.read_values(platform)
    return read_tables(others, reading, assays, [series.samples], series.accessions)


def is_series(path: Path) -> bool:
    """Say whether a file is a series matrix, or a folder holds a file named like one."""
    if path.is_dir():
        return bool(_series_in(path))
    if "series_matrix" in path.name:
        return not is_archive(path)
    if stem_and_format(path)[1] not in (".txt", ".tsv"):
        return False
    with closing(text_blocks(path, Reading(encoding="latin-1"))) as blocks:
        return "!Series_" in next(blocks, "")[:20]


def _series_in(folder: Path) -> list[Path]:
    return [path for path in files_in(folder) if "series_matrix" in path.name]


class _Series:
    """What a series matrix says above its table of values."""

    def __init__(self, path: Path, reading: Reading):
        self.path, self._reading = path, reading
        self._fields: defaultdict[str, list[list[str]]] = defaultdict(list)
        with closing(text_blocks(path, reading)) as blocks:
            lines = lines_of(blocks)
            for line in takewhile(lambda line: "_table_begin" not in line[:30], lines):
                key, *cells = _cells(line)
                self._fields[key.removeprefix("!")].append(cells)
            self.has_values = not any(line.startswith("!") for line in islice(lines, 2))
        self._ids = [cell for row in self._fields["Sample_geo_accession"] for cell in row if cell]
        if not self._ids:
            raise ValueError(f"{path.name} is not a GEO series matrix: no line names its samples.")
        self.platform = self._row("Sample_platform_id")[0] or self._row("Series_platform_id")[0]
        kinds = {" ".join(cells) for cells in self._fields["Series_type"]}
        views = {next((v for word, v in _VIEWS.items() if word in kind), "rna") for kind in kinds}
        self.view = views.pop() if len(views) == 1 else "rna"
        self.samples = self._read_samples()
        # Supplementary files name samples by their titles or descriptions.
        names = [self._row("Sample_title"), *self._fields["Sample_description"]]
        pairs = [(id_key(n), id_) for row in names for n, id_ in zip(row, self._ids, strict=False)]
        table = pd.DataFrame(pairs, columns=["name", "id"]).drop_duplicates()
        self.accessions = dict(table.drop_duplicates("name", keep=False).to_numpy())

    def _row(self, key: str, number: int = 0) -> list[str]:
        cells = self._fields[key][number] if len(self._fields[key]) > number else []
        return (cells + [""] * len(self._ids))[: len(self._ids)]

    def _channel(self, channel: str) -> pd.DataFrame:
        """Return each sample's source name and characteristics in one channel."""
        key = f"Sample_characteristics_{channel}"
        count = max(len(self._fields[f"Sample_characteristics_ch{i}"]) for i in (1, 2))
        columns = {f"characteristics_ch1.{i}": self._row(key, i) for i in range(count)}
        return pd.DataFrame(
            {"source": self._row(f"Sample_source_name_{channel}")} | columns, self._ids
        )

    def _patients_channel(self) -> tuple[pd.DataFrame, pd.Series]:
        """Return the channel that is not the common reference, and the arrays where it is ch2."""
        first, second = self._channel("ch1"), self._channel("ch2")
        # The reference is on every array once. With swapped dyes, it is not always in one channel.
        one, two = first["source"], second["source"]
        if (one == two).any():
            one, two = (rows.agg(" ".join, axis=1).str.strip() for rows in (first, second))
        names = one.iloc[0], two.iloc[0]
        common = [name for name in names if ((one == name) != (two == name)).all()]

        def variety(name: str) -> tuple[int, bool]:
            rows = pd.concat([first[one == name], second[two == name]]).drop_duplicates()
            return len(rows), kind_of(name) != Kind.UNUSABLE

        reference = min(common, key=variety, default=None)
        in_second = one == reference
        if not reference or in_second.nunique() == 1:
            in_second[:] = len(second.drop_duplicates()) > len(first.drop_duplicates())
        return first.mask(in_second, second, axis=0), in_second

    def _to_reference(self, assay: Assay) -> None:
        """Make each value a log ratio of the sample to the reference, as ``log_ratio`` says."""
        values, stated = assay.values, self._reading.log_ratio
        in_second = self._in_second.reindex(values.index, fill_value=False)
        if stated is None and in_second.nunique() > 1:
            # Ratios the other way round would mirror the usual profile.
            first, second = values[~in_second].mean(), values[in_second].mean()
            by_channel = "ch2/ch1" if in_second.mean() > 0.5 else "ch1/ch2"
            assay.source.fail(
                f"the dyes are swapped: the sample is in channel 2 of {in_second.sum()} of the "
                f"{len(values)} arrays. Its lines !Sample_data_processing should say whether the "
                "values are logarithms of 'sample/reference', 'ch1/ch2' or 'ch2/ch1'.",
                guess={"log_ratio": by_channel if first.cov(second) < 0 else "sample/reference"},
            )
        if stated in ("ch1/ch2", "ch2/ch1"):
            if not (values < 0).any(axis=None):
                assay.source.fail(
                    "no value is negative, so they are not log ratios. See log_ratio=."
                )
            values[in_second == (stated == "ch1/ch2")] *= -1

    def _read_samples(self) -> Records:
        channel, self._in_second = self._patients_channel()
        frame = channel.drop(columns="source").reset_index(names="geo_accession")
        frame.insert(1, "title", self._row("Sample_title"))
        table = FrameTable(frame, self._reading, self.path.name)
        records = Records.read(table, id_columns=["geo_accession"])
        titles = records.cells.iloc[:, 0]
        sources = channel["source"].groupby(level=0).first().reindex(titles.index)
        keyed = [records.column(column) for key in _KIND_KEYS if (column := records.find(key))]
        # The first description that tells any sample from a primary tumour says what each is.
        for cells in sources, *keyed, titles:
            cells = cells.str.replace("control", "", case=False)  # as often a trial's arm
            kinds = set(map(kind_of, cells.unique()))
            if len(kinds) > 1 and max(kinds) > Kind.UNSTATED:
                records.cells["sample_class"] = cells
                break
        return records

    def read_values(self, platform: Path | None) -> Assay:
        """Return the table of values; by gene, if there is an annotation."""
        if not self.has_values:
            raise self._reading.ask(
                f"{self.path.name} has no values, as is usual for sequencing. Download the "
                "series' supplementary table, and name it with views=.",
                {"views": {self.view: "counts.tsv.gz"}},
            )
        table = TextTable(self.path, self._reading, edit=partial(_table_only, name=self.path.name))
        assay = read_assay(table, self.view, KnownIds(self._ids))
        self._to_reference(assay)
        if platform is not None and self.view != "methylation":
            return assay._replace(values=self._by_gene(assay, platform))
        if self.view == "rna":
            self._note_probes(assay)
        return assay

    def _note_probes(self, assay: Assay) -> None:
        """Say so if the features are not genes, and keep numbered probes from passing for them."""
        probes = assay.values.columns
        share = pd.notna(gene_symbols(probes[:: max(len(probes) // 500, 1)])).mean()
        are_numbers = all(map(str.isdecimal, probes))
        if share > (0.9 if are_numbers else 0.5):
            return
        if are_numbers and share > 0.02:  # some are Entrez IDs by chance
            assay.values.columns = f"{self.platform}_" + probes
        assay.source.note(
            "dropped",
            f"its features are probes, such as {probes[0]!r}. For genes, put "
            f"{self.platform}.annot.gz beside it, or name the annotation with platform=.",
        )

    def _by_gene(self, assay: Assay, platform: Path) -> pd.DataFrame:
        """Return the mean of each gene's probes, over those that have a value."""
        table = TextTable(
            platform, self._reading, trimmed=True, edit=partial(_table_only, name=platform.name)
        )
        genes = _probe_genes(table, assay.values.columns)
        if genes.count() < len(genes) / 2 or not (genes > "").any():
            table.fail(
                f"it annotates {genes.count()} of the {len(genes)} probes of {self.path.name}, "
                f"such as {listing(genes.index, 2)}. That series is on {self.platform}."
            )
        codes, distinct = pd.factorize(genes.mask(genes == ""))
        names = feature_names(distinct, None, "gene", table, look_up=True)
        by_gene = np.array([*names, None], dtype=object)[codes]
        means = assay.values.T.groupby(by_gene, sort=False).mean().T
        table.note(
            "read",
            f"{(codes >= 0).sum()} probes are averaged into {means.shape[1]} genes; "
            f"{(codes < 0).sum()} have no gene, or several.",
        )
        return means


def _cells(line: str) -> list[str]:
    # GEO puts quotes round each value, and leaves any inside it as they are.
    return [cell.strip().removeprefix('"').removesuffix('"').strip() for cell in line.split("\t")]


def _table_only(blocks: Blocks, name: str) -> Blocks:
    """Blank the lines of metadata, and stop at the end of the file's first table."""
    has_begun = False  # a table saved from a platform's page has no marks
    for block in blocks:
        block = block.replace('"', "")
        if "!" in block:
            has_begun |= "_table_begin" in block
            block, is_over, _ = block.partition("_table_end")
            block = _METADATA.sub("\n", f"\n{block}")[1:]
            if is_over:
                yield block
                return
        yield block
    if has_begun:
        raise ValueError(f"{name} is cut short: its table has no end. Download it again.")


def _probe_genes(table: TextTable, probes: pd.Index) -> pd.Series:
    """Return each probe's gene: blank if it has none or several, and NaN if it is not listed."""
    positions = [table.keys.index(key) for key in _GENE_COLUMNS if key in table.keys]
    if not positions:
        table.fail(
            f"it has no column of genes, such as 'Gene symbol', only {listing(table.header, 20)}."
        )
    cells = table.text([0, *positions])
    cells = cells.set_index(cells.iloc[:, 0]).iloc[:, 1:]
    cells = cells[~cells.index.duplicated()]
    # The first column that is filled in.
    column = next((c for _, c in cells.items() if not all(map(is_missing, c))), cells.iloc[:, 0])
    return column.map({cell: _one_gene(cell) for cell in column.unique()}).reindex(probes)


def _one_gene(cell: str) -> str:
    """Return the gene of 'A', 'A///B' or 'NM_1 // A // title /// NM_2 // A', if it is one."""
    if " // " in cell:
        names = {entry.split("//")[1].strip() for entry in cell.split("///") if "//" in entry}
    else:
        names = {entry.strip() for entry in cell.replace("///", ",").replace(";", ",").split(",")}
    names = {name for name in names if name != "---" and not is_missing(name)}
    if len(names) > 1:
        read_through = {n for n in names if names.intersection(n.split("-")) - {n}}
        names = {name for name in names - read_through if not _BYSTANDER.fullmatch(name)}
    return names.pop() if len(names) == 1 else ""
