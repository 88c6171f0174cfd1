"""What each factor of a representation stands for, and whether it holds in other patients."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, stats
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import get_tags

import sksurvomics
from sksurvomics.core.base import LatentTransformer
from sksurvomics.core.gene_sets import GeneSets, set_columns
from sksurvomics.core.leaks import name_key
from sksurvomics.core.outcome import Outcome, Target, as_outcome, make_outcome
from sksurvomics.core.training_patients import outcome_digest, shares_event_times
from sksurvomics.core.views import CLINICAL, LATENT, STRATA, Views, parse_views, split_name
from sksurvomics.core.walker import Walk, walk
from sksurvomics.cox import Floats
from sksurvomics.evaluation._added_value import with_adjusted
from sksurvomics.evaluation._choices import choose_seed, take_weights
from sksurvomics.evaluation._models import prepare_model
from sksurvomics.evaluation._patients import clinical_columns
from sksurvomics.evaluation._ratios import SHARED_TRAINING, Covariates
from sksurvomics.evaluation._result import Reported
from sksurvomics.evaluation._sample import Sample, check_sample
from sksurvomics.heads import CauseSpecific
from sksurvomics.metrics import cox_ratios
from sksurvomics.model_selection import Indices
from sksurvomics.preprocessing import without_checks
from sksurvomics.presets import make_model
from sksurvomics.representation import MultiViewCCA, agreement

#: The name of the grouping of patients by the views that they have.
ASSAYS = "assays run"

_N_FOLDS = 3
_FEWEST_PATIENTS = 30  # who have a view, or a pair of views, for it to be described
_FEWEST_GENES = 5
_GENE_CORRELATION = 0.01  # assumed within a set, as by Wu and Smyth's camera
_FLAGGED = 0.7  # of a factor's variance
_BATCH = re.compile(r"(^|_)(cohort|study|batch|plate|platform|centre|center)($|_)")


@dataclass(eq=False, repr=False)
class Factors(Reported):
    """What :func:`describe_factors` found. Factors are named as ``transform`` names them.

    Attributes
    ----------
    variance : DataFrame
        Factors × views: the share of a scaled view's variance that a factor explains on its own.
    loadings : DataFrame
        Features × factors: their correlations.
    gene_sets : DataFrame
        By factor, view and set: ``n_features``, a ``statistic`` that is above 0 if the set rises
        with the factor, and its p-values.
    associations : DataFrame
        By factor and clinical column: the share of the factor's variance that is ``explained``,
        where the factor is ``highest``, and the p-values.
    survival : DataFrame
        Each factor's ``hazard_ratio`` per standard deviation, adjusted for the clinical columns,
        with its 95% interval and p-values; then the ``univariable_`` ones. Empty if not tested.
    agreement : DataFrame
        Each factor's held-out correlation between views, for the ``model`` and for ``cca``, and the
        p-values against none. Empty if that cannot be measured.
    batches, flags : DataFrame
        The share of each factor's variance that the assays run, a stratum or a cohort explain; and
        whether that is 70% or more.
    scores, columns : DataFrame
        Each patient's factors; and their clinical columns and each factor's strongest feature.
    model : Pipeline
        The fitted steps, up to the one that gives the factors.
    outcome : Outcome or None
        That of the patients on whom survival was tested.
    is_supervised, new_patients : bool
        Whether the model learns from outcomes; and whether you stated that it did not see these.
    """

    variance: pd.DataFrame
    loadings: pd.DataFrame
    gene_sets: pd.DataFrame
    associations: pd.DataFrame
    survival: pd.DataFrame
    agreement: pd.DataFrame
    batches: pd.DataFrame
    flags: pd.DataFrame
    scores: pd.DataFrame
    columns: pd.DataFrame
    model: Pipeline
    outcome: Outcome | None
    is_supervised: bool
    new_patients: bool

    def page(self, **options: Any) -> Any:
        """Return the findings and sections, with any ``title`` and further ``notes``."""
        return sksurvomics.report.factors_page(self, **options)


def describe_factors(
    model: BaseEstimator | str,
    X: pd.DataFrame,
    y: Target | None = None,
    *,
    sets: GeneSets | None = None,
    cause: int | str | None = None,
    sample_weight: ArrayLike | str | None = None,
    new_patients: bool = False,
    random_state: int = 0,
) -> Factors:
    """Say what each factor stands for: its views, features, clinical columns and survival.

    Agreement between views comes from copies of the model that are fitted afresh in three folds.
    Each ``pvalue_adjusted`` is a false discovery rate over its whole table.

    Parameters
    ----------
    model : pipeline, estimator or preset name
        With a representation or :class:`VAECox` among its steps. It is not changed. An unfitted one
        is fitted to ``X``; if it learns from outcomes, to two thirds, and the rest test survival.
    X : DataFrame of shape (n_patients, n_features)
        Patients as the model takes them. Those with no omics view are left out.
    y : structured array or DataFrame, optional
        Event, time and any entry time.
    sets : path or mapping, optional
        A GMT file, or gene sets by name.
    cause, sample_weight
        As in :func:`compare`. They apply to survival; all else is of the patients as sampled.
    new_patients : bool, default=False
        States that a fitted model which learned from outcomes, as the VAE does, saw none of these
        patients. Without it, such a model's factors are not tested against survival.
    random_state : int, default=0
        Seeds the folds, and every unseeded part of the model.

    Returns
    -------
    Factors

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> X, y = make_cohort(120, random_state=0).to_xy("os")
    >>> describe_factors("cca", X, y).variance.shape
    (64, 3)
    """
    random_state = choose_seed(random_state)
    steps, is_supervised = _embedding_steps(model, random_state)
    sample, training = _samples(X, y, cause, sample_weight, is_supervised)
    template = prepare_model("to describe", steps, training, random_state)
    patients = sample.outcome.patients
    folds = np.random.default_rng(random_state).permutation(patients.max() + 1)[patients] % _N_FOLDS
    can_fit = y is not None or not is_supervised
    tested = np.full(len(patients), y is not None and (new_patients or not is_supervised))
    if hasattr(steps[-1], "views_"):
        if is_supervised and tested.any():
            _refuse_seen(model, sample.outcome.of_interest)
    elif not can_fit:
        raise ValueError("This model learns from outcomes. Pass y, or fit it first.")
    elif is_supervised:
        steps, tested = training.rows(folds > 0).fit_copy(template), folds == 0
    else:
        steps = training.fit_copy(template)

    scaled, every_row = _embed(steps, sample.data.X)
    has = pd.DataFrame({view: scaled.present(view) for view in scaled.omics}, every_row.index)
    has_any = has.any(axis=1).to_numpy()
    tested &= has_any
    first = sample.outcome.first_rows()  # a patient with several rows is described once
    first = first[has_any[first]]
    data, scores = sample.data.rows(first), every_row.iloc[first]
    variance, loadings = _loadings(scaled.rows(first), scores)
    clinical = clinical_columns(sample.data, sample.outcome, first).set_axis(scores.index)
    batches = _batches(data, has.iloc[first], scores)
    survival, held_out = pd.DataFrame(), pd.DataFrame()
    if tested.any():
        survival = _survival(sample.rows(tested), every_row[tested] / scores.std())
    if can_fit and not hasattr(steps[-1], "network"):  # pre-training cannot be repeated
        splits = [(folds != fold, first[folds[first] == fold]) for fold in range(_N_FOLDS)]
        usable = [split for split in splits if _share_two_views(has.iloc[split[1]])]
        held_out = _held_out_agreement(template, training, usable, every_row)
    return Factors(
        variance,
        loadings,
        pd.DataFrame() if sets is None else _gene_sets(sets, loadings),
        _associations(scores, clinical),
        survival,
        held_out,
        batches,
        batches >= _FLAGGED,
        scores,
        clinical.join(data.X.filter(loadings.abs().idxmax().unique())),
        steps,
        sample.outcome.rows(tested) if tested.any() else None,
        is_supervised,
        new_patients,
    )


def _parts(model: BaseEstimator) -> Walk:
    """Walk a model or, if it has one for each cause, that of its own cause."""
    if isinstance(head := walk(model).head, CauseSpecific):
        return walk(
            head.estimators_[head.cause] if hasattr(head, "estimators_") else head.estimator
        )
    return walk(model)


def _embedding_steps(model: BaseEstimator | str, seed: int) -> tuple[Pipeline, bool]:
    """Return a model's steps as far as its factors, and whether outcomes have a say in them."""
    parts = _parts(make_model(model, seed) if isinstance(model, str) else model)
    ends = [at for at, step in enumerate(parts.steps, 1) if isinstance(step, LatentTransformer)]
    if not ends:
        raise ValueError(
            "The model has no factors. Its steps must hold a representation, VAECox or a fitted "
            "Pretrained, as those of the presets 'cca', 'dlvpm' and 'vae' do."
        )
    steps = parts.steps[: ends[0]]
    learners = [getattr(step, "network", step) for step in steps]
    reads_outcomes = any(get_tags(step).target_tags.required for step in learners)
    is_tuned = any(hasattr(search, "best_params_") for search in parts.searches)
    return make_pipeline(*steps), reads_outcomes or (is_tuned and hasattr(parts.head, "predict"))


