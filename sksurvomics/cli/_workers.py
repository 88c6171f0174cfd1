"""The processes, or the cluster, on which a comparison runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import joblib

from sksurvomics.cli._console import tell
from sksurvomics.core.extras import require

_MAX_DEFAULT_JOBS = 4  # each process holds its own scaled copy of a fold


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[int]:
    """Connect to the cluster if there is one, and yield ``n_jobs``."""
    if scheduler is None:
        yield jobs or min(joblib.cpu_count(), _MAX_DEFAULT_JOBS)
        return
    try:
        client = require("distributed", "dask").Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {scheduler!r}: {error}") from None
    with client, joblib.parallel_config(backend="dask"):
        if not client.nthreads():
            tell("The scheduler has no workers yet; waiting for one.")
            client.wait_for_workers(1)
        yield -1
