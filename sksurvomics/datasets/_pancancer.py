"""The archive of the DLVPM pan-cancer survival tutorial, with its fixed split."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.cohort import Cohort, Note
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.tables import ID_COLUMNS
from sksurvomics.datasets._download import Remote, download
from sksurvomics.io.options import PathLike
from sksurvomics.io.tables.files import unpacked

# No checksum is published. The zip's own CRCs and the checks below stand in for one.
PANCANCER = Remote(
    "dlvpm_tcga_survival_demo.zip",
    "https://zenodo.org/records/20305527/files/dlvpm_tcga_survival_demo.zip?download=1",
    None,
)
_CREDIT = (
    "data from the TCGA Research Network (https://www.cancer.gov/tcga), as preprocessed for the "
    "deep-lvpm survival tutorial (https://zenodo.org/records/20305527)."
)
_CACHE, _CONFIG, _PATIENTS = "preprocessed_omics_cache", "cache_config.json", "patient_split.tsv"
_SPLITS = ("train", "test")


class SplitCohort(Cohort):
    """A :class:`Cohort` that comes with a fixed training and test split.

    Attributes
    ----------
    split : Series
        ``"train"`` or ``"test"``, by patient.
    """

    split: pd.Series

    def fixed_split(self, X: pd.DataFrame) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Return the split as positions in ``X``, to pass as ``cv``.

        Parameters
        ----------
        X : DataFrame
            From :meth:`to_xy`.

        Returns
        -------
        list of one (train, test) pair of arrays
        """
        part = self.split.loc[X.index].to_numpy()
        return [(np.flatnonzero(part == "train"), np.flatnonzero(part == "test"))]


def fetch_pancancer_demo(
    archive: PathLike | None = None, *, data_home: PathLike | None = None, progress: bool = True
) -> SplitCohort:
    """Download the preprocessed TCGA pan-cancer views of the deep-lvpm survival tutorial.

    The archive's layout is inferred from the tutorial's loader, and this function has been
    tested on a stand-in only. The data are from the TCGA Research Network; please credit it
    and the tutorial.

    Parameters
    ----------
    archive : path, optional
        The archive or its unpacked folder, if already downloaded.
    data_home : path, optional
        The cache folder. By default ``$SKSURVOMICS_DATA``, or else the user's cache.
    progress : bool, default=True
        Whether to report the download.

    Returns
    -------
    SplitCohort
        With the archive's own view names, times in days, ``split`` and ``fixed_split(X)``.
    """
    path = download(PANCANCER, data_home, progress) if archive is None else archive
    try:
        with unpacked(path) as folder:
            if (cache := _cache(folder)) is None:
                raise ValueError(f"it is not the pan-cancer archive, which has a {_CONFIG}.")
            return _read(cache)
    except (ValueError, EOFError, FileNotFoundError) as error:
        remedy = f" To download it again, delete {path}." if archive is None else ""
        raise ValueError(f"{Path(path).name} cannot be read: {error}{remedy}") from None


def is_pancancer_demo(folder: Path) -> bool:
    """Say whether a folder holds the unpacked archive."""
    return _cache(folder) is not None


def _cache(folder: Path) -> Path | None:
    places = [folder, folder / _CACHE, *folder.glob(f"*/{_CACHE}")]
    return next((place for place in places if (place / _CONFIG).is_file()), None)


def _read(folder: Path) -> SplitCohort:
    names = json.loads((folder / _CONFIG).read_text(encoding="utf-8")).get("available_views")
    if not names or not all(Path(str(name)).name == name for name in names):
        raise ValueError(f"{_CONFIG} must list plain names under 'available_views', not {names!r}.")
    table = pd.read_csv(folder / _PATIENTS, sep="\t", dtype=str)
    if "split" not in table or not table["split"].isin(_SPLITS).all():
        raise ValueError(f"{_PATIENTS} needs a column 'split' that holds only {listing(_SPLITS)}.")
    table.index = _patient_ids(table)
    outcomes = pd.DataFrame(index=table.index)
    for column in table.filter(regex="_time_days$"):
        if (status := column.replace("_time_days", "_event")) in table:
            time = pd.to_numeric(table[column])
            outcomes[column.removesuffix("_days")] = time.mask(time < 0)
            outcomes[status] = pd.to_numeric(table[status])

    views = {}
    for name in names:
        parts = [_rows(folder, name, part, table.index[table["split"] == part]) for part in _SPLITS]
        if parts[0].shape[1] != parts[1].shape[1]:
            raise ValueError(f"View {name!r} has other features in its train and test arrays.")
        views[name] = pd.concat(parts).set_axis(_features(folder, name, parts[0].shape[1]), axis=1)
    notes = [Note("read", PANCANCER.name, _CREDIT)]
    cohort = SplitCohort(views, outcomes, notes=notes, time_unit="days")
    cohort.split = table["split"].rename_axis("patient_id")
    return cohort


def _patient_ids(table: pd.DataFrame) -> pd.Index:
    """Return the table's own IDs if it has any, or else names such as ``train-00001``."""
    for name, column in table.items():
        if name_key(name) in ID_COLUMNS and column.is_unique and column.notna().all():
            return pd.Index(column.str.strip().to_numpy())
    numbers = table.groupby("split").cumcount() + 1
    return pd.Index([f"{part}-{n:05d}" for part, n in zip(table["split"], numbers, strict=True)])


def _rows(folder: Path, view: str, part: str, patients: pd.Index) -> pd.DataFrame:
    """Return the rows of the patients who have a view; the arrays follow the table's order."""
    name = f"{view}_{part}_dlvpm.npy"
    values, flags = np.load(folder / name), np.load(folder / f"{view}_{part}_flag.npy")
    if values.ndim != 2 or not len(values) == flags.size == len(patients):
        raise ValueError(
            f"{name} has shape {values.shape} and {flags.size} flags, but {_PATIENTS} has "
            f"{len(patients)} {part} rows."
        )
    present = flags.ravel() == 1
    # A missing row is NaN or zeros; the tutorial never looks at one.
    disagree = np.isnan(values).all(axis=1)[present].any() or np.nan_to_num(values[~present]).any()
    if disagree or not np.isin(flags, (0, 1)).all():
        raise ValueError(f"The presence flags of {name} disagree with its blank rows.")
    return pd.DataFrame(values[present].astype(np.float32, copy=False), patients[present])


def _features(folder: Path, view: str, count: int) -> list[str]:
    if (path := folder / f"selected_features_{view}.tsv").is_file():
        names = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False).get("feature_id")
        if names is not None and len(names) == count and names.is_unique:
            return names.tolist()
    return [f"feature_{i:05d}" for i in range(1, count + 1)]
