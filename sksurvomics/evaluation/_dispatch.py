"""Running tasks in this process, in worker processes or on a Dask cluster."""

import gc
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager
from typing import Any

from joblib import effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from sksurvomics.core.extras import require

Work = Callable[[Any, Any], Any]
Finished = Generator[tuple[int, Any], None, None]

_USUAL_CAUSE = "The usual cause is too little memory; fewer jobs need less."


class WorkerDiedError(RuntimeError):
    """Takes the place of the result of a task that ends its process whenever it is tried."""

    def __init__(self) -> None:
        super().__init__(f"The process that ran this fit died, also on a retry. {_USUAL_CAUSE}")


def run_tasks(work: Work, shared: Any, tasks: Sequence[Any], n_jobs: int | None) -> Finished:
    """Yield each task's position and ``work(shared, task)`` as soon as it is done, in any order."""
    backend, _ = get_active_backend()
    if not tasks:
        return
    if hasattr(backend, "client") and n_jobs != 1:
        yield from _on_dask(backend, work, shared, tasks)
    elif effective_n_jobs(n_jobs) == 1:
        yield from enumerate(work(shared, task) for task in tasks)
    else:
        yield from _with_retries(work, shared, dict(enumerate(tasks)), effective_n_jobs(n_jobs))


def _with_retries(work: Work, shared: Any, waiting: dict[int, Any], n_jobs: int) -> Finished:
    """Run tasks in processes. When one dies, try those that may have been running one by one."""
    warned = False
    while waiting:
        try:
            with closing(_in_processes(work, shared, dict(waiting), n_jobs)) as finished:
                for position, result in finished:
                    del waiting[position]
                    yield position, result
        except BrokenExecutor:
            if not warned:
                message = f"A worker process died, so its fits are run again. {_USUAL_CAUSE}"
                warnings.warn(message, stacklevel=4)
            warned = True
            for position in list(waiting)[:n_jobs]:
                alone = {position: waiting.pop(position)}
                try:
                    yield from _in_processes(work, shared, alone, n_jobs)
                except BrokenExecutor:
                    yield position, WorkerDiedError()


def _in_processes(work: Work, shared: Any, tasks: dict[int, Any], n_jobs: int) -> Finished:
    # joblib writes the large arrays to shared memory once, and the workers map them.
    parallel = Parallel(
        n_jobs,
        return_as="generator_unordered",
        batch_size=1,
        initializer=_start_worker,
        initargs=(os.getpid(),),
    )
    calls = (delayed(_in_worker)(work, shared, *numbered) for numbered in tasks.items())
    with warnings.catch_warnings():
        # joblib replaces a worker that has grown, as by importing torch. No task is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        warnings.filterwarnings("ignore", r".*tasks .* (been cancelled|not used)")
        with _ctrl_c_ignored():
            finished = parallel(calls)
        yield from finished


@contextmanager
def _ctrl_c_ignored() -> Iterator[None]:
    """Let workers start deaf to Ctrl-C, at which each would print a traceback."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _start_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end this process if the parent is killed."""

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # the imports' million objects are no garbage, and need not be searched again
    if os.name == "posix":  # only there does an orphan get another parent
        threading.Thread(target=end_with_parent, daemon=True).start()


def _in_worker(work: Work, shared: Any, position: int, task: Any) -> tuple[int, Any]:
    # The cores are taken, so a model's own n_jobs starts nothing.
    with parallel_config(backend="sequential"):
        return position, work(shared, task)


def _on_dask(backend: Any, work: Work, shared: Any, tasks: Sequence[Any]) -> Finished:
    """Submit to the client of joblib's Dask backend.

    The backend itself scatters data, which dies with the worker that holds it. Here the data is
    a task's result, which the scheduler can make again.
    """
    distributed = require("distributed", "dask")
    client, options = backend.client, {**backend.submit_kwargs, "pure": False}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        sent = client.submit(_unchanged, shared, pure=False)
    waiting = {
        client.submit(_in_worker, work, sent, position, task, **options): position
        for position, task in enumerate(tasks)
    }
    try:
        for future in distributed.as_completed(list(waiting), loop=client.loop):
            try:
                _, result = future.result()
            except distributed.KilledWorker:
                result = WorkerDiedError()
            yield waiting.pop(future), result
    finally:
        for future in (*waiting, sent):
            future.release()


def _unchanged(value: Any) -> Any:
    return value
