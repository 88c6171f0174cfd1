"""Any folder or file of a cohort, told apart by what it holds."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from sksurvomics.core.cohort import Cohort
from sksurvomics.io.portals._cbioportal import is_study, read_cbioportal
from sksurvomics.io.portals._folder import read_folder
from sksurvomics.io.portals._gdc import is_cart, read_gdc
from sksurvomics.io.portals._geo import is_series, read_geo
from sksurvomics.io.portals._mudata import read_h5mu
from sksurvomics.io.portals._xena import is_xena, read_xena_folder
from sksurvomics.io.tables import Options, PathLike, Reading, as_folder


def read_cohort(
    path: PathLike,
    *,
    outcome: PathLike | None = None,
    views: Sequence[str] | Mapping[str, PathLike] | None = None,
    covariates: Sequence[str] = (),
    categorical: Sequence[str] = (),
    id_column: str | None = None,
    patients_in: str | Mapping[str, str] | None = None,
    endpoints: Mapping[str, Sequence[str]] | None = None,
    status_codes: Mapping[str | int, int | None] | None = None,
    causes: bool | Sequence[str] | Mapping[str, str] | None = None,
    time_unit: str | None = None,
    drop_impossible_times: bool = False,
    decimal: str | None = None,
    encoding: str = "utf-8",
    features: Sequence[str] | None = None,
    platform: PathLike | None = None,
) -> Cohort:
    """Read a folder that holds an outcome table, a clinical table and a table for each assay.

    Tables are CSV, TSV (either may be compressed), Parquet or xlsx, with patients in rows or
    in columns. A file's name is its view's name. The options settle what a file leaves
    ambiguous, and an error names the one that is needed. Downloads from GEO, the GDC, cBioPortal
    and Xena are recognised, and read by those portals' rules.

    Parameters
    ----------
    path : path
        The folder, its zip or tar archive, a workbook with a sheet per table, or an ``.h5mu``
        file or a GEO series matrix. New patients need no outcome table.
    outcome : path, optional
        The outcome table, if it is not named ``outcome`` or ``survival``, or lies elsewhere.
    views : list of str, or mapping of str to path, optional
        The views to read, or the file of each. By default, every table.
    covariates : list of str, optional
        Clinical columns to keep although they look like follow-up, identifiers, dates or text.
    categorical : list of str, optional
        Clinical columns to read as categories although they hold numbers.
    id_column : str, optional
        The column of patient IDs, in the tables that have it.
    patients_in : {"rows", "columns"}, or a mapping of view to either, optional
        The orientation of tables whose IDs do not settle it.
    endpoints : mapping of str to (time column, status column), optional
        The endpoints, if their columns are not named like ``os_time`` and ``os_event``. A
        third column holds entry times, as ``os_entry`` does.
    status_codes : mapping, optional
        What unusual statuses mean, such as ``{1: 0, 2: 1}``: 1 is an event, 0 is censored, and
        None is unknown.
    causes : list of str, mapping of str to str, or True, optional
        The endpoints whose status names one of several competing causes; or each one's column
        of causes, as in ``{"os": "cause_of_death"}``. True takes every status that holds 0 and
        numbers above 1 for causes.
    time_unit : {"days", "weeks", "months", "years"}, optional
        The unit of the times whose columns do not name one.
    drop_impossible_times : bool, default=False
        Whether a negative time, a word among times, or an entry at or after the exit makes that
        patient's outcome unknown. By default it is an error that lists the patients.
    decimal : {".", ","}, optional
        The decimal mark of tables in which a number such as ``1,234`` could be read both ways.
    encoding : str, default="utf-8"
        The encoding of text files.
    features : list of str, optional
        A fitted model's ``feature_names_in_``, when reading new patients. They settle the
        orientation and the letter case of names, and views that the model lacks are not read.
    platform : path, optional
        For a GEO series, the GPL annotation file; see :func:`read_geo`.

    Returns
    -------
    Cohort
        Its ``notes`` say what was read, matched, skipped and dropped.

    Examples
    --------
    >>> import tempfile
    >>> from sksurvomics import make_cohort, write_cohort
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_cohort(make_cohort(50, random_state=0), folder)
    ...     cohort = read_cohort(folder)
    >>> list(cohort.views), cohort.endpoints
    (['clinical', 'mutation', 'protein', 'rna'], ['os', 'pfs'])
    """
    options = Options(
        outcome=outcome,
        views=views,
        covariates=covariates,
        categorical=categorical,
        id_column=id_column,
        patients_in=patients_in,
        endpoints=endpoints,
        status_codes=status_codes,
        causes=causes,
        time_unit=time_unit,
        drop_impossible_times=drop_impossible_times,
        decimal=decimal,
        encoding=encoding,
        features=features,
    )
    path = Path(path).expanduser()
    is_file = path.is_file() and (path.suffix.lower() in (".h5mu", ".xlsx") or is_series(path))
    with nullcontext(path) if is_file else as_folder(path) as place:
        if is_series(place):
            return read_geo(place, platform, **options)
        if platform is not None:
            raise ValueError(f"platform= applies to a GEO series matrix, and {path.name} is none.")
        if place.suffix.lower() == ".h5mu":
            return read_h5mu(place, Reading(**options))
        if place.is_dir():
            for is_portal, read in (
                (is_cart, read_gdc),
                (is_study, read_cbioportal),
                (is_xena, read_xena_folder),
            ):
                if is_portal(place):
                    return read(place, **options)
        return read_folder(place, Reading(**options))
