"""Whatever a user names as a cohort: a folder, a file, a portal's download or a dataset."""

import textwrap
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing, printable
from sksurvomics.core.output import write_text
from sksurvomics.core.recoding import toml_lines
from sksurvomics.core.views import CLINICAL, check_view_names
from sksurvomics.io.options import AmbiguityError, PathLike, Reading, check_options
from sksurvomics.io.portals.cbioportal import is_study, read_study
from sksurvomics.io.portals.folder import need_folder, opened, read_folder
from sksurvomics.io.portals.gdc import is_cart, read_cart
from sksurvomics.io.portals.geo import is_series, read_series
from sksurvomics.io.portals.mudata import read_h5mu
from sksurvomics.io.portals.xena import is_xena, read_hub


def read_cohort(path: PathLike, **options: Any) -> Cohort:
    """Read a folder that holds an outcome table, a clinical table and a table for each assay.

    Tables are CSV, TSV (either may be compressed), Parquet or xlsx, with patients in rows or
    in columns. A file's name is its view's name. Downloads from GEO, the GDC, cBioPortal and Xena
    are recognised, and read by those portals' rules.

    The options settle what the files leave ambiguous, and an error prints the one that is needed.
    They may also stand in a ``cohort.toml`` in the folder, or in ``NAME.toml`` beside a single
    file; see :func:`draft_cohort_toml`. An option given here overrides that file.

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
    columns : mapping of str to mapping, optional
        What clinical columns mean, as in :meth:`Cohort.recode`. A column named here is kept, as if
        in ``covariates``. ``labels`` also apply to a column of statuses, times or causes.
    id_column : str, optional
        The column of patient IDs, in the tables that have it.
    patients_in : {"rows", "columns"}, or a mapping of view to either, optional
        The orientation of tables whose IDs do not settle it.
    endpoints : mapping of str to (time column, status column), optional
        The endpoints, if their columns are not named like ``os_time`` and ``os_event``. A third
        column holds entry times, as ``os_entry`` does. The time may be a pair of columns: that of
        the events, and that of the censored.
    status_codes : mapping, optional
        What unusual statuses mean, such as ``{1: 0, 2: 1}``: 1 is an event, 0 is censored, and
        None or ``""`` is unknown.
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
    log_ratio : {"sample/reference", "ch1/ch2", "ch2/ch1"}, optional
        For a two-colour GEO series, what its values are logarithms of. They become the first.
    measure : str, default="unstranded"
        For a GDC cart, the column of STAR's files; see :func:`read_gdc`.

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
    with opened(path, options) as (place, reading):
        return _read(place, reading)


def _read(place: Path, reading: Reading) -> Cohort:
    if is_series(place):
        return read_series(place, reading)
    if reading.platform or reading.log_ratio:
        raise ValueError(
            f"platform= and log_ratio= are for a GEO series, and {place.name} is none."
        )
    if place.is_dir():
        for is_portal, read in (is_cart, read_cart), (is_study, read_study), (is_xena, read_hub):
            if is_portal(place):
                return read(place, reading)
    elif place.suffix.lower() == ".h5mu":
        return read_h5mu(place, reading)
    elif place.suffix.lower() != ".xlsx":
        need_folder(place)
    return read_folder(place, reading)


def open_cohort(
    source: PathLike, defaults: Mapping[str, Any] | None = None, **options: Any
) -> Cohort:
    """Read a cohort from whatever the user names.

    Parameters
    ----------
    source : path or str
        Anything that :func:`read_cohort` takes; the pan-cancer archive; or, if no such path
        exists, the name of a dataset: ``"glioma"``, ``"tcga-kirc"`` and the like, or
        ``"pancancer-demo"``.
    defaults : mapping, optional
        Options that yield to the cohort's own ``cohort.toml``, as those for several cohorts should.
    **options
        Options of :func:`read_cohort`. Those that are None or empty are ignored.

    Returns
    -------
    Cohort
    """
    from sksurvomics import datasets  # which is built on the readers

    if Path(source).expanduser().exists():
        with opened(source, options, defaults) as (place, reading):
            if not (place.is_dir() and datasets.is_pancancer_demo(place)):
                return _read(place, reading)
            cohort: Cohort = datasets.fetch_pancancer_demo(place)
    elif fetch := datasets.DATASETS.get(str(source).lower().replace("_", "-")):
        cohort = fetch()
    else:
        raise FileNotFoundError(
            f"There is no file, folder or dataset {str(source)!r}. "
            f"The datasets are {listing(datasets.DATASETS, 20)}."
        )
    if foreign := set(check_options(options)) - {"views", "features", "time_unit"}:
        raise ValueError(f"The option {listing(sorted(foreign))} does not apply to a dataset.")
    if views := Reading(**check_options({**(defaults or {}), **options})).only_views:
        check_view_names(views, cohort.views, "views")
        cohort.views = {name: cohort.views[name] for name in views}
    return cohort


def draft_cohort_toml(path: PathLike, **options: Any) -> Path:
    """Write a ``cohort.toml`` with what was understood, and the open questions as comments.

    The draft changes nothing until a line is uncommented. An existing file is never replaced.

    Parameters
    ----------
    path : path
        As in :func:`read_cohort`.
    **options
        Those of :func:`read_cohort`, to be kept in the file.

    Returns
    -------
    Path
        The new file: ``cohort.toml`` in a folder, or ``NAME.toml`` beside a single file.
    """
    with opened(path, options) as (place, reading), warnings.catch_warnings(action="ignore"):
        if reading.file.exists():
            raise FileExistsError(f"{reading.file.name} exists. Edit it, or delete it first.")
        try:
            clinical = _read(place, reading).views.get(CLINICAL, {})
        except AmbiguityError:
            clinical, reading.questions = {}, reading.questions[-1:]
    stated = reading.understood | check_options(options)
    # In TOML, whatever follows a [columns] table belongs to it, so those come last.
    lines = _comment("How to read this cohort. To use a line below, check it and delete its '# '.")
    lines += ["", toml_lines({**stated, "columns": {}}, "")]
    tables = []
    for problem, guess in reading.questions:
        guessed = toml_lines({**guess, "columns": {}}, "# ").splitlines()
        if new := [line for line in guessed if line not in lines]:
            lines += ["", *_comment(problem), *new]
        for name, declared in guess.get("columns", {}).items():
            table = toml_lines({"columns": {name: declared}}, "# ").split("\n")
            if table[0] not in tables:
                tables += ["", *_comment("Check these labels too." if new else problem), *table]
    lines += tables
    lines += ["", toml_lines({"columns": stated.get("columns", {})}, "")]
    lines += _comment("A clinical column takes rename, labels, order, factor, unit and title.")
    for name, column in clinical.items():
        labels = {cell: cell for cell in column.value_counts().index[:20]}
        usual = {"factor": 1, "unit": ""} if column.dtype.kind in "iuf" else {"labels": labels}
        stub = toml_lines({"columns": {name: usual}}, "# ").split("\n")
        if not reading.declared(name) and stub[0] not in lines:
            lines += ["", *stub]
    write_text(reading.file, "\n".join(lines).replace("\n\n\n", "\n\n") + "\n")
    return reading.file


def _comment(text: str) -> list[str]:
    """Return prose as comments, which stay so even if every line loses its first '# '."""
    return [f"## {line}" for line in textwrap.wrap(printable(text.replace("\n", " ")), 97)]
