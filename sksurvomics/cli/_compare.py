"""``sksurvomics compare`` and ``sksurvomics demo``."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import typer

import sksurvomics as sk
from sksurvomics.cli._checks import Mistake
from sksurvomics.cli._console import describe_error, say, tell, with_options, working
from sksurvomics.cli._plan import Plan
from sksurvomics.cli._prior import say_trust
from sksurvomics.cli._source import Source, excluding, open_together, reading_notes
from sksurvomics.cli._workers import workers
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target, as_outcome
from sksurvomics.core.output import safe_name, write_table, write_text
from sksurvomics.core.prior import Prior
from sksurvomics.core.units import describe_time, parse_time
from sksurvomics.core.views import parse_views
from sksurvomics.evaluation import REPORT, Comparison, RunFolder, is_preset, make_compared
from sksurvomics.presets import PRIOR_PRESETS

_FOLDS, _REPEATS = 5, 10
_EXPORT = "for-manuscript"
_IMPORTANCE_REPEATS = 3
_TOP_FEATURES = 100
_DEMO_PATIENTS = 300
_DEMO_VIEWS = {"rna": ("count", 120), "protein": ("continuous", 40), "mutation": ("binary", 30)}


def compare_sources(sources: dict[str, Source], endpoints: list[str], plan: Plan) -> None:
    """Compare models on the cohorts that the user named."""
    prior, options = (
        plan.prior.load() if plan.prior else None,
        {"causes": True} if plan.cause else {},
    )
    cohort, endpoints = open_together(sources, endpoints, list(plan.joined_endpoints), **options)
    if prior is not None:  # before any fold is stored as failed
        prior.check_patients(pd.DataFrame(index=cohort.patients))
    (cohort,) = excluding(plan.exclude, cohort)
    try:
        latest = max((parse_time(time, cohort.time_unit) for time in plan.times), default=0)
    except ValueError as error:
        raise Mistake(with_options(f"--times: {error}")) from None
    for name in endpoints:
        if latest > (last := cohort.outcomes[f"{name}_time"].max()):
            end = describe_time(last, cohort.time_unit)
            raise Mistake(f"--times must lie within the follow-up of {name}, which ends at {end}.")
        _cause(cohort, name, plan, alone=not cohort.causes.keys() & endpoints)
    _compare(cohort, ", ".join(sources), endpoints, plan, prior)


def run_demo(plan: Plan) -> None:
    """Compare models on a simulated cohort, and leave its tables to try the other commands on."""
    cohort = sk.make_cohort(_DEMO_PATIENTS, _DEMO_VIEWS, random_state=0)
    if not (tables := plan.output / "simulated-cohort").exists():
        sk.write_cohort(cohort, tables)
    _compare(cohort, "Simulated cohort", ["os"], plan, None)
    say(f"Cohort:  {tables}")


def _compare(
    cohort: Cohort, title: str, endpoints: list[str], plan: Plan, prior: Prior | None
) -> None:
    failed = []
    with workers(plan.jobs, plan.scheduler) as jobs:
        for name in endpoints:
            failed += _compare_endpoint(
                cohort, title, name, plan, prior, jobs, first=name == endpoints[0]
            )
    if names := ", ".join(dict.fromkeys(failed)):
        tell(f"error: These models failed: {names}. The others' results are written.")
        raise typer.Exit(1)


def _cause(cohort: Cohort, endpoint: str, plan: Plan, alone: bool = False) -> int | None:
    """Return an endpoint's cause. ``alone`` says that ``--cause`` can be meant for no other."""
    if endpoint in cohort.causes and plan.cause is None:
        choices = listing(cohort.causes[endpoint].values(), 20)
        raise Mistake(f"{endpoint} has competing causes. Choose a --cause from {choices}.")
    if plan.cause is not None and (endpoint in cohort.causes or alone):
        return cohort.cause_code(endpoint, plan.cause)
    return None


