"""Transformers that learn one embedding of each patient from several views."""

from importlib import import_module
from typing import Any

# Names load on first use, so that MultiViewCCA needs no torch.
_HOME = {
    "CLIP": "clip",
    "DGCCA": "dgcca",
    "DLVPM": "dlvpm",
    "LeJEPA": "lejepa",
    "MultiViewCCA": "cca",
    "Pretrained": "pretrained",
    "Representation": "_base",
    "RepresentationModule": "_module",
    "VICReg": "vicreg",
    "agreement": "_factors",
    "impute_views": "impute",
}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _HOME[name] not in ("cca", "_factors", "impute"):
        import_module("sksurvomics.nn")  # first, so that a missing torch names the extra
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
