"""UCSC Xena's matrices, phenotype and survival tables, and the TCGA-CDR workbook."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.io.options import PathLike, Reading, check_options
from sksurvomics.io.patients.assemble import assemble
from sksurvomics.io.patients.samples import Samples
from sksurvomics.io.portals.folder import OUTCOME, assay_name, has_own_names, opened, stated_tables
from sksurvomics.io.tables.assays import read_assay
from sksurvomics.io.tables.calls import list_kind
from sksurvomics.io.tables.files import files_in, stem_and_format
from sksurvomics.io.tables.ids import KnownIds
from sksurvomics.io.tables.records import Records
from sksurvomics.io.tables.table import open_table

# The names that the TCGA, GDC and PanCanAtlas hubs give their files.
_PROJECT = r"^[A-Z][A-Z\d]+(\.\d+)?-[\w-]+\."
_PHENOTYPE = re.compile(rf"(?i:clinicalMatrix|(GDC|TCGA|basic)_phenotype)|{_PROJECT}clinical")
_HUB = re.compile(rf"{_PROJECT}survival|TCGA-CDR|[._]xena|sampleMap|HiSeqV2|^[A-Z]+_survival\.txt")
_NOT_XENA = (".csv", ".parquet", ".xlsx")


def read_xena(
    matrices: PathLike | Mapping[str, PathLike],
    phenotype: PathLike | None = None,
    survival: PathLike | None = None,
    **options: Any,
) -> Cohort:
    """Read matrices from UCSC Xena, with a phenotype table, a survival table or both.

    The cohort holds the patients with a tumour sample in any matrix. Each has one sample: the
    primary tumour or else a metastasis, then the one with most assays, then the first ID.
    Times become days.

    Parameters
    ----------
    matrices : mapping of str to path, or path
        Each view's file: features × samples, or a table of mutations or segments. A single
        file's view is named after its assay. A folder of downloads stands for all its files.
    phenotype : path, optional
        The clinical matrix. It gives the baseline covariates, and the endpoints if there is
        no ``survival``.
    survival : path, optional
        A survival table, or the TCGA-CDR workbook. It gives the endpoints, and the baseline
        covariates if no ``phenotype`` has any.
    **options
        Those of :func:`read_cohort`. ``covariates`` are taken besides the known baseline ones.

    Returns
    -------
    Cohort
        Its ``notes`` say which samples and columns were read and skipped.
    """
    if not isinstance(matrices, Mapping):
        if (path := Path(matrices).expanduser()).is_dir() and phenotype is survival is None:
            with opened(path, options) as (place, reading):
                return read_hub(place, reading)
        matrices = {assay_name(path) or _file_name(path): path}
    reading = Reading(**check_options(options), portal="Xena")
    clinical = [Records.read(open_table(phenotype, reading))] if phenotype else []
    survival = survival or reading.outcome
    follow_up = Records.read(open_table(survival, reading)) if survival else None
    return _read(matrices, clinical, follow_up, reading)


def is_xena(folder: Path) -> bool:
    """Say whether a folder holds downloads from a Xena hub."""
    files = files_in(folder)
    # Xena serves no CSV, so the TCGA-CDR beside rna.csv is the outcome table of a plain folder.
    if any(assay_name(p) and stem_and_format(p)[1] in _NOT_XENA for p in files):
        return False
    if any(_PHENOTYPE.search(path.name) for path in files):
        return True
    return any(_HUB.search(path.name) for path in files) and not has_own_names(folder)


def read_hub(folder: Path, reading: Reading) -> Cohort:
    """Read a folder of downloads, each file by its name."""
    reading.portal = "Xena"
    files = [p for p in files_in(folder) if not _has_word(p, "probemap", ".json", "gencode")]
    stated = {name: file.path for name, file in stated_tables(folder, reading).items()}
    phenotypes = [path for path in files if _PHENOTYPE.search(path.name)]
    survivals = [p for p in files if _has_word(p, "survival", "tcga-cdr") and p not in phenotypes]
    others = [path for path in files if path not in (*phenotypes, *survivals)]
    survivals = [stated.pop(OUTCOME)] if OUTCOME in stated else survivals
    matrices = stated or _name_views(others, reading)
    for path in files_in(folder):
        if path not in (*phenotypes, *survivals, *matrices.values()):
            reading.note("skipped", path.name, "not one of the views; see views=.")
    clinical = [Records.read(open_table(path, reading)) for path in phenotypes]
    described, follow_up = KnownIds(Samples(clinical).ids), []
    for records in (Records.read(open_table(path, reading)) for path in survivals):
        if described and not reading.outcome and not described.share(Samples([records]).ids):
            records.table.note("dropped", "left out, as it is about other patients.")
        else:
            follow_up.append(records)
    if len(follow_up) > 1:
        names = [records.table.name for records in follow_up]
        problem = f"{listing(names)} are all survival tables. Choose one with outcome=."
        raise reading.ask(problem, {"outcome": names[0]})
    return _read(matrices, clinical, next(iter(follow_up), None), reading)


def _read(
    matrices: Mapping[str, PathLike],
    clinical: list[Records],
    follow_up: Records | None,
    reading: Reading,
) -> Cohort:
    if not matrices:
        raise ValueError("There is no matrix to read. Name one, as in views={'rna': file}.")
    known = KnownIds(Samples(filter(None, [follow_up, *clinical])).ids)
    # The matrices say who is in the cohort, even where only its clinical view is wanted.
    wanted = [view for view in matrices if reading.wants(view)] or matrices
    assays = {view: read_assay(open_table(matrices[view], reading), view, known) for view in wanted}
    return assemble(reading, assays, clinical, follow_up)


def _name_views(files: list[Path], reading: Reading) -> dict[str, Path]:
    """Name each file's view. A list of mutations or segments yields to a matrix of genes."""
    views: dict[str, Path] = {}
    tables = [p for p in files if assay_name(p) and stem_and_format(p)[1] not in _NOT_XENA]
    is_list = {path: list_kind(open_table(path, reading)) is not None for path in tables}
    for path in sorted(tables, key=is_list.__getitem__):
        if (name := assay_name(path) or "") not in views:
            views[name] = path
        elif not is_list[path]:
            views[_file_name(path)] = path
    return views


def _file_name(path: Path) -> str:
    return name_key(stem_and_format(path)[0])


def _has_word(path: Path, *words: str) -> bool:
    return any(word in path.name.lower() for word in words)
