"""``sksurvomics compare`` and ``sksurvomics demo``."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import sksurvomics as sk
from sksurvomics.cli import _app as shared
from sksurvomics.cli import _checks as check
from sksurvomics.cli._checks import Mistake
from sksurvomics.cli._console import say, say_result, tell, working
from sksurvomics.cli._source import Source, all_sources, open_together, reads_cohort
from sksurvomics.core.extras import require
from sksurvomics.core.units import describe_time, parse_time
from sksurvomics.presets import DEFAULT_PRESETS, PRESETS, PRIOR_PRESETS

_FOLDS, _REPEATS, _IMPORTANCE_REPEATS = 5, 10, 1
_MAX_DEFAULT_JOBS = 4  # each process holds its own scaled copy of a fold
_TOP_FEATURES = 100
_EXPORT = "for-manuscript"
_DEMO_VIEWS = {"rna": ("count", 120), "protein": ("continuous", 40), "mutation": ("binary", 30)}

RunFolder = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="The run folder. The same command resumes.")
]
Endpoints = Annotated[
    list[str] | None,
    Option("--endpoint", "--endpoints", "-e", metavar="NAME", help="As in os,pfi; or all."),
]
Models = Annotated[
    list[str] | None,
    Option("--models", "--model", "-m", metavar="NAME", help=f"Of {', '.join(PRESETS)}; or all."),
]
_JOBS = "Processes: up to 4, or -1 for every core."
Jobs = Annotated[int | None, Option("--jobs", "-j", metavar="N", callback=check.jobs, help=_JOBS)]


@shared.app.command()
@reads_cohort
def compare(
    source: Source,
    more: shared.MoreCohorts = None,
    *,
    output: RunFolder = Path("run"),
    endpoint: Endpoints = None,
    join_endpoints: shared.JoinEndpoints = None,
    models: Models = None,
    reference: shared.References = None,
    prior: shared.PriorName = None,
    prior_exclude: shared.PriorExclude = None,
    strata: shared.Strata = None,
    complete: shared.Complete = False,
    folds: Annotated[int | None, Option(min=2, metavar="N", help="By default 5.")] = None,
    repeats: Annotated[int | None, Option(min=1, metavar="N", help="By default 10.")] = None,
    times: shared.Times = None,
    given: shared.Given = None,
    cause: shared.Cause = None,
    weights: shared.Weights = None,
    exclude: shared.Exclude = None,
    gene_sets: shared.GeneSetFile = None,
    jobs: Jobs = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    seed: shared.Seed = 0,
    explain: Annotated[bool, Option(help="Find the leader's top features and views.")] = True,
    report: Annotated[bool, Option(help="Write report.html.")] = True,
) -> None:
    """Cross-validate models, explain the leader, write a report.

    The models are by default auto and linear-cox, beside the baselines. Without --folds or
    --repeats, several cohorts are each left out in turn.
    """
    sources, presets = all_sources(source, more), check.presets(models) or DEFAULT_PRESETS
    inputs = [path for each in sources.values() for path in each.inputs]
    output = check.run_folder(output, inputs + shared.prior_files(prior, prior_exclude, presets))
    horizons, gene_sets = check.times(times, given), check.input_file(gene_sets, "--gene-sets")
    if scheduler is not None and jobs is not None:
        raise Mistake("Give --jobs or --scheduler, not both: a cluster sets its own workers.")
    is_neural = check.is_neural(presets)
    check.need_extras(
        neural=is_neural and "the neural presets",
        plot=report and "the report",
        explain=is_neural and explain and "explaining networks",
        dask=scheduler and "--scheduler",
    )
    from sksurvomics.core.output import write_text
    from sksurvomics.evaluation import REPORT, make_compared

    scores, references = shared.load_prior(prior, prior_exclude), check.items(reference)
    # compare takes a reference out itself.
    excluded = [name for name in check.items(exclude) if name not in references]
    cohort, causes, sample_weight, notes = open_together(
        sources, check.items(endpoint), check.items(join_endpoints), cause, excluded, weights
    )
    for name in causes:  # before any of them is fitted
        last = cohort.outcomes[f"{name}_time"].max()
        if any(parse_time(time, cohort.time_unit) > last for time in horizons):
            end = describe_time(last, cohort.time_unit)
            raise Mistake(f"--times must lie within the follow-up of {name}, which ends at {end}.")
    with_prior = PRIOR_PRESETS if scores else ()
    named = {m: make_compared(m, seed, scores) if m in with_prior else m for m in presets}

    def splits(X: Any, n_repeats: int) -> Any:
        if folds is None and repeats is None and hasattr(cohort, "fixed_split"):
            return cohort.fixed_split(X)
        if folds is None and repeats is None and cohort.origin is not None:
            return None  # compare then leaves out each cohort, and view_importance makes folds
        return sk.RepeatedSurvivalKFold(folds or _FOLDS, n_repeats, seed)

    failed = []
    with _workers(jobs, scheduler) as n_jobs:
        for name in causes:
            X, y = cohort.to_xy(name, complete=complete, strata=strata)
            tell(f"Comparing models on {name}: {len(X)} patients, {X.shape[1]} columns.")
            folder = sk.evaluation.RunFolder(output, name)
            options = {"sample_weight": sample_weight, "n_jobs": n_jobs}
            scored: Any = {"cause": causes[name], "horizons": horizons or None, "given": given}
            scored |= {"reference": references, "gene_sets": gene_sets, "random_state": seed}
            with folder.lock():  # also while the report is drawn, so that it matches the tables
                cv = splits(X, repeats or _REPEATS)
                result = sk.compare(named, X, y, cv, name, output=output, **options, **scored)
                failed += result.summary.index[result.summary.status != "ok"].tolist()
                if result.models.keys() != folder.models().keys():  # earlier commands' count too
                    result = sk.Comparison.load(output, name)
                say_result(result)
                found: dict[str, Any] = {"notes": []}
                if explain:
                    with working("Explaining the leader"):
                        cv = splits(X, _IMPORTANCE_REPEATS)
                        found = result.explain(X, y, cv, prior=scores, progress=True, **options)
                    _write_explanation(found, folder.path)
                say(f"Tables:  {folder.path}")
                if report:
                    found |= {"notes": notes + found["notes"], "title": ", ".join(sources)}
                    page, export = folder.path / REPORT, folder.path / _EXPORT
                    with working("Drawing the report"):
                        result.to_html(
                            page, export=export, cohort=cohort, gene_sets=gene_sets, **found
                        )
                    if name == next(iter(causes)):
                        page = output / REPORT
                        write_text(page, (folder.path / REPORT).read_text(encoding="utf-8"))
                    say(f"Figures: {export}")
                    say(f"Report:  {page}")
    if failed:
        names = ", ".join(dict.fromkeys(failed))
        tell(f"error: These models failed: {names}. The others' results are written.")
        raise typer.Exit(1)


@shared.app.command()
def demo(
    output: RunFolder = Path("demo"),
    models: Models = None,
    jobs: Jobs = None,
    seed: shared.Seed = 0,
) -> None:
    """Compare every preset on a simulated cohort."""
    models, tables = check.presets(models or ["all"]), check.run_folder(output) / "simulated-cohort"
    if not tables.exists():
        sk.write_cohort(sk.make_cohort(300, _DEMO_VIEWS, random_state=0), tables)
    run = compare.__wrapped__  # type: ignore[attr-defined]
    run(Source(str(tables), {}), output=output, models=models, repeats=1, jobs=jobs, seed=seed)
    say(f"Cohort:  {tables}")


@contextmanager
def _workers(jobs: int | None, scheduler: str | None) -> Iterator[int]:
    """Connect to the cluster if there is one, and yield ``n_jobs``."""
    import joblib

    if scheduler is None:
        yield jobs or min(joblib.cpu_count(), _MAX_DEFAULT_JOBS)
        return
    try:
        client = require("distributed", "dask").Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {scheduler!r}: {error}") from None
    with client, joblib.parallel_config(backend="dask"):
        if not client.nthreads():
            tell("The scheduler has no workers yet; waiting for one.")
            client.wait_for_workers(1)
        yield -1


def _write_explanation(found: dict[str, Any], folder: Path) -> None:
    """Write and print what ``Comparison.explain`` found."""
    from sksurvomics.core.output import safe_name, write_table

    name = found.get("explained", "")
    if "attributions" in found:
        shared.say_trust(found["model"])
        path = folder / safe_name(name) / "top_features.tsv"
        found["attributions"].to_tsv(path, _TOP_FEATURES)
        say(f"Top features of {name}, refitted on all patients ({path}):")
        for view, rows in found["attributions"].top(5).groupby("view", sort=False):
            say(f"  {view}: {', '.join(rows.feature)}")
    if "importance" in found:
        path = folder / safe_name(name) / "view_importance.csv"
        write_table(found["importance"], path)
        say(f"Held-out loss in C without each view, with 95% intervals ({path}):")
        for view, row in found["importance"].iterrows():
            say(f"  {view}: {row.importance:+.3f} ({row.ci_lower:+.3f} to {row.ci_upper:+.3f})")
