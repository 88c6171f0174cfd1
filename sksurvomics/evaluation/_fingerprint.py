"""Descriptions of data and models that are the same in every process, and change when they do."""

import copyreg
import hashlib
import json
import pickle
import platform
import re
import site
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from inspect import unwrap
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

import sksurvomics
from sksurvomics.core.output import jsonable
from sksurvomics.core.walker import walk

# These change how a fit runs, not what it finds.
_IGNORED = {"n_jobs", "verbose", "memory", "pre_dispatch"}
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_COLUMNS_AT_ONCE = 1024
# These parts of the package only read files or show results. All others, and any new one, count.
_NO_EFFECT_ON_FITS = {"__init__.py", "cli", "datasets", "inspection", "io", "plotting", "report"}
_PACKAGES = ("scikit-learn", "scikit-survival", "numpy", "scipy", "pandas", "torch", "skorch")
# Docstrings, lines of comment and blank lines. Parsing the source would slow every start.
_PROSE = re.compile(r'^ *(r?""".*?"""|#[^\n]*)?\n', re.MULTILINE | re.DOTALL)


def versions() -> dict[str, str]:
    """Return the version of each package that results depend on."""
    found = {"sksurvomics": sksurvomics.__version__, "Python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def source_digest(package: Path) -> str:
    """Return a hash of the source code on which a fold's results can depend."""
    state = hashlib.sha256()
    for name in sorted(path.relative_to(package).parts for path in package.rglob("*.py")):
        if name[0] not in _NO_EFFECT_ON_FITS:
            state.update(_PROSE.sub("", package.joinpath(*name).read_text("utf-8")).encode())
    return state.hexdigest()[:32]


#: Taken on import, so that it describes the running code even if the package is then upgraded.
SOURCE_DIGEST = source_digest(Path(__file__).parents[1])


def digest(value: Any) -> str:
    """Return a short hash of JSON-like data."""
    return hashlib.sha256(json.dumps(jsonable(value), sort_keys=True).encode()).hexdigest()[:32]


def model_id(model: Any) -> str | None:
    """Return the eight characters that identify a fitted model on its page, formula and calculator.

    They are a hash of its baseline hazards, which depend on every training patient's risk. So they
    stay the same when it is saved or adapted, and change when it is refitted or recalibrated.

    Parameters
    ----------
    model : estimator, pipeline or search

    Returns
    -------
    str or None
        None for another library's model, unless it has coefficients.
    """
    parts, state = walk(model), []
    for head in parts.head, *(member.head for member in parts.members.values()):
        learned = head.baseline_.log_hazard if hasattr(head, "baseline_") else None
        learned = getattr(head, "coef_", None) if learned is None else learned
        if learned is not None:
            state += [learned, getattr(head, "feature_names_in_", None)]
    return digest(state)[:8] if state else None


def table_digest(X: Any) -> str:
    """Return a hash of a table's labels and values, whatever its layout in memory."""
    frame = pd.DataFrame(X, copy=False)
    state = hashlib.sha256(digest([frame.index.tolist(), frame.columns.tolist()]).encode())
    dtypes = frame.dtypes.to_numpy()
    for dtype in dict.fromkeys(dtypes):
        where = np.flatnonzero([other == dtype for other in dtypes])
        categories = getattr(dtype, "categories", pd.Index([])).tolist()
        state.update(digest([str(dtype), categories, where]).encode())
        for start in range(0, len(where), _COLUMNS_AT_ONCE):
            block = frame.iloc[:, where[start : start + _COLUMNS_AT_ONCE]].to_numpy()
            numeric = block.dtype.kind in "biuf"
            state.update(block.tobytes(order="F") if numeric else digest(block).encode())
    return state.hexdigest()[:32]


def describe(value: Any, seen: tuple[int, ...] = ()) -> Any:
    """Return an estimator, or any parameter, as readable JSON with no memory address in it.

    Functions and classes of the user's own are described with a hash of their code.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return jsonable(value)
    if isinstance(value, float):
        return value if np.isfinite(value) else repr(value)
    if id(value) in seen:
        return "..."
    seen = (*seen, id(value))
    if isinstance(value, Mapping):
        keys = [key if isinstance(key, str) else json.dumps(describe(key, seen)) for key in value]
        return {key: describe(item, seen) for key, item in zip(keys, value.values(), strict=True)}
    if isinstance(value, list | tuple):
        return [describe(item, seen) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((describe(item, seen) for item in value), key=digest)
    if isinstance(value, type | FunctionType):
        return _describe_code(value, seen)
    if isinstance(value, MethodType):
        return [describe(value.__self__, seen), value.__name__]
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, bytes | bytearray):
        return hashlib.sha256(value).hexdigest()[:32]
    if isinstance(value, pd.DataFrame | pd.Series | pd.Index):
        return table_digest(value)
    if hasattr(value, "detach"):  # a torch tensor
        value = value.detach().cpu()
    if hasattr(value, "__array__") and hasattr(value, "tolist"):
        items = describe(value.tolist(), seen)
        return items if np.prod(value.shape) <= 100 else digest(items)
    return {"class": _describe_code(type(value), seen), **describe(_state(value), seen)}


def first_difference(old: Any, new: Any, name: str = "the estimator") -> str:
    """Say which parameter tells two descriptions apart."""
    parts = []
    if isinstance(old, dict) and isinstance(new, dict):
        parts = [(old.get(key), new.get(key), key) for key in {**old, **new}]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        parts = [(a, b, name) for a, b in zip(old, new, strict=True)]
    for a, b, key in parts:
        if digest(a) != digest(b):
            return first_difference(a, b, key)
    return f"{name} was {old!r:.60} and is now {new!r:.60}"


def _state(value: Any) -> dict[str, Any]:
    if hasattr(value, "rvs") and hasattr(value, "dist"):  # it also holds the global generator
        return {"name": value.dist.name, "args": value.args, "kwds": value.kwds}
    if callable(value) and hasattr(value, "__wrapped__"):  # cached or compiled
        return {"function": value.__wrapped__}
    if hasattr(value, "get_params") or hasattr(value, "get_n_splits"):
        return {key: item for key, item in vars(value).items() if key not in _IGNORED}
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        recipe: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    except (TypeError, pickle.PicklingError):  # such as a lock, an open file or dict.keys()
        return {"repr": re.sub(r"0x[0-9a-fA-F]+", "", repr(value))}
    if isinstance(recipe, str):
        return {"name": recipe}
    return {"state": [list(part) if hasattr(part, "__next__") else part for part in recipe[1:]]}


def _describe_code(value: Any, seen: tuple[int, ...]) -> str:
    """Name a function or class, with a hash of what it does if it is the user's own.

    A function also depends on the variables that it reads, such as a list of genes. An
    estimator's settings are its parameters, so of a class only the code counts, with that of the
    user's functions and classes that it names.
    """
    name = f"{value.__module__}.{value.__qualname__}"
    parts: list[Any] = []
    if isinstance(value, type):
        members = [m for base in value.__mro__ if _is_users(base) for m in vars(base).values()]
        methods = [unwrap(getattr(m, "fget", m)) for m in members]
        for method in (m for m in methods if isinstance(m, FunctionType)):
            content, used = _read_code(method.__code__, method.__doc__)
            named = (method.__globals__.get(key) for key in sorted(used))
            helpers = [h for h in named if isinstance(h, type | FunctionType) and _is_users(h)]
            parts.append([content, helpers])
    elif _is_users(value) or "<" in name:
        content, used = _read_code(value.__code__, value.__doc__)
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        outer = {key: value.__globals__[key] for key in used if key in value.__globals__}
        parts = [content, value.__defaults__, value.__kwdefaults__, cells, outer]
    if parts:
        return f"{name} #{digest(describe(parts, seen))[:12]}"
    # Private modules may be renamed between releases.
    return f"{str(value.__module__).partition('._')[0]}.{value.__qualname__}"


def _read_code(code: CodeType, docstring: str | None = None) -> tuple[list[Any], set[str]]:
    """Return what compiled code does, without line numbers or docstring, and the names it uses."""
    content: list[Any] = [code.co_code, code.co_names]
    used = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            constant, inner = _read_code(constant)
            used |= inner
        content.append(None if constant is docstring else constant)
    return content, used


def _is_users(value: Any) -> bool:
    module = value.__module__ or ""
    if module == "__main__":  # under 'python -m', its file is a library's
        return True
    if module.partition(".")[0] in (*sys.stdlib_module_names, "sksurvomics"):
        return False
    return not (getattr(sys.modules.get(module), "__file__", None) or "").startswith(_LIBRARIES)
