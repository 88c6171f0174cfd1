"""Fitted models as files."""

from sksurvomics.io.saved._models import load_model, save_model

__all__ = ["load_model", "save_model"]
