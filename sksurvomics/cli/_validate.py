"""``sksurvomics validate``."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import sksurvomics as sk
from sksurvomics.cli import _app as shared
from sksurvomics.cli import _checks as check
from sksurvomics.cli._checks import Mistake
from sksurvomics.cli._console import say, say_result, tell, working
from sksurvomics.cli._source import (
    Source,
    all_sources,
    excluding,
    reading_notes,
    reads_cohort,
    warn_of_dropped,
)
from sksurvomics.core.files import EXPORTED
from sksurvomics.core.units import DAYS, unit_name
from sksurvomics.core.walker import walk

_MODEL = Argument(
    metavar="MODEL", help="A .skops file, a cohort to fit one on, or none to judge a --reference."
)
_TRAINED_ON = Option(metavar="COHORT", help="A saved model's own cohorts, or more to fit one on.")
_RECALIBRATE = Option("--recalibrate", help="Also write the model, updated on the new cohort.")
_PRESET = Option("--model", "-m", metavar="NAME", help="The preset for a training cohort; auto.")
_DROP_SHARED = Option("--drop-shared", help="Leave out patients who are in an earlier cohort.")
_UNIT = Option(metavar="UNIT", help="The unit of the training times, if it is not known.")


@shared.app.command()
@reads_cohort
def validate(
    model: Annotated[str, _MODEL],
    source: Source,
    more: shared.MoreCohorts = None,
    *,
    output: shared.Output = Path("validation"),
    endpoint: shared.Endpoint = None,
    join_endpoints: shared.JoinEndpoints = None,
    reference: shared.References = None,
    times: shared.Times = None,
    given: shared.Given = None,
    cause: shared.Cause = None,
    strata: shared.Strata = None,
    weights: shared.Weights = None,
    subgroups: Annotated[list[str] | None, Option(metavar="COLUMN", help="To judge it in.")] = None,
    exclude: shared.Exclude = None,
    gene_sets: shared.GeneSetFile = None,
    clinical: Annotated[
        Path | None, Option(metavar="FILE", help="A model to compare with.")
    ] = None,
    trained_on: Annotated[list[str] | None, _TRAINED_ON] = None,
    adapt: Annotated[bool, Option(help="Carry the model to each cohort's platform.")] = True,
    recalibrate: Annotated[bool, _RECALIBRATE] = False,
    same_case_mix: shared.SameCaseMix = False,
    drop_shared: Annotated[bool, _DROP_SHARED] = False,
    model_time_unit: Annotated[str | None, _UNIT] = None,
    seed: shared.Seed = 0,
    preset: Annotated[str | None, _PRESET] = None,
    n_features: shared.SignatureSize = None,
    prior: shared.PriorName = None,
    prior_exclude: shared.PriorExclude = None,
) -> None:
    """Judge a model on other cohorts, and write a report."""
    is_saved = Path(model).suffix.lower() in (".skops", ".pkl", ".pickle", ".joblib")
    is_fitted_here = not is_saved and model.lower() != "none"
    if not is_fitted_here and (preset or n_features or prior):
        raise Mistake(
            "--model, --n-features and --prior are for a cohort. A saved model is not refitted."
        )
    if not (is_saved or is_fitted_here or reference):
        raise Mistake("With none for a model, name a --reference to judge.")
    if recalibrate and more:
        raise Mistake("--recalibrate updates a model for one cohort. Give that one alone.")
    if endpoint and join_endpoints:
        raise Mistake("--join-endpoints takes the place of --endpoint.")
    if model_time_unit and unit_name(model_time_unit) not in DAYS:
        raise Mistake(f"--model-time-unit takes {', '.join(DAYS)}.")
    file = check.model_file(Path(model)) if is_saved else Path(model).expanduser()
    name, horizons = check.preset(preset or "auto", n_features), check.times(times, given)
    earlier_names = [model] if is_fitted_here else []
    for each in trained_on or ():  # a folder's own name may hold a comma
        earlier_names += [each] if Path(each).exists() else check.items([each])
    sources, earlier = all_sources(source, more, shared=bool(earlier_names)), {}
    if earlier_names:
        in_its_unit = source.options | ({"time_unit": model_time_unit} if model_time_unit else {})
        earlier = all_sources(Source(earlier_names[0], in_its_unit), earlier_names[1:], True)
    inputs = [path for each in (*sources.values(), *earlier.values()) for path in each.inputs]
    inputs += [file, *shared.prior_files(prior, prior_exclude, [name])]
    output = check.run_folder(output, inputs, EXPORTED)
    options: dict[str, Any] = {"gene_sets": check.input_file(gene_sets, "--gene-sets")}
    clinical = clinical and check.model_file(clinical)
    check.need_extras(plot="the report", neural=check.is_neural([name]) and f"the preset {name}")

    has_causes, fitted, columns = bool(cause), None, list[str]()
    if is_saved:
        fitted, columns = shared.load_survival_model(file)
        has_causes |= hasattr(walk(fitted).head, "predict_cumulative_incidence")
        options["model_time_unit"] = model_time_unit
    elif is_fitted_here:
        fitted = shared.make_preset(name, seed, shared.load_prior(prior, prior_exclude), n_features)
        tell(f"Fitting {name} on {', '.join(earlier)}, with the features in common.")
    if clinical is not None:
        options["clinical"], further = shared.load_survival_model(clinical)
        columns += further
    # The new cohort's own clinical columns are read too, to adjust for.
    references, named = check.items(reference), check.items(subgroups)
    for each in "age", *references, *named:
        if Path(each).is_file():
            genes = sk.read_prior(each).features
            columns += [gene if "__" in gene else f"rna__{gene}" for gene in genes]
        else:
            columns.append(each if "__" in each else f"clinical__{each}")
    known = [_read(each, columns if is_saved else [], has_causes) for each in earlier.values()]
    for cohort in known if is_fitted_here else ():
        columns += [f"{view}__{column}" for view, table in cohort.views.items() for column in table]
    read = [_read(each, columns, has_causes) for each in sources.values()]
    read = excluding(check.items(exclude), *read, *known)
    read, known = read[: len(sources)], read[len(sources) :]
    if earlier:
        options["trained_on" if is_saved else "training"] = dict(zip(earlier, known, strict=True))
    with working("Validating"):
        result = sk.validate(
            fitted,
            dict(zip(sources, read, strict=True)),
            times=horizons or None,
            reference=references or None,
            endpoint="_or_".join(check.items(join_endpoints)) or endpoint,
            cause=cause,
            strata=strata,
            sample_weight=weights,
            given=given,
            subgroups=named or None,
            adapt=adapt,
            recalibrate=recalibrate,
            same_case_mix=same_case_mix,
            drop_shared=drop_shared,
            random_state=seed,
            **options,
        )
    say_result(result)
    for written in result.save(output):
        say(f"Wrote {written}.")
    if prior is not None:
        shared.say_trust(result.model)
    what = f"{name} of {', '.join(earlier)}" if is_fitted_here else result.featured
    title = f"{file.name if is_saved else what} in {', '.join(sources)}"
    shared.write_page(result, output, title, reading_notes(*read))


def _read(source: Source, columns: list[str], causes: bool) -> Any:
    """Read only the views that the model has, and name the cohort in each warning."""
    from sksurvomics.core.cohort import ReadWarning

    with warnings.catch_warnings(action="ignore", category=ReadWarning):
        cohort = source.open(features=list(dict.fromkeys(columns)), causes=causes)
    warn_of_dropped(cohort, f"{source.title}: ")
    return cohort
