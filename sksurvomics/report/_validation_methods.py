"""How a validation was made, as a paper would describe it."""

from sksurvomics.core.units import describe_time
from sksurvomics.core.views import split_name
from sksurvomics.core.walker import walk
from sksurvomics.evaluation import N_RESAMPLES, Validation
from sksurvomics.report._gene_sets import GENE_SET_METHOD
from sksurvomics.report._models import models_text
from sksurvomics.report._patients import ADJUSTMENT_METHOD, DECISION_METHOD, FOLLOW_UP_METHOD
from sksurvomics.report._validation_verdict import level_text
from sksurvomics.report._wording import cause_text, count_text, joined, sentences, software_text


def validation_methods(result: Validation) -> str:
    """Describe the model, its adaptation and the statistics, then the software."""
    parts = list(result.parts.values())
    design = sentences(_model(result), _adaptation(result))
    statistics = sentences(
        result.cause
        and f"The event of interest was {cause_text(result.cause, parts[0].cohort.cause_name)}. A "
        "patient who had another cause is known not to have had this one (Wolbers et al., 2014), "
        "observed incidences follow Aalen and Johansen (1978), and hazard ratios are "
        "cause-specific.",
        any(p.outcome.entry is not None for p in parts)
        and "Patients were at risk only after their entry times.",
        _scores(result),
        any(part.covariates.used for part in parts) and ADJUSTMENT_METHOD,
        len(result.decision_curves) and DECISION_METHOD,
        len(result.gene_sets) and GENE_SET_METHOD,
        FOLLOW_UP_METHOD,
        len(parts) > 1
        and "Cohorts were pooled by random effects, with C, the AUC and the Brier score on the "
        "logit scale and ratios on the log scale. The intervals follow Knapp and Hartung (2003), "
        "and the prediction interval Higgins et al. (2009).",
    )
    return "\n\n".join([design, statistics, software_text(result.settings.seed, result.versions)])


def _model(result: Validation) -> str:
    training, summary = result.training, result.summary
    models = {"The model": result.description}
    if result.clinical_description is not None:
        models["The clinical model"] = result.clinical_description
    return sentences(
        models_text(models),
        *_signatures(result),
        training
        and f"Fitting used {training.n_patients:,} patients ({training.n_events:,} events), "
        "with the features that were also measured in the validation patients. The cohorts were "
        "searched for shared patients, by ID and by omics profile.",
        f"We validated the model (Royston and Altman, 2013) in {summary.n_patients:,.0f} patients "
        f"({summary.n_events:,.0f} events) from {count_text(len(result.parts), 'cohort')}. Their "
        "outcomes were used for scoring alone.",
    )


def _signatures(result: Validation) -> list[str]:
    """Name the features of a signature, which a reader needs in order to use it."""
    parts = walk(result.model)
    parts = parts.members.get(f"cause {result.cause or 1}", parts)
    by_view: dict[str, list[str]] = {}
    for step in parts.wrappers:
        for view, feature in map(split_name, getattr(step, "features_", ())):
            by_view.setdefault(view, []).append(feature)
    return [f"The signature's {view} features were {joined(f)}." for view, f in by_view.items()]


def _adaptation(result: Validation) -> str:
    done = [a.views for part in result.parts.values() if (a := part.carried.adaptation) is not None]
    rescaled = dict.fromkeys(
        v for views in done for v in views.index[views.treatment == "rescaled"]
    )
    lacking = [row for views in done for row in views.itertuples() if row.n_found < row.n_features]
    stretched = dict.fromkeys(row.Index for row in lacking if row.stretch > 1)
    filled = dict.fromkeys(r.Index for r in lacking if r.stretch == 1 and r.treatment != "missing")
    return sentences(
        rescaled
        and f"The {joined(rescaled)} data were brought to the training scale without any "
        "outcome, as the notes on adaptation detail.",
        any(row.treatment == "missing" for row in lacking)
        and "A view that a cohort lacked was left out.",
        stretched
        and f"Where {joined(stretched)} features were absent, the others were scaled up by as much "
        "as their correlation lets them stand in.",
        filled and f"Absent {joined(filled)} features were given their training means.",
    )


def _scores(result: Validation) -> str:
    parts, unit = list(result.parts.values()), result.time_unit
    ends = {describe_time(part.tau, unit) for part in parts}
    until = ends.pop() if len(ends) == 1 else "each cohort's last horizon"
    within = ", within strata" * any(part.outcome.strata.any() for part in parts)
    horizons = joined(describe_time(time, unit) for time in result.times)
    curves = any(part.curves is not None for part in parts)
    whose = "training" if parts[0].training_cutoffs else "validation"
    return sentences(
        f"Discrimination was measured{within + ',' * bool(within)} by Harrell's C (Harrell et al., "
        f"1996), by Uno's C up to {until} (Uno et al., 2011)"
        + f", and by the AUC (Uno et al., 2007) at {horizons}" * bool(horizons)
        + ".",
        curves
        and "The predicted probabilities were judged by the Brier score (Graf et al., 1999), by "
        "observed over expected events, and by calibration plots in fifths.",
        "The calibration slope follows van Houwelingen (2000).",
        f"Intervals ({level_text(result)}) for Harrell's C and its differences come from the "
        "infinitesimal jackknife, and those for the other measures of discrimination and the Brier "
        f"score from the standard error of {N_RESAMPLES} bootstrap resamples.",
        f"Risk groups were cut at the tertiles of the {whose} patients' risks.",
    )
