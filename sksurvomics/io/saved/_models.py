"""Fitted models as skops files."""

import json
import sys
import warnings
import zipfile
from collections.abc import Collection, Iterable
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from sksurvomics import __version__
from sksurvomics.core.messages import listing
from sksurvomics.core.output import atomic_path
from sksurvomics.core.walker import edited_copy
from sksurvomics.io.options import PathLike
from sksurvomics.io.saved._migrations import FORMAT_VERSION, current_name, migrate
from sksurvomics.io.saved._trusted import OWN_TYPES, TRUSTED
from sksurvomics.io.tables.files import DAMAGED, check_bytes, existing

_MANIFEST, _SCHEMA = "sksurvomics.json", "schema.json"
# Where other libraries' estimators keep their training rows.
_PATIENT_DATA = {"_fit_X", "X_fit_", "fit_X_", "X_train_", "support_vectors_", "_train_y"}


def save_model(model: Any, path: PathLike) -> None:
    """Save a fitted estimator, pipeline or search as one skops file.

    The file holds no pickle and no patient's data, and replaces ``path`` only once it is known
    to load. What only training needs is left out: callbacks, a pipeline's cache folder, and a
    search's folds. A warning names any type that :func:`load_model` must be told to trust.

    Parameters
    ----------
    model : estimator
        The fitted model.
    path : path
        The file to write, by convention ``*.skops``.

    Examples
    --------
    >>> import tempfile
    >>> from sksurvomics import make_cohort, make_model
    >>> X, y = make_cohort(60, random_state=0).to_xy("os")
    >>> model = make_model("clinical").fit(X, y)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(model, f"{folder}/model.skops")
    ...     loaded = load_model(f"{folder}/model.skops")
    >>> bool((loaded.predict(X) == model.predict(X)).all())
    True
    """
    from sklearn.utils.validation import check_is_fitted

    if isinstance(model, str | Path):
        raise TypeError("The model comes first: save_model(model, path).")
    check_is_fitted(model)
    skops = _skops()
    lean = edited_copy(model, _for_saving)
    try:
        data = skops.dumps(lean, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
        types = skops.get_untrusted_types(data=data)
        with zipfile.ZipFile(buffer := BytesIO(data), "a") as archive:
            _refuse_bytes(archive)
            manifest = {"format": FORMAT_VERSION, "sksurvomics": __version__}
            archive.writestr(_MANIFEST, json.dumps(manifest))
        skops.loads(data, trusted=types)
    except Exception as error:
        raise ValueError(
            f"This model cannot be saved without pickle ({error}). A function or class of your "
            "own, such as an encoder, must be defined at the top level of a module, and not be "
            "a lambda; a step must keep its state in NumPy arrays."
        ) from error
    if foreign := sorted(set(types) - set(TRUSTED)):
        message = f"To open this file, pass load_model(path, trusted={foreign})."
        warnings.warn(message, stacklevel=2)
    with atomic_path(path) as draft:
        draft.write_bytes(buffer.getbuffer())


def load_model(path: PathLike, trusted: Iterable[Any] = ()) -> Any:
    """Load a model written by :func:`save_model`, onto the CPU.

    Nothing is imported or built until every type in the file has been found on a fixed list.

    Parameters
    ----------
    path : path
        The file.
    trusted : list of class, function or str, optional
        Further types to allow, such as your own encoder; a string is a dotted name. Loading
        runs their code, so list only what you know.

    Returns
    -------
    estimator
    """
    import sksurv  # noqa: F401  (importing it gives Pipeline the curve methods)

    path = existing(path)
    version = _check_container(path)
    skops = _skops()
    trusted = [trusted] if isinstance(trusted, str) or callable(trusted) else trusted
    names = [t if isinstance(t, str) else f"{t.__module__}.{t.__name__}" for t in trusted]
    allowed = [*TRUSTED, *names]
    try:
        types = {_current_type(name, version) for name in skops.get_untrusted_types(file=path)}
        if not (foreign := sorted(types - set(allowed))):
            model = skops.loads(_with_stand_ins(path, version, names), trusted=[*allowed, _Stored])
    except ImportError:
        raise
    except Exception as error:
        raise ValueError(f"{path.name} is damaged, or from a newer release ({error}).") from error
    if foreign:
        raise ValueError(
            f"{path.name} uses {listing(foreign, 10)}, which is not trusted; nothing was loaded. "
            f"If you know the file's source and that code, pass trusted={foreign}."
        )
    return edited_copy(model, _after_loading)


def _skops() -> Any:
    """Import skops, which walks all of scikit-learn, but not the shims that load torch or Dask."""
    shims = {f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask")}
    hidden: dict[str, Any] = dict.fromkeys(shims - set(sys.modules))
    sys.modules.update(hidden)
    try:
        return import_module("skops.io")
    finally:
        for shim in hidden:
            del sys.modules[shim]


def _check_container(path: Path) -> int:
    """Return a file's format, unless it is not ours, is newer or is too large to parse."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(sum(member.file_size for member in archive.infolist()), path.name)
            _refuse_bytes(archive)
            manifest = json.loads(archive.read(_MANIFEST))
            newer = manifest["format"] > FORMAT_VERSION
    except (*DAMAGED, KeyError, TypeError, RuntimeError, json.JSONDecodeError, UnicodeError):
        raise ValueError(
            f"{path.name} is not a model written by save_model, or is damaged or cut short. "
            "Pickle and joblib files are never opened."
        ) from None
    if newer:
        raise ValueError(
            f"{path.name} was saved by a newer release, sksurvomics {manifest.get('sksurvomics')!r}"
            f"; this is {__version__}. Upgrade with: pip install --upgrade sksurvomics"
        )
    return int(manifest["format"])


def _refuse_bytes(archive: zipfile.ZipFile) -> None:
    # skops stores raw bytes in such members, and that is where a skorch net hides its pickle.
    if any(name.endswith(".bin") for name in archive.namelist()):
        raise TypeError("a step keeps its state as raw bytes")


def _for_saving(estimator: Any) -> None:
    from sklearn.pipeline import Pipeline

    state = vars(estimator)
    if kept := sorted(_PATIENT_DATA.intersection(state)):
        raise ValueError(
            f"{type(estimator).__name__} keeps its training patients' data, in {listing(kept)}, "
            "so it is not saved. Use another step, or save the estimator that it wraps."
        )
    if isinstance(state.get("feature_names_in_"), np.ndarray):
        # skops would write a JSON node for each name in an array of objects.
        state["feature_names_in_"] = state["feature_names_in_"].astype(str)
    if isinstance(estimator, Pipeline):
        state["memory"] = None
    if "callbacks" in state:
        state["callbacks"] = None
    if "cv" in state and not isinstance(state["cv"], int) and _name(state["cv"]) not in TRUSTED:
        state["cv"] = None  # such folds may list the patients
    if "cv_results_" in state:
        _slim_search(state)


def _slim_search(state: dict[str, Any]) -> None:
    """Keep a search's best estimator and scores, without the code that produced them."""
    if "best_estimator_" not in state:
        raise ValueError("This search has no model to save. Fit it with refit=True.")
    state.pop("_checked_cv_orig", None)
    state["refit"] = state["refit"] if isinstance(state["refit"], str) else True
    best = {name: [value] for name, value in state["best_params_"].items()}
    state["param_grid" if "param_grid" in state else "param_distributions"] = best
    results = state["cv_results_"].items()
    state["cv_results_"] = {name: v for name, v in results if not name.startswith("param_")}
    if _name(state["scorer_"]) not in TRUSTED:
        state["scoring"] = state["scorer_"] = None
    elif state["scoring"] is None:
        state["scorer_"] = type(state["scorer_"])(edited_copy(state["estimator"], _for_saving))


def _after_loading(estimator: Any) -> None:
    if isinstance(names := vars(estimator).get("feature_names_in_"), np.ndarray):
        estimator.feature_names_in_ = names.astype(object)


def _name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


class _Stored:
    """What skops builds in place of one of our objects. It migrates, and turns into that."""

    def __setstate__(self, content: tuple[list[Any], dict[str, Any] | None]) -> None:
        (module, name, version), state = content
        cls = getattr(import_module(module), name)
        state = migrate(cls, dict(state or {}), version)
        self.__class__ = cls
        if hasattr(cls, "__setstate__"):
            cls.__setstate__(self, state)
        else:
            vars(self).update(state)


def _current_type(stored: str, version: int) -> str:
    """Return today's dotted name of a stored type. Ours are found by name, wherever they were."""
    module, _, name = stored.rpartition(".")
    ours = module.partition(".")[0] == "sksurvomics"
    return OWN_TYPES.get(current_name(name, version), stored) if ours else stored


def _with_stand_ins(path: Path, version: int, users: Collection[str]) -> bytes:
    """Return a file in which our objects, and users' subclasses of them, load as ``_Stored``."""

    def edit(node: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(node.get("__loader__"), str):
            return node
        dotted = _current_type(f"{node['__module__']}.{node['__class__']}", version)
        node["__module__"], _, node["__class__"] = dotted.rpartition(".")
        if node["__loader__"] == "ObjectNode" and _is_ours(dotted, users):
            label = json.dumps([node["__module__"], node["__class__"], version])
            content = [_node("str", "JsonNode", label), node["content"]]
            node["content"] = _node("tuple", "TupleNode", content)
            node["__module__"], node["__class__"] = __name__, _Stored.__name__
        return node

    with zipfile.ZipFile(path) as source, zipfile.ZipFile(buffer := BytesIO(), "w") as copy:
        for name in source.namelist():
            data = source.read(name)
            copy.writestr(
                name, json.dumps(json.loads(data, object_hook=edit)) if name == _SCHEMA else data
            )
    return buffer.getvalue()


def _is_ours(dotted: str, users: Collection[str]) -> bool:
    if dotted not in users:
        return dotted in OWN_TYPES.values()
    module, _, name = dotted.rpartition(".")
    bases = getattr(import_module(module), name).__mro__
    return any(base.__module__.startswith("sksurvomics.") for base in bases)


def _node(name: str, loader: str, content: Any) -> dict[str, Any]:
    return {"__class__": name, "__module__": "builtins", "__loader__": loader, "content": content}
