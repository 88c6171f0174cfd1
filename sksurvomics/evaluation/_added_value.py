"""Whether omics holds information about the outcome beyond the clinical data."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from sksurvomics.core.gene_sets import GeneSets, set_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import FEWEST, Outcome, Target, as_outcome
from sksurvomics.core.views import CLINICAL, Features, Views, parse_views, strata_codes
from sksurvomics.cox import PartialLikelihood, ScoreTest, one_blas_pool
from sksurvomics.heads import clinical_null_model, repeated_patients
from sksurvomics.model_selection import group_codes
from sksurvomics.preprocessing import ViewScaler

_EVENTS_APART = 20  # from which a stratum has clinical effects of its own


def added_value(
    X: Features,
    y: Target | Outcome,
    sets: GeneSets | None = None,
    *,
    cause: int | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """Test whether each omics view holds information beyond the clinical data.

    The null model is ``auto`` on the clinical columns and on which assays each patient had, fitted
    apart in each cohort and in each stratum of 20 events or more. Each view then gets one score
    test. This is far more sensitive than a difference in C-index, but does not say how much better
    a model would predict: :func:`compare` does.

    Parameters
    ----------
    X : DataFrame or array of shape (n_patients, n_features)
        Raw features, named ``view__feature``.
    y : structured array or DataFrame
        Event, time and any entry time.
    sets : path or mapping, optional
        A GMT file, or gene sets by name. Each set is then tested in place of the views, on its
        genes in every omics view of ``X``.
    cause : int, optional
        With competing causes, the one whose hazard is tested.
    groups : array or Series, optional
        Labels of rows that are not independent, such as samples of one patient. By default, rows
        that share an ID or are exact copies.
    sample_weight : array of shape (n_patients,), optional
        Sampling weights: a row counts as one patient, whatever its weight.

    Returns
    -------
    DataFrame
        A row per omics view and a row ``all``, or a row per gene set with the strongest first.
        ``statistic`` is in standard deviations above what chance gives, ``pvalue_adjusted`` is
        the false discovery rate over the rows, and ``n_features`` were tested. ``all`` combines
        the views by Simes' rule. A row is NaN if its patients have fewer than 10 events, or if
        nothing in it varies beyond the clinical columns.

    References
    ----------
    Goeman, Oosting, Cleton-Jansen, Anninga and van Houwelingen (2005). Testing association of a
    pathway with survival using gene expression data. Bioinformatics 21:1950.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> views = {"rna": ("count", 50), "junk": ("noise", 50)}
    >>> X, y = make_cohort(300, views, random_state=0).to_xy("os")
    >>> (added_value(X, y).pvalue < 0.01).to_dict()
    {'rna': True, 'junk': False, 'all': True}
    """
    data = parse_views(X)
    data.need_omics(1, "added_value")
    outcome = as_outcome(
        y, data.X, strata=data.strata(), sample_weight=sample_weight, entry=True, causes=True
    )
    if cause is not None or outcome.cause is not None:
        if cause not in outcome.causes:
            raise ValueError(
                f"Choose the cause to test, as cause=, from {listing(outcome.causes)}."
            )
        outcome = outcome.of_cause(cause)
    if groups is None:
        units = repeated_patients(data, PartialLikelihood(outcome))
    else:
        units = group_codes(groups, data.X)
    if not (used := outcome.weight > 0).all():
        data, outcome, units = data.rows(used), outcome.rows(used), units[used]
    cox = PartialLikelihood(replace(outcome, weight=outcome.weight / outcome.weight.mean()))
    scaled = parse_views(ViewScaler().fit_transform(data.X))
    with one_blas_pool():
        risk, covariates = _null_model(scaled, cox, _fitted_apart(data, outcome))
        test = ScoreTest(cox, risk, covariates, strata_codes(units, len(units)))
        blocks = {}
        for view in scaled.omics:
            present = scaled.present(view)
            blocks[view] = np.require(scaled.raw(view), requirements="W")
            enough = len(np.unique(units[present & outcome.event])) >= FEWEST
            test.adjust(blocks[view], present & enough)
        if sets is None:
            return _table({view: _row(test, block) for view, block in blocks.items()}, "view")
        names = np.concatenate([scaled.X.columns[scaled.positions[view]] for view in blocks])
        Z = np.concatenate([block.T for block in blocks.values()])
        rows = {name: _row(test, Z[at].T) for name, at in set_columns(sets, names.tolist()).items()}
    return _table(rows, "set").sort_values("pvalue", kind="stable")


def with_adjusted(table: pd.DataFrame) -> pd.DataFrame:
    """Add the false discovery rate over the rows that have a ``pvalue``."""
    tested = table.pvalue.dropna().astype(float)
    adjusted = pd.Series(stats.false_discovery_control(tested), tested.index)
    return table.assign(pvalue_adjusted=adjusted)


def _fitted_apart(data: Views, outcome: Outcome) -> NDArray[np.intp]:
    """Return the parts that get their own clinical effects: cohorts, and strata of some size."""
    parts = np.zeros(len(data), dtype=np.intp)
    for cohort, rows in enumerate(data.cohorts().values()):
        parts[rows] = -1 - cohort
    large = np.bincount(outcome.strata, outcome.event) >= _EVENTS_APART
    return pd.factorize(np.where(large[outcome.strata], outcome.strata, parts))[0]


def _null_model(scaled: Views, cox: PartialLikelihood, parts: NDArray[np.intp]) -> tuple[Any, Any]:
    """Return the null model's risks and columns.

    Were one effect of age fitted to all parts, omics that follows age would explain the rest.
    """
    clinical = _clinical_and_assays(scaled)
    risk, blocks = np.zeros(len(cox)), [np.zeros((len(cox), 0))]
    for part in np.unique(parts[cox.event]):
        rows = parts == part
        risk[rows], columns = clinical_null_model(clinical.rows(rows), cox.rows(rows))
        blocks.append(np.zeros((len(cox), columns.shape[1])))
        blocks[-1][rows] = columns
    return risk, np.hstack(blocks)


def _clinical_and_assays(scaled: Views) -> Views:
    """Return the clinical columns, with a flag for each view, as one clinical view."""
    columns = [scaled.present(view)[:, None] for view in scaled.features]
    if CLINICAL in scaled.positions:
        block, present = scaled.observed(CLINICAL)
        mean = block[present].mean(axis=0) if present.any() else 0
        columns.append(np.where(present[:, None], block, mean))
    table = np.hstack(columns, dtype=np.float64)
    return Views(table, {CLINICAL: np.arange(table.shape[1])})


def _row(test: ScoreTest, block: NDArray[np.floating]) -> tuple[float, float, int]:
    return *test.test(block), block.shape[1]


def _table(rows: dict[str, tuple[float, float, int]], kind: str) -> pd.DataFrame:
    table = pd.DataFrame(rows.values(), list(rows), ["statistic", "pvalue", "n_features"])
    table = with_adjusted(table[["statistic", "pvalue"]]).join(table.n_features)
    if kind == "view":
        if "all" in rows:
            raise ValueError("Rename the view 'all': that row is for all views together.")
        simes = table.pvalue_adjusted.min()
        table.loc["all"] = table.statistic.max(), simes, simes, table.n_features.sum()
    return table.astype({"n_features": int}).rename_axis(kind)
