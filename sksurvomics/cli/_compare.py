"""``sksurvomics compare`` and ``sksurvomics demo``."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import typer

import sksurvomics as sk
from sksurvomics.cli._checks import Mistake
from sksurvomics.cli._console import describe_error, say, tell, working
from sksurvomics.cli._plan import Plan
from sksurvomics.cli._source import Source, choose_endpoints
from sksurvomics.cli._workers import workers
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.output import safe_name, write_table, write_text
from sksurvomics.core.views import CLINICAL, parse_views

_REPORT = "report.html"
_FOLDS, _REPEATS = 5, 10
_IMPORTANCE_REPEATS = 3
_TOP_FEATURES = 100
_DEMO_PATIENTS = 300
_DEMO_VIEWS = {"rna": ("count", 120), "protein": ("continuous", 40), "mutation": ("binary", 30)}


def compare_source(source: Source, endpoints: list[str], plan: Plan) -> None:
    """Compare models on the cohort that the user named."""
    cohort = source.open()
    endpoints = choose_endpoints(cohort, endpoints)
    for name in endpoints:
        if max(plan.times, default=0) > (last := cohort.outcomes[f"{name}_time"].max()):
            raise Mistake(f"--times must lie within the follow-up of {name}, 0 to {last:.5g}.")
    _compare(cohort, source.title, endpoints, plan)


def run_demo(plan: Plan) -> None:
    """Compare models on a simulated cohort, and leave its tables to try the other commands on."""
    cohort = sk.make_cohort(_DEMO_PATIENTS, _DEMO_VIEWS, random_state=0)
    if not (tables := plan.output / "simulated-cohort").exists():
        sk.write_cohort(cohort, tables)
    _compare(cohort, "Simulated cohort", ["os"], plan)
    say(f"Cohort:  {tables}")


def _compare(cohort: Cohort, title: str, endpoints: list[str], plan: Plan) -> None:
    failed = []
    with workers(plan.jobs, plan.scheduler) as jobs:
        for name in endpoints:
            failed += _compare_endpoint(cohort, title, name, plan, jobs, first=name == endpoints[0])
    if names := ", ".join(dict.fromkeys(failed)):
        tell(f"error: These models failed: {names}. The others' results are written.")
        raise typer.Exit(1)


def _compare_endpoint(
    cohort: Cohort, title: str, endpoint: str, plan: Plan, jobs: int, first: bool
) -> list[str]:
    """Write one endpoint's results, and return the names of the models that failed."""
    X, y = cohort.to_xy(endpoint, complete=plan.complete, strata=plan.strata)
    tell(
        f"Comparing models on {endpoint}: {len(X)} patients, {y['event'].sum()} events, "
        f"{X.shape[1]} columns."
    )
    repeats = plan.repeats or _REPEATS
    result = sk.compare(
        plan.models or None,
        X,
        y,
        cv=_splits(cohort, X, plan, repeats),
        endpoint=endpoint,
        n_jobs=jobs,
        output=plan.output,
        random_state=plan.seed,
        horizons=plan.times or None,
    )
    for line in ["", *str(result).splitlines(), ""]:
        say(line)
    folder = plan.output / safe_name(endpoint)
    finished = result.summary.index[result.summary.status == "ok"]
    best = result.leader or next((name for name in finished if name in sk.PRESETS), None)
    extras: dict[str, Any] = {"notes": _reading_notes(cohort)}
    if plan.explain and best is not None:
        cv = _splits(cohort, X, plan, min(repeats, _IMPORTANCE_REPEATS))
        _explain(best, X, y, cv, plan.seed, jobs, folder / safe_name(best), extras)
    say(f"Tables:  {folder}")
    if plan.report:
        page, unit = folder / _REPORT, cohort.time_unit or plan.time_unit
        with working("Drawing the report"):
            result.to_html(page, cohort=cohort, title=title, time_unit=unit, **extras)
        if first:
            write_text(plan.output / _REPORT, page.read_text(encoding="utf-8"))
        say(f"Report:  {plan.output / _REPORT if first else page}")
    return [name for name in result.summary.index if name not in finished]


def _reading_notes(cohort: Cohort) -> list[str]:
    """Count the reader's warnings. They may quote IDs, and the report names no patient."""
    count = sum(note.kind == "dropped" for note in cohort.notes)
    text = f"Reading the files gave {count} warning(s) about data left out."
    return [f"{text} The command “sksurvomics describe” lists them."] if count else []


def _splits(cohort: Cohort, X: pd.DataFrame, plan: Plan, repeats: int) -> Any:
    if hasattr(cohort, "fixed_split") and plan.folds is None and plan.repeats is None:
        return cohort.fixed_split(X)
    return sk.RepeatedSurvivalKFold(plan.folds or _FOLDS, repeats, random_state=plan.seed)


def _explain(
    name: str,
    X: pd.DataFrame,
    y: Any,
    cv: Any,
    seed: int,
    jobs: int,
    folder: Path,
    extras: dict[str, Any],
) -> None:
    """Write a preset's top features and view importance, and add them to the report's extras."""
    tell(f"Explaining {name}.")
    extras["explained"] = name
    with _optional(f"The features of {name}", extras["notes"]):
        with working("Fitting on all patients"):
            model = extras["model"] = sk.make_model(name, random_state=seed).fit(X, y)
        attributions = extras["attributions"] = sk.explain(model, X, progress=True)
        attributions.to_tsv(path := folder / "top_features.tsv", _TOP_FEATURES)
        say(f"Top features of {name}, refitted on all patients ({path}):")
        for view, rows in attributions.top(5).groupby("view", sort=False):
            say(f"  {view}: {', '.join(rows.feature)}")
    if len(parse_views(X).features) < 2 or name == CLINICAL:
        return
    with _optional(f"The views of {name}", extras["notes"]):
        importance = extras["importance"] = sk.view_importance(
            name, X, y, cv, n_jobs=jobs, random_state=seed, progress=True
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
