"""The HTML report of a comparison."""

from sksurvomics.report._page import write_report

__all__ = ["write_report"]
