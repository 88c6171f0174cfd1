"""Any source of a cohort, told apart by its name and its files."""

import inspect
from collections.abc import Callable, Mapping, Sized
from pathlib import Path
from typing import Any

from sksurvomics import datasets
from sksurvomics.core.cohort import Cohort, Note
from sksurvomics.core.messages import listing
from sksurvomics.core.views import check_view_names
from sksurvomics.io.portals import is_study, read_cbioportal, read_cohort, read_xena, xena_files
from sksurvomics.io.tables import Options, PathLike, as_folder, is_archive, is_clutter, view_names


def open_cohort(source: PathLike, **options: Any) -> Cohort:
    """Read a cohort from whatever the user names.

    Parameters
    ----------
    source : path or str
        Anything that :func:`read_cohort` or :func:`read_cbioportal` takes; a folder of Xena
        downloads; the pan-cancer archive; or, if no such path exists, the name of a dataset:
        ``"glioma"``, ``"tcga-kirc"`` and the like, or ``"pancancer-demo"``.
    **options
        Options of :func:`read_cohort`. Those that are None or empty are ignored.

    Returns
    -------
    Cohort
    """
    options = {name: value for name, value in options.items() if is_given(value)}
    path = Path(source).expanduser()
    if not path.exists():
        if (fetch := datasets.DATASETS.get(str(source).lower().replace("_", "-"))) is None:
            raise FileNotFoundError(
                f"There is no file, folder or dataset {str(source)!r}. "
                f"The datasets are {listing(datasets.DATASETS, 20)}."
            )
        return _fetch(fetch, options)
    if not (path.is_dir() or is_archive(path)):
        return read_cohort(path, **options)
    with as_folder(path) as folder:
        if is_study(folder):
            return _call(read_cbioportal, "a cBioPortal study", {"path": folder} | options)
        if datasets.is_pancancer_demo(folder):
            return _fetch(lambda: datasets.fetch_pancancer_demo(folder), options)
        if (files := xena_files(folder)) is None:
            return read_cohort(folder, **options)
        return _read_xena_folder(folder, files, options)


def is_given(value: object) -> bool:
    """Say whether an option has a value, as opposed to None, False or nothing."""
    return len(value) > 0 if isinstance(value, Sized) else bool(value)


def _read_xena_folder(folder: Path, files: dict[str, Any], options: dict[str, Any]) -> Cohort:
    if "outcome" in options:
        outcome = options.pop("outcome")
        files["survival"] = folder / outcome if (folder / outcome).exists() else outcome
    if isinstance(options.get("views"), Mapping):
        files["matrices"] = {name: folder / file for name, file in options.pop("views").items()}
    views = options.pop("views", None)
    cohort = _only(_call(read_xena, "Xena files", files | options), views)
    read = {files["phenotype"], files["survival"], *files["matrices"].values()}
    for path in sorted(set(folder.iterdir()) - read):
        if path.is_file() and not is_clutter(path):
            cohort.notes.append(Note("skipped", path.name, "not one of the views; see views=."))
    return cohort


def _call(reader: Callable[..., Cohort], what: str, options: dict[str, Any]) -> Cohort:
    known = {*inspect.signature(reader).parameters, *Options.__annotations__}
    if foreign := [name for name in options if name not in known]:
        raise ValueError(f"The option {listing(foreign)} does not apply to {what}.")
    return reader(**options)


def _fetch(fetch: Callable[[], Cohort], options: dict[str, Any]) -> Cohort:
    if foreign := set(options) - {"views", "features", "time_unit"}:
        raise ValueError(f"The option {listing(sorted(foreign))} does not apply to a dataset.")
    return _only(fetch(), options.get("views"))


def _only(cohort: Cohort, views: Any) -> Cohort:
    if views := view_names(views):
        check_view_names(views, cohort.views, "views")
        cohort.views = {name: cohort.views[name] for name in views}
    return cohort
