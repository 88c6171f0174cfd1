"""Results in words, and as pages.

A page is its findings and a list of sections, which hold text, tables and figures. The same list
is written as HTML, printed in a terminal and exported as files. Nothing here computes a statistic.
"""

from sksurvomics.report._benefit_page import benefit_page
from sksurvomics.report._calculator import MOST_CALCULATOR_COLUMNS, write_calculator
from sksurvomics.report._comparison_page import comparison_findings, comparison_page, write_report
from sksurvomics.report._factors_page import factors_page
from sksurvomics.report._methods import comparison_methods, validation_methods
from sksurvomics.report._page import Page
from sksurvomics.report._validation_page import (
    validation_findings,
    validation_page,
    write_validation,
)
from sksurvomics.report._wording import Finding, verdict

__all__ = [
    "MOST_CALCULATOR_COLUMNS",
    "Finding",
    "Page",
    "benefit_page",
    "comparison_findings",
    "comparison_methods",
    "comparison_page",
    "factors_page",
    "validation_findings",
    "validation_methods",
    "validation_page",
    "verdict",
    "write_calculator",
    "write_report",
    "write_validation",
]