def _samples(X: Any, y: Any, cause: Any, weights: Any, supervised: bool) -> tuple[Sample, Sample]:
    """Return the patients, and the same with only those outcomes that the model may learn from."""
    if not isinstance(X, pd.DataFrame):
        raise ValueError("X must be a DataFrame of 'view__feature' columns, as from to_xy or to_x.")
    X, weights = take_weights(X, weights)
    data = parse_views(X)
    data.need_omics(1, "describe_factors")
    same_for_all = as_outcome(make_outcome(np.ones(len(X)), np.ones(len(X))), X)
    blind = Sample(data, same_for_all, None)
    sample = blind if y is None else check_sample(data, y, None, weights, cause)
    unweighted = replace(sample.outcome.of_interest, weight=same_for_all.weight)
    return sample, Sample(data, unweighted, None) if supervised else blind


def _refuse_seen(model: BaseEstimator, outcome: Outcome) -> None:
    head = _parts(model).head
    is_same = outcome_digest(outcome) == getattr(head, "outcome_digest_", None)
    if is_same or shares_event_times(outcome, getattr(head, "unique_times_", np.zeros(0))):
        raise ValueError(
            "The model was trained on these event times, so the patients are not new. Leave out "
            "new_patients=True, or pass an unfitted model, which is tested on a held-out third."
        )


