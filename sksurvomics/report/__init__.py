"""Results in words, and as pages.

A page is a template that extends ``templates/base.html``, and a module that gathers its values
for ``_html.write_page``. The words and number formats that pages share are in ``_wording``.
"""

from sksurvomics.report._calculator import MOST_CALCULATOR_COLUMNS, write_calculator
from sksurvomics.report._comparison_page import write_report
from sksurvomics.report._methods import methods
from sksurvomics.report._tables import as_html, as_text
from sksurvomics.report._validation_methods import validation_methods
from sksurvomics.report._validation_page import write_validation
from sksurvomics.report._validation_tables import validation_text
from sksurvomics.report._validation_verdict import validation_verdict
from sksurvomics.report._verdict import verdict

__all__ = [
    "MOST_CALCULATOR_COLUMNS",
    "as_html",
    "as_text",
    "methods",
    "validation_methods",
    "validation_text",
    "validation_verdict",
    "verdict",
    "write_calculator",
    "write_report",
    "write_validation",
]
