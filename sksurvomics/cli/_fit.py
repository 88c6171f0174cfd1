"""``sksurvomics fit`` and ``sksurvomics predict``."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import sksurvomics as sk
from sksurvomics.cli import _app as shared
from sksurvomics.cli import _checks as check
from sksurvomics.cli._checks import Mistake
from sksurvomics.cli._console import say, tell, working
from sksurvomics.cli._source import Source, all_sources, open_together, reads_cohort
from sksurvomics.core.messages import printable
from sksurvomics.core.units import DAYS
from sksurvomics.presets import PRESETS

_LINEAR_PRESETS = ("signature", "clinical", "linear-cox", "multiview-cox")

ModelFile = Annotated[Path, Option("--output", "-o", metavar="FILE", help="For the model.")]
Preset = Annotated[str, Option("--model", "-m", metavar="NAME", help=f"Of {', '.join(PRESETS)}.")]
Predictions = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="A .csv or .tsv; or else printed.")
]


@shared.app.command()
@reads_cohort
def fit(
    source: Source,
    more: shared.MoreCohorts = None,
    *,
    output: ModelFile = Path("model.skops"),
    endpoint: shared.Endpoint = None,
    model: Preset = "auto",
    join_endpoints: shared.JoinEndpoints = None,
    n_features: shared.SignatureSize = None,
    prior: shared.PriorName = None,
    prior_exclude: shared.PriorExclude = None,
    strata: shared.Strata = None,
    complete: shared.Complete = False,
    cause: shared.Cause = None,
    weights: shared.Weights = None,
    exclude: shared.Exclude = None,
    seed: shared.Seed = 0,
    formula: Annotated[Path | None, Option(metavar="FILE", help="A .csv or .tsv.")] = None,
    nomogram: Annotated[Path | None, Option(metavar="FILE", help="A .pdf, .svg or .png.")] = None,
    calculator: Annotated[Path | None, Option(metavar="FILE", help="An offline .html.")] = None,
    times: shared.Times = None,
    given: shared.Given = None,
) -> None:
    """Fit one model on all patients of one or more cohorts, and save it.

    A linear model, or auto of few columns, can also be written as a formula or a calculator, and
    the first as a nomogram. These give survival at --times, from any --given.
    """
    sources, name = all_sources(source, more), check.preset(model, n_features)
    inputs = [path for each in sources.values() for path in each.inputs]
    inputs += shared.prior_files(prior, prior_exclude, [name])
    output, horizons = check.output_file(output, "model", inputs), check.times(times, given)
    wanted = {"formula": formula, "calculator": calculator, "nomogram": nomogram}
    files = {k: check.output_file(path, k, [*inputs, output]) for k, path in wanted.items() if path}
    if (horizons or given) and not files:
        option = "--times" if horizons else "--given"
        raise Mistake(f"{option} goes with --formula, --nomogram or --calculator.")
    if cause and nomogram:
        raise Mistake("--nomogram cannot show competing causes, as each has its own sum.")
    for kind in files:
        allowed = _LINEAR_PRESETS if kind == "nomogram" else (*_LINEAR_PRESETS, "auto")
        if name not in allowed:
            raise Mistake(f"{name} has no {kind}. Choose a --model from {', '.join(allowed)}.")
    drawn = " and ".join(f"--{kind}" for kind in files if kind != "formula")
    check.need_extras(neural=check.is_neural([name]) and f"the preset {name}", plot=drawn)
    from sksurvomics.transfer import named_times

    preset = shared.make_preset(name, seed, shared.load_prior(prior, prior_exclude), n_features)
    chosen, joined = [endpoint] if endpoint else [], check.items(join_endpoints)
    cohort, codes, sample_weight, _ = open_together(
        sources, chosen, joined, cause, check.items(exclude), weights
    )
    if len(codes) > 1:
        raise Mistake("A model predicts one endpoint. Run fit once for each.")
    ((endpoint, code),) = codes.items()
    causes = cohort.causes.get(endpoint, {})
    X, y = cohort.to_xy(endpoint, complete=complete, strata=strata)
    last, unit = float(y["time"].max()), cohort.time_unit
    del cohort  # X is a copy of its views
    if name == "clinical":  # so that new patients need no assay
        X = sk.SelectViews("clinical").fit_transform(X)
    at = list(named_times(horizons, unit, last).values())
    (start,) = named_times([given], unit, last).values() if given else [None]
    if any(time > last for time in at):
        raise ValueError(f"--times must lie within follow-up, which ends at {_end(last, unit)}")
    if files:
        _check_formula(preset, name, X, files)
    size = f"{len(X)} patients, {(y['event'] > 0).sum()} events"
    tell(f"Fitting {name} on {endpoint}: {size}, {X.shape[1]} columns.")
    with working("Fitting"):
        options = {"cause": code, "sample_weight": sample_weight, "cohort_name": source.title}
        fitted = sk.fit_model(preset, X, y, random_state=seed, **options)
        sk.save_model(fitted, output)
    named = ", ".join(text if text == str(k) else f"{k} ({text})" for k, text in causes.items())
    target = f"{endpoint}, with the causes {named}," if causes else endpoint
    say(f"Saved {output}, the model {sk.model_id(fitted)}.")
    say(f"It predicts {target} for times up to {_end(last, unit)}")
    signatures = getattr(fitted, "estimators_", {0: fitted}) if name == "signature" else {}
    for k, member in signatures.items():
        features = member["cox"].features_
        whose = f"The signature for cause {k}" if k else "The signature"
        say(f"{whose} has {len(features)} omics features: {', '.join(features) or 'none'}.")
    shared.say_trust(fitted)
    if files:
        note = f"A Cox model ({name}) of {', '.join(sources)}: {size}."
        _write_formula(sk.formula(fitted, at or None, given=start), X, files, note)


@shared.app.command()
@reads_cohort
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that fit or save_model wrote.")],
    source: Source,
    *,
    times: shared.Times = None,
    given: shared.Given = None,
    output: Predictions = None,
    allow_absent: Annotated[
        bool, Option("--allow-absent", help="Fill in absent features.")
    ] = False,
    adapt: Annotated[bool, Option("--adapt", help="Carry the model to their platform.")] = False,
    same_case_mix: shared.SameCaseMix = False,
    intervals: Annotated[bool, Option("--intervals", help="Add 95% intervals.")] = False,
) -> None:
    """Predict risk and survival for new patients, without outcomes."""
    model, horizons = check.model_file(model), check.times(times, given)
    if (intervals or given) and not horizons:
        raise Mistake("--intervals and --given are for survival. Add --times, as in 1y,5y.")
    if same_case_mix and not adapt:
        raise Mistake("--same-case-mix is for a model that is carried to them. Add --adapt.")
    output = output and check.output_file(output, "predictions", [model, *source.inputs])
    from sksurvomics.core.output import table_text, write_table

    fitted, columns = shared.load_survival_model(model)
    options = {"allow_absent": allow_absent, "adapt": adapt, "same_case_mix": same_case_mix}
    cohort = source.open(features=columns)
    table = sk.prediction_table(
        fitted, cohort, horizons, given=given, intervals=intervals, **options
    )
    for line in table.attrs["notes"]:
        tell(line)
    if output is not None:
        write_table(table, output)
        say(f"Wrote predictions for {len(table)} patients to {output}.")
    elif sys.stdout.isatty():
        shown = table.reset_index().map(
            lambda v: f"{v:.3f}" if isinstance(v, float) else printable(v)
        )
        for line in shown.to_string(index=False).splitlines():
            say(line)
    else:  # the bytes that --output would write, so that IDs stay as they are
        sys.stdout.buffer.write(table_text(table).encode())
        sys.stdout.buffer.flush()


def _check_formula(preset: Any, name: str, X: Any, files: dict[str, Path]) -> None:
    """Refuse, before the fit, the files that this preset could not write for these patients."""
    from sksurvomics.core.views import CLINICAL, ORIGIN, parse_views
    from sksurvomics.inspection import MOST_NONLINEAR_COLUMNS

    data = parse_views(X)
    n_clinical = len(data.positions.get(CLINICAL, ()))
    n_omics = sum(len(data.positions[view]) for view in data.omics)
    if name == "signature":
        n_omics = min(n_omics, preset["cox"].n_features)
    elif n_omics and (ORIGIN in X or sk.ViewScaler().fit(X).describe_columns().needs_view.any()):
        raise ValueError(
            f"{name} has no formula for {'several cohorts' if ORIGIN in X else 'raw counts'}, as "
            "it compares each value with others of the patient or cohort. Use --model signature."
        )
    for kind, size, limit in [
        ("calculator", n_clinical + n_omics, sk.report.MOST_CALCULATOR_COLUMNS),
        ("formula", n_clinical + n_omics if name == "auto" else 0, MOST_NONLINEAR_COLUMNS),
        ("nomogram", n_clinical + min(n_omics, 5), sk.plotting.MOST_NOMOGRAM_SCALES),
    ]:
        if kind in files and size > limit:
            raise ValueError(
                f"--{kind} holds up to {limit} columns, and this model would use {size:,}. Use "
                "--model signature with fewer --n-features, or --exclude clinical columns."
            )


def _write_formula(table: Any, X: Any, files: dict[str, Path], note: str) -> None:
    from sksurvomics.core.output import write_table
    from sksurvomics.plotting import PAGE, mpl, plot_nomogram

    for kind, path in files.items():
        if kind == "formula":
            write_table(table, path)
        elif kind == "nomogram":
            plot_nomogram(table, X, ax=mpl("figure").Figure((PAGE, PAGE))).save(path)
        else:
            sk.report.write_calculator(table, path, notes=[note])
        say(f"Wrote the {kind} to {path}.")


def _end(last: float, unit: str | None) -> str:
    if unit is None:
        return f"{last:.5g}, in the outcome table's unit. To use --times 5y, give its --time-unit."
    if unit in DAYS and unit != "years":
        return f"{last:.5g} {unit} ({last * DAYS[unit] / DAYS['years']:.1f} years)."
    return f"{last:.5g} {unit}."