def _embed(steps: Pipeline, X: pd.DataFrame) -> tuple[Views, pd.DataFrame]:
    """Return the views as the last step reads them, and the factors."""
    for _, step in steps.steps[:-1]:
        X = step.transform(X)
    factors = parse_views(steps[-1].transform(X)).frame(LATENT)
    return parse_views(X), factors.astype(float).rename_axis(columns="factor")


def _loadings(scaled: Views, scores: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the shares of variance and the correlations, among the patients who have a view."""
    shares, loadings = {}, []
    for view in scaled.omics:
        block, has = scaled.observed(view)
        if has.sum() < min(_FEWEST_PATIENTS, len(has) / 2):
            continue
        x, unit = block[has], _unit_columns(scores[has]).astype(block.dtype)
        x -= x.mean(axis=0, dtype=np.float64).astype(x.dtype)
        products = pd.DataFrame(x.T @ unit, scaled.names(view), scores.columns, dtype=float)
        squares = np.einsum("ij,ij->j", x, x, dtype=np.float64)
        shares[view] = (products**2).sum() / squares.sum()
        loadings.append(products.div(np.sqrt(squares), axis=0))
    variance = pd.DataFrame(shares).rename_axis(columns="view")
    return variance, pd.concat(loadings).rename_axis("feature")


def _gene_sets(sets: GeneSets, loadings: pd.DataFrame) -> pd.DataFrame:
    """Compare the ranks of each set's loadings with those of the view's other features."""
    loadings, found = loadings.dropna(), []
    views = np.array([split_name(name)[0] for name in loadings.index])
    ranks, sizes = loadings.groupby(views).rank().to_numpy(), pd.Series(views).value_counts()
    for name, at in set_columns(sets, loadings.index.tolist()).items():
        for view, size in sizes.items():
            own = ranks[at[views[at] == view]]
            if _FEWEST_GENES <= (count := len(own)) <= size - _FEWEST_GENES:
                variance = count * (size - count) * (size + 1) / 12
                variance *= 1 + (count - 1) * _GENE_CORRELATION
                z = (own.sum(axis=0) - count * (size + 1) / 2) / np.sqrt(variance)
                found += [(f, view, name, count, s) for f, s in zip(loadings, z, strict=True)]
    table = pd.DataFrame(found, columns=["factor", "view", "set", "n_features", "statistic"])
    table["pvalue"] = 2 * stats.norm.sf(table.statistic.abs().astype(float))
    return with_adjusted(table.set_index(["factor", "view", "set"])).sort_values("pvalue")


def _explained(scores: pd.DataFrame, column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the adjusted R² of each factor on a number or on labels, and its F test's p-value."""
    if column.dtype.kind == "f":
        share, n_terms = scores.corrwith(column) ** 2, 1
    else:
        means = scores.groupby(column, observed=True).transform("mean")
        share, n_terms = means.var() / scores.var(), column.nunique() - 1
    n_left = max(len(scores) - 1 - n_terms, 1)
    adjusted = 1 - (1 - share) * (len(scores) - 1) / n_left
    return adjusted.clip(lower=0), stats.beta.sf(share, n_terms / 2, n_left / 2)


def _associations(scores: pd.DataFrame, clinical: pd.DataFrame) -> pd.DataFrame:
    """Test each factor against each column by ranks, among the patients whose value is known."""
    tables = {}
    for name in clinical.columns[clinical.nunique() > 1]:
        column, own = clinical[name].dropna(), scores[clinical[name].notna()]
        ranks = own.rank()
        if column.dtype.kind == "f":
            column = column.rank()
            highest = np.where(ranks.corrwith(column) > 0, "high values", "low values")
        else:
            highest = ranks.groupby(column, observed=True).mean().idxmax().astype(str)
        explained, pvalue = _explained(own, column)[0], _explained(ranks, column)[1]
        tables[name] = pd.DataFrame({"explained": explained, "highest": highest, "pvalue": pvalue})
    if not tables:
        return pd.DataFrame()
    return with_adjusted(pd.concat(tables, names=["column"]).swaplevel().loc[scores.columns])


def _batches(data: Views, has: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Return the share of each factor that lies between sets of assays, strata or cohorts."""
    groups = {ASSAYS: has.groupby(list(has)).ngroup()}
    for view in (view for view in (STRATA, CLINICAL) if view in data.positions):
        for name, column in data.frame(view).items():
            if view == STRATA or _BATCH.search(name_key(split_name(name)[1])):
                groups[split_name(name)[1]] = column.astype(object).fillna("")
    # Among groups of one or two patients, any factor would seem to lie between groups.
    usable = {name: g for name, g in groups.items() if 1 < g.nunique() <= len(g) / 3}
    return pd.DataFrame({k: _explained(scores, g)[0] for k, g in usable.items()}, scores.columns)


def _survival(sample: Sample, scores: pd.DataFrame) -> pd.DataFrame:
    """Fit a Cox model for each factor, with the clinical columns and without."""
    outcome = sample.outcome.of_interest
    covariates = Covariates(clinical_columns(sample.data, outcome, views=[CLINICAL]), outcome)
    tables = []
    for others in covariates.matrix, covariates.matrix[:, :0]:
        designs = (np.column_stack([z, others]) for _, z in scores.fillna(0).items())
        rows = [cox_ratios(outcome, pd.DataFrame(design)).iloc[0] for design in designs]
        tables.append(pd.DataFrame(rows, scores.columns).rename(columns={"p_value": "pvalue"}))
    table = with_adjusted(tables[0]).join(tables[1].add_prefix("univariable_"))
    table.attrs = {"adjusted_for": covariates.used, "left_out": covariates.left_out}
    return table


def _share_two_views(has: pd.DataFrame) -> bool:
    return np.triu(has.T.astype(int) @ has, 1).max() >= _FEWEST_PATIENTS


def _held_out_agreement(
    template: Pipeline, sample: Sample, splits: list[tuple[Any, Any]], scores: pd.DataFrame
) -> pd.DataFrame:
    """Return the mean over folds and pairs of views, for the model and for the closed form."""
    if not splits:
        return pd.DataFrame()
    own = linear = pd.concat(_agreement(template, sample, *split, scores) for split in splits)
    if not isinstance(template[-1], MultiViewCCA):
        closed = make_pipeline(*template[:-1], MultiViewCCA(scores.shape[1]))
        linear = pd.concat(_agreement(closed, sample, *split, scores) for split in splits)
    # By chance, a correlation in n patients has a variance of 1 / n.
    z = own.mul(np.sqrt(own.index), axis=0).mean() * np.sqrt(own.count()) / SHARED_TRAINING
    table = pd.DataFrame({"model": own.mean(), "cca": linear.mean(), "pvalue": stats.norm.sf(z)})
    return with_adjusted(table)


def _agreement(
    model: Pipeline, sample: Sample, train: Indices, test: Indices, scores: pd.DataFrame
) -> pd.DataFrame:
    """Fit a copy, and return a row per pair of views, named by its number of test patients."""
    fitted = without_checks(sample.rows(train).fit_copy(model))
    scaled, found = _embed(fitted, sample.data.X)
    held = scaled.rows(test)
    has, alone = {view: held.present(view) for view in held.omics}, {}
    for view in has:
        X = held.frame(view).reindex(columns=held.X.columns)
        alone[view] = parse_views(fitted[-1].transform(X)).frame(LATENT) * has[view][:, None]
    pairs = agreement(alone, _FEWEST_PATIENTS)
    pairs.index = [(has[v] & has[u]).sum() for v, u in pairs.index]
    # The copy may find the factors in another order. The training patients tell which is which.
    likeness = np.abs(_unit_columns(scores[train]).T @ _unit_columns(found[train]))
    wanted, same = optimize.linear_sum_assignment(likeness, maximize=True)
    matched = pairs.iloc[:, same].set_axis(scores.columns[wanted], axis=1)
    return matched.reindex(columns=scores.columns)


def _unit_columns(scores: pd.DataFrame) -> Floats:
    centred = scores - scores.mean()
    return (centred / np.sqrt((centred**2).sum())).fillna(0).to_numpy()
