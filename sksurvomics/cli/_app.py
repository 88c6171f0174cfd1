"""The commands and their options. Each checks its arguments, and only then imports its work."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import sksurvomics
from sksurvomics.cli import _checks as check
from sksurvomics.cli._checks import Mistake
from sksurvomics.cli._console import say
from sksurvomics.cli._fit_plan import FitPlan
from sksurvomics.cli._plan import Plan
from sksurvomics.cli._prior import PriorExclude, PriorName, choose_prior
from sksurvomics.cli._source import JoinEndpoints, MoreCohorts, Source, all_sources, reads_cohort
from sksurvomics.cli._validation_plan import ValidationPlan
from sksurvomics.presets import DEFAULT_PRESETS, PRESETS

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help starts faster
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

_NAMES = ", ".join(PRESETS)
_SOLE_ENDPOINT = "By default the only one, or os."

RunFolder = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="The run folder. The same command resumes.")
]
Strata = Annotated[
    str | None,
    Option(metavar="COLUMN", help="A clinical column, such as cancer_type, to stratify by."),
]
Complete = Annotated[bool, Option("--complete", help="Keep only patients who have every view.")]
Cause = Annotated[
    str | None,
    Option(metavar="CODE", help="With competing causes, the one to predict: its code or label."),
]
Exclude = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Clinical columns to leave out, such as a published score."),
]
Horizons = Annotated[
    list[str] | None,
    Option(
        "--times",
        metavar="T",
        help="Horizons, as in 1y,5y or 60m; a bare number is in the outcome's unit. "
        "By default 1, 3 and 5 years.",
    ),
]
GeneSetFile = Annotated[
    Path | None, Option(metavar="FILE", help="A GMT file of gene sets, to test and to report.")
]
SignatureSize = Annotated[
    int | None, Option(min=1, metavar="N", help="The size of a signature; 20 by default.")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Fixes every result.")]
Jobs = Annotated[
    int | None,
    Option(
        "--jobs",
        "-j",
        metavar="N",
        help="Processes; -1 for every core. By default up to 4. Results do not depend on it.",
    ),
]


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"sksurvomics {sksurvomics.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Predict survival from omics views and clinical data.

    Start with: sksurvomics demo --output demo/
    """


@app.command()
@reads_cohort
def describe(
    source: Source,
    *,
    write: Annotated[
        bool, Option("--write", help="Draft the cohort's cohort.toml, with any open questions.")
    ] = False,
) -> None:
    """Show what is read, matched and dropped from a cohort."""
    from sksurvomics.cli._describe import describe_source

    describe_source(source, write)


@app.command()
@reads_cohort
def compare(
    source: Source,
    more: MoreCohorts = None,
    *,
    output: RunFolder = Path("run"),
    endpoint: Annotated[
        list[str] | None,
        Option(
            "--endpoint",
            "--endpoints",
            "-e",
            metavar="NAME",
            help=f"One or more, as in os,pfi; or all. {_SOLE_ENDPOINT}",
        ),
    ] = None,
    join_endpoints: JoinEndpoints = None,
    models: Annotated[
        list[str] | None,
        Option(
            "--models",
            "--model",
            "-m",
            metavar="NAME",
            help=f"Any of {_NAMES}; or all. By default auto and linear-cox. The baselines are "
            "always added.",
        ),
    ] = None,
    prior: PriorName = None,
    prior_exclude: PriorExclude = None,
    strata: Strata = None,
    complete: Complete = False,
    folds: Annotated[
        int | None,
        Option(min=2, metavar="N", help="By default 5. Several cohorts are each left out in turn."),
    ] = None,
    repeats: Annotated[
        int | None, Option(min=1, metavar="N", help="Shuffles of the folds; 10 by default.")
    ] = None,
    times: Horizons = None,
    cause: Cause = None,
    exclude: Exclude = None,
    gene_sets: GeneSetFile = None,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the fits on this Dask scheduler.")
    ] = None,
    seed: Seed = 0,
    explain: Annotated[bool, Option(help="Find the leader's top features and views.")] = True,
    report: Annotated[bool, Option(help="Write report.html.")] = True,
) -> None:
    """Cross-validate models, explain the leader, write a report."""
    sources, presets = all_sources(source, more), check.presets(models) or DEFAULT_PRESETS
    chosen_prior = choose_prior(prior, prior_exclude, presets)
    inputs = [path for each in (*sources.values(), chosen_prior) if each for path in each.inputs]
    plan = Plan(
        output=check.run_folder(output, inputs),
        models=presets,
        prior=chosen_prior,
        joined_endpoints=check.items(join_endpoints),
        strata=strata,
        complete=complete,
        folds=folds,
        repeats=repeats,
        times=check.times(times),
        cause=cause,
        exclude=check.items(exclude),
        gene_sets=check.gene_sets(gene_sets),
        jobs=jobs,
        scheduler=scheduler,
        seed=seed,
        explain=explain,
        report=report,
    )
    from sksurvomics.cli._compare import compare_sources

    compare_sources(sources, check.items(endpoint), plan)


