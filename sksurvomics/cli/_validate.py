"""``sksurvomics validate``."""

import warnings
from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator

import sksurvomics as sk
from sksurvomics.cli._checks import Mistake
from sksurvomics.cli._console import say, tell, with_options, working
from sksurvomics.cli._predict import load_survival_model
from sksurvomics.cli._prior import say_trust
from sksurvomics.cli._source import Source, excluding, reading_notes
from sksurvomics.cli._validation_plan import PAGE, ValidationPlan
from sksurvomics.core.cohort import Cohort, ReadWarning
from sksurvomics.core.gene_sets import read_gene_sets
from sksurvomics.core.matching import fitted_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, SEPARATOR
from sksurvomics.metrics import model_cause
from sksurvomics.transfer import named_times


def validate_sources(sources: dict[str, Source], plan: ValidationPlan) -> None:
    """Validate a saved model, or one fitted on a training cohort, and write the page."""
    options: dict[str, Any] = {"gene_sets": plan.gene_sets and read_gene_sets(plan.gene_sets)}
    endpoint = "_or_".join(plan.joined_endpoints) or plan.endpoint
    if plan.training is None:
        model = load_survival_model(plan.model_file)
        features = list(fitted_columns(model))  # type: ignore[arg-type]
        causes = plan.cause is not None or model_cause(model) is not None
    else:
        model, causes = _preset(plan), plan.cause is not None
        unit = {"time_unit": plan.model_time_unit} if plan.model_time_unit else {}
        source = replace(plan.training, options=plan.training.options | unit)
        training = source.open(causes=causes)
        features = [
            f"{v}{SEPARATOR}{name}" for v, table in training.views.items() for name in table
        ]
    if plan.clinical is not None:
        options["clinical"] = load_survival_model(plan.clinical)
        features += list(fitted_columns(options["clinical"]))  # type: ignore[arg-type]
    # The new cohort's own clinical columns are read too, to adjust for.
    features += [f"{CLINICAL}{SEPARATOR}{name}" for name in ("age", *plan.subgroups)]
    cohorts = {name: _read(source, features, causes) for name, source in sources.items()}
    read = excluding(plan.exclude, *cohorts.values(), *([training] if plan.training else []))
    cohorts = dict(zip(cohorts, read, strict=False))
    if plan.training is not None:
        options["training"] = read[-1]
        tell(f"Fitting {plan.preset} on {plan.training.title}, with the features in common.")
    for cohort in cohorts.values():
        _check_choices(cohort, plan, causes)
    with working("Validating"):
        result = sk.validate(
            model,
            cohorts,
            times=plan.times or None,
            endpoint=endpoint,
            cause=plan.cause,
            strata=plan.strata,
            subgroups=plan.subgroups or None,
            adapt=plan.adapt,
            drop_shared=plan.drop_shared,
            model_time_unit=None if plan.training else plan.model_time_unit,
            random_state=plan.seed,
            **options,
        )
    text = "\n\n".join(map(with_options, str(result).split("\n\n")))
    for line in ["", *text.splitlines(), ""]:
        say(line)
    if plan.prior is not None:
        say_trust(result.model)
    name = f"{plan.preset} of {plan.training.title}" if plan.training else plan.model_file.name
    with working("Drawing the report"):
        page = result.to_html(
            plan.output / PAGE,
            title=f"{name} in {', '.join(sources)}",
            notes=reading_notes(*cohorts.values()),
            export=plan.output,
        )
    say(f"Tables and figures: {plan.output}")
    say(f"Report:             {page}")


def _preset(plan: ValidationPlan) -> BaseEstimator:
    prior = plan.prior.load() if plan.prior else None
    model = sk.make_model(plan.preset, random_state=plan.seed, prior=prior)
    return model if plan.n_features is None else model.set_params(cox__n_features=plan.n_features)


def _read(source: Source, features: list[str], causes: bool) -> Cohort:
    """Read only the views that the model has, and name the cohort in each warning."""
    with warnings.catch_warnings(action="ignore", category=ReadWarning):
        cohort = source.open(features=list(dict.fromkeys(features)), causes=causes)
    for note in cohort.notes:
        if note.kind == "dropped":
            warnings.warn(f"{source.title}: {note}", ReadWarning, stacklevel=1)
    return cohort


def _check_choices(cohort: Cohort, plan: ValidationPlan, causes: bool) -> None:
    if cohort.causes and not causes:
        endpoint, labels = next(iter(cohort.causes.items()))
        choices = listing(labels.values(), 20)
        raise Mistake(f"{endpoint} has competing causes. Choose a --cause from {choices}.")
    if cohort.endpoints and cohort.time_unit:
        named_times(
            plan.times, cohort.time_unit, cohort.outcomes.filter(regex="_time$").max(axis=None)
        )
