"""Transformers that learn one embedding of each patient from several views."""

import sksurvomics.nn  # noqa: F401  (first, so that a missing torch names the extra)
from sksurvomics.representation._base import Representation
from sksurvomics.representation._module import RepresentationModule
from sksurvomics.representation.clip import CLIP
from sksurvomics.representation.dgcca import DGCCA
from sksurvomics.representation.dlvpm import DLVPM
from sksurvomics.representation.lejepa import LeJEPA
from sksurvomics.representation.pretrained import Pretrained
from sksurvomics.representation.vicreg import VICReg

__all__ = [
    "CLIP",
    "DGCCA",
    "DLVPM",
    "LeJEPA",
    "Pretrained",
    "Representation",
    "RepresentationModule",
    "VICReg",
]
