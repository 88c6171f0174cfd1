"""Results in words, and as pages."""

from sksurvomics.report._page import write_report
from sksurvomics.report._verdict import as_html, as_text, methods, verdict

__all__ = ["as_html", "as_text", "methods", "verdict", "write_report"]
