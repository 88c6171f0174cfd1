"""Running fits in this process, in worker processes or on a Dask cluster."""

import warnings
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from sksurvomics.core.extras import require
from sksurvomics.evaluation._fit import Job, Record, Task, failure, run_task


def run_tasks(job: Job, tasks: Sequence[Task], n_jobs: int | None) -> Generator[Record, None, None]:
    """Yield each task's record as soon as it is finished, in any order."""
    backend, _ = get_active_backend()
    if not tasks:
        return
    if hasattr(backend, "client") and n_jobs != 1:
        yield from _on_dask(backend, job, tasks)
    elif effective_n_jobs(n_jobs) == 1:
        yield from (run_task(job, task, False) for task in tasks)
    else:
        # joblib writes X's large arrays to shared memory once, and the workers map them.
        parallel = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        yield from parallel(delayed(run_task)(job, task, True) for task in tasks)


def _on_dask(backend: Any, job: Job, tasks: Sequence[Task]) -> Iterator[Record]:
    """Submit to the client of joblib's Dask backend.

    The backend itself scatters data, which dies with the worker that holds it. Here the data is
    a task's result, which the scheduler can make again.
    """
    distributed = require("distributed", "dask")
    client, options = backend.client, {**backend.submit_kwargs, "pure": False}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(_share, job, pure=False)
    waiting = {client.submit(run_task, shared, task, True, **options): task for task in tasks}
    try:
        for future in distributed.as_completed(list(waiting), loop=client.loop):
            try:
                record = future.result()
            except distributed.KilledWorker as error:  # this very fit keeps killing its worker
                record = failure(waiting[future], error)
            del waiting[future]
            yield record
    finally:
        for future in (*waiting, shared):
            future.release()


def _share(job: Job) -> Job:
    return job