@app.command()
@reads_cohort
def fit(
    source: Source,
    more: MoreCohorts = None,
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Where to save the model.")
    ] = Path("model.skops"),
    endpoint: Annotated[
        str | None,
        Option("--endpoint", "-e", metavar="NAME", help=f"Such as pfi. {_SOLE_ENDPOINT}"),
    ] = None,
    model: Annotated[
        str, Option("--model", "-m", metavar="NAME", help=f"One of {_NAMES}.")
    ] = "auto",
    join_endpoints: JoinEndpoints = None,
    n_features: SignatureSize = None,
    prior: PriorName = None,
    prior_exclude: PriorExclude = None,
    strata: Strata = None,
    complete: Complete = False,
    cause: Cause = None,
    exclude: Exclude = None,
    seed: Seed = 0,
    formula: Annotated[
        Path | None, Option(metavar="FILE", help="Write a linear model's formula: .csv or .tsv.")
    ] = None,
    nomogram: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the formula: .pdf, .svg or .png.")
    ] = None,
    calculator: Annotated[
        Path | None, Option(metavar="FILE", help="Write the formula as an offline .html page.")
    ] = None,
    times: Annotated[
        list[str] | None,
        Option("--times", "-t", metavar="T", help="When those three give survival, as in 2y,10y."),
    ] = None,
) -> None:
    """Fit one model on all patients of one or more cohorts, and save it."""
    sources, model = all_sources(source, more), check.preset(model)
    files = {"formula": formula, "calculator": calculator, "nomogram": nomogram}
    plan = FitPlan(
        preset=model,
        output=check.writable(output),
        endpoint=endpoint,
        joined_endpoints=check.items(join_endpoints),
        strata=strata,
        complete=complete,
        cause=cause,
        exclude=check.items(exclude),
        seed=seed,
        n_features=n_features,
        prior=choose_prior(prior, prior_exclude, [model]),
        files={kind: path.expanduser() for kind, path in files.items() if path},
        times=check.times(times),
    )
    plan.check([path for each in sources.values() for path in each.inputs])
    from sksurvomics.cli._fit import fit_sources

    fit_sources(sources, plan)


@app.command()
@reads_cohort
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that fit or save_model wrote.")],
    source: Source,
    *,
    times: Annotated[
        list[str] | None,
        Option("--times", "-t", metavar="T", help="When to give survival, as in 1y,5y or 365."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A .csv or .tsv file; or else printed."),
    ] = None,
    allow_absent: Annotated[
        bool, Option("--allow-absent", help="Impute features that a view lacks, and name them.")
    ] = False,
    adapt: Annotated[
        bool, Option("--adapt", help="First carry the model to these patients' platform and units.")
    ] = False,
    same_case_mix: Annotated[
        bool,
        Option("--same-case-mix", help="State that they are, on average, like the training ones."),
    ] = False,
    intervals: Annotated[
        bool, Option("--intervals", help="Add a 95% interval to each chance of survival.")
    ] = False,
) -> None:
    """Predict risk and survival for new patients, without outcomes."""
    if not (model := model.expanduser()).is_file():
        raise Mistake(f"There is no model file {str(model)!r}. Give the model, then the patients.")
    horizons = check.times(times)
    if intervals and not horizons:
        raise Mistake("--intervals are for survival at given times. Add --times, as in 1y,5y.")
    if same_case_mix and not adapt:
        raise Mistake("--same-case-mix is for a model that is carried to them. Add --adapt.")
    if output is not None:
        output = check.prediction_file(output, source.path, [model, *source.inputs])
    from sksurvomics.cli._predict import predict_source

    options = {"allow_absent": allow_absent, "adapt": adapt, "same_case_mix": same_case_mix}
    predict_source(model, source, output, times=horizons, intervals=intervals, **options)


