"""Whatever a user names as a cohort: files, or a dataset to download."""

from collections.abc import Callable, Sized
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.views import check_view_names
from sksurvomics.io.portals import read_cohort
from sksurvomics.io.tables import PathLike, as_folder, is_archive


def open_cohort(source: PathLike, **options: Any) -> Cohort:
    """Read a cohort from whatever the user names.

    Parameters
    ----------
    source : path or str
        Anything that :func:`read_cohort` takes; the pan-cancer archive; or, if no such path
        exists, the name of a dataset: ``"glioma"``, ``"tcga-kirc"`` and the like, or
        ``"pancancer-demo"``.
    **options
        Options of :func:`read_cohort`. Those that are None or empty are ignored.

    Returns
    -------
    Cohort
    """
    from sksurvomics import datasets  # which is built on the readers

    options = {name: value for name, value in options.items() if _is_given(value)}
    path = Path(source).expanduser()
    if not path.exists():
        if (fetch := datasets.DATASETS.get(str(source).lower().replace("_", "-"))) is None:
            raise FileNotFoundError(
                f"There is no file, folder or dataset {str(source)!r}. "
                f"The datasets are {listing(datasets.DATASETS, 20)}."
            )
        return _fetch(fetch, options)
    with as_folder(path) if path.is_dir() or is_archive(path) else nullcontext(path) as place:
        if place.is_dir() and datasets.is_pancancer_demo(place):
            return _fetch(lambda: datasets.fetch_pancancer_demo(place), options)
        return read_cohort(place, **options)


def _is_given(value: object) -> bool:
    return len(value) > 0 if isinstance(value, Sized) else bool(value)


def _fetch(fetch: Callable[[], Cohort], options: dict[str, Any]) -> Cohort:
    if foreign := set(options) - {"views", "features", "time_unit"}:
        raise ValueError(f"The option {listing(sorted(foreign))} does not apply to a dataset.")
    cohort = fetch()
    if views := options.get("views"):
        views = [views] if isinstance(views, str) else views
        check_view_names(views, cohort.views, "views")
        cohort.views = {name: cohort.views[name] for name in views}
    return cohort
