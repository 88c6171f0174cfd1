"""Keeps two BLAS thread pools from fighting over the cores."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads the library that is looked for)
from threadpoolctl import ThreadpoolController


@cache
def _scipy_blas() -> Any:
    pools = ThreadpoolController()
    paths = [pool["filepath"] for pool in pools.info()]
    return pools.select(filepath=[path for path in paths if "scipy.libs" in path])


def one_blas_pool() -> AbstractContextManager[Any]:
    """Leave the threads to NumPy's BLAS.

    The NumPy and SciPy wheels each bring their own, whose idle threads spin. A solver that
    alternates between them runs slower on two cores than on one.
    """
    return _scipy_blas().limit(limits=1)