@app.command()
@reads_cohort
def validate(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help="A .skops file that fit wrote; or a training cohort, to fit a model on the "
            "features that the cohorts have in common.",
        ),
    ],
    source: Source,
    more: Annotated[
        list[str] | None, Argument(metavar="[COHORT]...", help="More cohorts, to score and pool.")
    ] = None,
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="For the report, figures and tables.")
    ] = Path("validation"),
    endpoint: Annotated[
        str | None,
        Option("--endpoint", "-e", metavar="NAME", help="By default the model's, or the only one."),
    ] = None,
    join_endpoints: JoinEndpoints = None,
    times: Horizons = None,
    cause: Cause = None,
    subgroups: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Clinical columns to give C by.")
    ] = None,
    exclude: Exclude = None,
    gene_sets: GeneSetFile = None,
    clinical: Annotated[
        Path | None, Option(metavar="FILE", help="A saved clinical model to compare with.")
    ] = None,
    adapt: Annotated[bool, Option(help="Carry the model to each cohort's platform.")] = True,
    drop_shared: Annotated[
        bool, Option("--drop-shared", help="Leave out patients who are in an earlier cohort.")
    ] = False,
    model_time_unit: Annotated[
        str | None,
        Option(metavar="UNIT", help="The unit of the training times, if it is not known."),
    ] = None,
    seed: Seed = 0,
    preset: Annotated[
        str | None,
        Option("--model", "-m", metavar="NAME", help="The preset for a training cohort; auto."),
    ] = None,
    n_features: SignatureSize = None,
    prior: PriorName = None,
    prior_exclude: PriorExclude = None,
    strata: Strata = None,
) -> None:
    """Judge a model on other cohorts, and write a report."""
    file = Path(model).expanduser()
    is_saved = file.suffix.lower() in (".skops", ".pkl", ".pickle", ".joblib")
    sources = all_sources(source, more, shared=not is_saved)
    if is_saved and not file.is_file():
        raise Mistake(f"There is no model file {model!r}. Give the model, then the cohorts.")
    preset = preset and check.preset(preset)
    plan = ValidationPlan(
        model_file=file,
        training=None if is_saved else Source(model, source.options, shared=True),
        output=check.writable(output, folder=True),
        endpoint=endpoint,
        joined_endpoints=check.items(join_endpoints),
        times=check.times(times),
        cause=cause,
        subgroups=check.items(subgroups),
        exclude=check.items(exclude),
        gene_sets=check.gene_sets(gene_sets),
        clinical=clinical and clinical.expanduser(),
        adapt=adapt,
        drop_shared=drop_shared,
        model_time_unit=model_time_unit,
        seed=seed,
        chosen_preset=preset,
        n_features=n_features,
        prior=choose_prior(prior, prior_exclude, [preset or "auto"]),
        strata=strata,
    )
    plan.check([file, *(path for each in sources.values() for path in each.inputs)])
    from sksurvomics.cli._validate import validate_sources

    validate_sources(sources, plan)


@app.command()
def demo(
    output: RunFolder = Path("demo"),
    models: Annotated[
        list[str] | None,
        Option("--models", "-m", metavar="NAME", help=f"Only some of {_NAMES}."),
    ] = None,
    jobs: Jobs = None,
    seed: Seed = 0,
) -> None:
    """Compare every preset on a simulated cohort."""
    plan = Plan(check.run_folder(output), check.presets(models or ["all"]), jobs, seed, repeats=1)
    from sksurvomics.cli._compare import run_demo

    run_demo(plan)
