"""A prior from a file."""

from collections.abc import Sequence
from pathlib import Path

from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.prior import Prior
from sksurvomics.io.options import PathLike, Reading
from sksurvomics.io.saved import load_model
from sksurvomics.io.tables.assays import read_samples_in_columns
from sksurvomics.io.tables.cells import has_number
from sksurvomics.io.tables.ids import KnownIds
from sksurvomics.io.tables.table import open_table

_SIGNED = {"z", "zscore", "score", "coef", "coefficient", "beta", "weight", "log", "loghr", "lnhr"}


def read_prior(path: PathLike, views: str | Sequence[str] | None = None) -> Prior:
    """Read a prior from a table of genes and signed scores, or from a saved model.

    Parameters
    ----------
    path : path
        A ``.skops`` model of other patients, as for :meth:`Prior.from_model`. Or a table in any
        format that :func:`read_cohort` takes, with a row for each gene and a column for each source
        of z-scores or log hazard ratios. Hazard ratios and p-values are refused.
    views : str or list of str, optional
        For a table, as in :class:`Prior`.

    Returns
    -------
    Prior
    """
    if Path(path).suffix.lower() == ".skops":
        return Prior.from_model(load_model(path))
    table = open_table(path, Reading())
    if len(table.header) < 2 or has_number(table.header[1:]):
        table.fail(
            "a prior needs a row of column names, and then a gene and its score in each row."
        )
    scores = read_samples_in_columns(table, "gene", KnownIds()).T
    # Harmful genes alone may have no negative score, but then the column's name must say so.
    unsigned = [name for name in scores if not (scores[name] < 0).any()]
    words = set(name_key(" ".join(unsigned)).split("_"))
    if unsigned and (
        scores.shape[1] > 1 or words.isdisjoint(_SIGNED) or words & {"exp", "p", "se"}
    ):
        table.fail(
            f"every column of numbers is taken as a signed score, but {listing(unsigned)} is never "
            "negative. Keep only z-scores or the logarithms of hazard ratios. If all the genes are "
            "harmful, give one column, headed 'score'."
        )
    return Prior(scores, views)