def _compare_endpoint(
    cohort: Cohort,
    title: str,
    endpoint: str,
    plan: Plan,
    prior: Prior | None,
    jobs: int,
    first: bool,
) -> list[str]:
    """Write one endpoint's results, and return the names of the models that failed."""
    X, y = cohort.to_xy(endpoint, complete=plan.complete, strata=plan.strata)
    cause = _cause(cohort, endpoint, plan)
    tell(
        f"Comparing models on {endpoint}: {len(X)} patients, {(y['event'] == (cause or 1)).sum()} "
        f"events, {X.shape[1]} columns."
    )
    folder = RunFolder(plan.output, endpoint)
    with_prior = set(PRIOR_PRESETS) if prior is not None else set()
    models = {n: make_compared(n, plan.seed, prior) if n in with_prior else n for n in plan.models}
    with folder.lock():  # also while the report is drawn, so that it matches the tables
        result = sk.compare(
            models,
            X,
            y,
            cv=_splits(cohort, X, plan),
            endpoint=endpoint,
            n_jobs=jobs,
            output=plan.output,
            random_state=plan.seed,
            cause=cause,
            cause_name=cohort.causes.get(endpoint, {}).get(cause or 0),
            gene_sets=plan.gene_sets,
            horizons=plan.times or None,
        )
        failed = result.summary.index[result.summary.status != "ok"].tolist()
        if result.models.keys() != folder.models().keys():  # earlier commands' models count too
            result = Comparison.load(plan.output, endpoint)
        for line in ["", *str(result).splitlines(), ""]:
            say(line)
        extras: dict[str, Any] = {"notes": reading_notes(cohort)}
        if plan.explain and (best := _best_preset(result, prior)) is not None:
            options = {"cv": _splits(cohort, X, plan, _IMPORTANCE_REPEATS), "n_jobs": jobs}
            _explain(result, best, prior, X, y, options, folder.path / safe_name(best), extras)
        say(f"Tables:  {folder.path}")
        if plan.report:
            page = folder.path / REPORT
            with working("Drawing the report"):
                extras |= {"gene_sets": plan.gene_sets, "export": folder.path / _EXPORT}
                result.to_html(page, cohort=cohort, title=title, **extras)
            if first:
                write_text(plan.output / REPORT, page.read_text(encoding="utf-8"))
            say(f"Figures: {folder.path / _EXPORT}")
            say(f"Report:  {plan.output / REPORT if first else page}")
    return failed


def _best_preset(result: Comparison, prior: Prior | None) -> str | None:
    """Return the best model that can be made again: a folder may hold users' own from Python."""
    finished = result.summary.index[result.summary.status == "ok"]
    ranked = sorted(finished, key=lambda name: name in result.baselines)
    return next((name for name in ranked if is_preset(result, name, prior)), None)


def _splits(cohort: Cohort, X: pd.DataFrame, plan: Plan, most_repeats: float = math.inf) -> Any:
    if plan.folds is None and plan.repeats is None:
        if hasattr(cohort, "fixed_split"):
            return cohort.fixed_split(X)
        if cohort.origin is not None:
            return None  # compare then leaves out each cohort, and view_importance makes folds
    repeats = int(min(plan.repeats or _REPEATS, most_repeats))
    return sk.RepeatedSurvivalKFold(plan.folds or _FOLDS, repeats, random_state=plan.seed)


def _explain(
    result: Comparison,
    name: str,
    prior: Prior | None,
    X: pd.DataFrame,
    y: Target,
    options: dict[str, Any],
    folder: Path,
    extras: dict[str, Any],
) -> None:
    """Write a preset's top features and view importance, and add them to the report's extras."""
    tell(f"Explaining {name}.")
    extras["explained"], seed = name, result.design["random_state"]
    with _optional(f"The features of {name}", extras["notes"]):
        with working("Fitting on all patients"):
            model = extras["model"] = make_compared(name, seed, prior)
            # The features are those of the cause-specific hazard, which needs no other cause.
            model.fit(
                X, as_outcome(y, entry=True, causes=True).of_cause(result.cause or 1).to_array()
            )
        if prior is not None and name in PRIOR_PRESETS:
            say_trust(model)
        attributions = extras["attributions"] = sk.explain(model, X, progress=True)
        attributions.to_tsv(path := folder / "top_features.tsv", _TOP_FEATURES)
        say(f"Top features of {name}, refitted on all patients ({path}):")
        for view, rows in attributions.top(5).groupby("view", sort=False):
            say(f"  {view}: {', '.join(rows.feature)}")
    if len(parse_views(X).features) < 2 or name in result.baselines:
        return
    with _optional(f"The views of {name}", extras["notes"]):
        importance = extras["importance"] = sk.view_importance(
            make_compared(name, seed, prior),
            X,
            y,
            cause=result.cause,
            random_state=seed,
            progress=True,
            **options,
        )
        write_table(importance, path := folder / "view_importance.csv")
        say(f"Held-out loss in C without each view, with 95% intervals ({path}):")
        for view, row in importance.iterrows():
            say(f"  {view}: {row.importance:+.3f} ({row.ci_lower:+.3f} to {row.ci_upper:+.3f})")


@contextmanager
def _optional(what: str, notes: list[str]) -> Iterator[None]:
    """Turn a failure into a warning and a note, so that the comparison is still reported."""
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:
        notes.append(f"{what} could not be explained. {describe_error(error)}")
        warnings.warn(notes[-1], stacklevel=1)
