"""How a comparison was made, as a paper would describe it."""

from collections.abc import Container, Sequence

import pandas as pd

from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import (
    AVAILABILITY,
    BEYOND_CLINICAL,
    BY_COHORT,
    SCORE,
    SINGLE_SPLIT,
    Comparison,
)
from sksurvomics.inspection import Attributions
from sksurvomics.model_selection import ALPHA, RepeatedSurvivalKFold
from sksurvomics.plotting import level_text
from sksurvomics.report._gene_sets import GENE_SET_METHOD
from sksurvomics.report._models import models_text
from sksurvomics.report._patients import ADJUSTMENT_METHOD, DECISION_METHOD, FOLLOW_UP_METHOD
from sksurvomics.report._wording import cause_text, joined, sentences, software_text

_BASELINES = {
    CLINICAL: "a model of the clinical variables",
    AVAILABILITY: "a model of which assays were run, with any clinical variables",
}
_ATTRIBUTIONS = {
    "exact": "computed exactly",
    "integrated_gradients": "computed by integrated gradients (Sundararajan et al., 2017)",
    "shap": "sampled SHAP values (Lundberg and Lee, 2017)",
}


def methods(result: Comparison, further: Sequence[str] = ()) -> str:
    """Describe the design and the statistics, then any ``further`` sentences and the software."""
    names = [name for name in result.models if name not in result.baselines]
    names += result.design["own_baselines"]
    design = sentences(
        _design(result), models_text({f"'{n}'": result.models[n] for n in names}), _outcome(result)
    )
    statistics = sentences(
        _scores(result), _tests(result), len(result.gene_sets) and GENE_SET_METHOD
    )
    software = software_text(result.design["random_state"], result.versions)
    return "\n\n".join(filter(None, [design, statistics, sentences(*further), software]))


def methods_of_page(
    result: Comparison,
    figures: Container[str],
    attributions: Attributions | None,
    importance: pd.DataFrame | None,
) -> str:
    """Extend the comparison's methods with what the page adds."""
    further = [FOLLOW_UP_METHOD]
    if "risk_groups" in figures:
        further.append(
            "Risk groups are thirds of the held-out risk, ranked within each fold"
            + " and stratum" * bool(result.cohort["n_strata"])
            + " and averaged over repeats" * (result.design["n_repeats"] > 1)
            + ", and were compared by the log-rank test"
            + (" of the cause-specific hazard." if result.cause else ".")
        )
    if "calibration" in figures:
        further.append(
            "Calibration compares held-out probabilities, in fifths, with "
            f"{'Aalen–Johansen' if result.cause else 'Kaplan–Meier'} estimates."
        )
    if "decision_curves" in figures:
        further.append(
            "The calibration slope (van Houwelingen, 2000) is that of a complementary log-log "
            f"regression at one horizon, with censoring weights. {DECISION_METHOD}"
        )
    if len(result.hazard_ratios.drop(SCORE, level=0, errors="ignore")):
        further.append(ADJUSTMENT_METHOD)
    if (SCORE, BEYOND_CLINICAL) in (terms := result.hazard_ratios.index.tolist()):
        further.append(
            "The risk score was each patient's held-out risk (Tibshirani and Efron, 2002), less "
            "what the clinical variables explained of it in each fold. It was also adjusted for "
            "any curved effects of the clinical baseline."
        )
    if any(name == SCORE for name, _ in terms) and result.design["kind"] != SINGLE_SPLIT:
        further.append(
            "As the folds share training patients, the variance of the score's ratios was doubled."
        )
    if attributions is not None:
        how = _ATTRIBUTIONS[attributions.method]
        further.append(f"Attributions for {len(attributions.values):,} patients were {how}.")
    if importance is not None and "method" in importance.attrs:
        text = importance.attrs["method"]
        further.append(f"The importance of views is the {text[0].lower()}{text[1:]}")
    return methods(result, further)


def _design(result: Comparison) -> str:
    cohort, design = result.cohort, result.design
    return sentences(
        f"We compared {len(result.summary)} models of the endpoint '{result.endpoint}' in "
        f"{cohort['n_patients']:,} patients ({cohort['n_events']:,} events), using "
        f"{_splits(result)}.",
        _splitter(result),
        cohort["n_rows"] > cohort["n_patients"] and "A patient's rows were kept on one side.",
        design["n_groups"] and f"Each of {design['n_groups']:,} groups was kept on one side.",
        design["n_skipped_folds"]
        and f"{design['n_skipped_folds']} more fold(s) had no comparable pair and were left out.",
        "All steps of a model, tuning included, were fitted on training patients only.",
    )


def _splits(result: Comparison) -> str:
    design = result.design
    if design["kind"] == SINGLE_SPLIT:
        sizes = result.scores[["n_train", "n_test"]].max()
        return f"one split into {sizes.n_train:,.0f} to train and {sizes.n_test:,.0f} to test"
    n_folds, n_repeats = design["n_folds"] + design["n_skipped_folds"], design["n_repeats"]
    if design["kind"] == BY_COHORT:
        return f"internal–external cross-validation over {n_folds} cohorts (Royston et al., 2004)"
    if n_folds == n_repeats or n_folds % n_repeats:
        return f"{n_folds} splits into training and test patients"
    repeats = f"{n_repeats} repeats of " if n_repeats > 1 else ""
    return f"{repeats}{n_folds // n_repeats}-fold cross-validation"


def _splitter(result: Comparison) -> str:
    """Put the splitter's stored repr into words."""
    if result.design["kind"] == BY_COHORT:
        return (
            "Each cohort in turn was predicted by models trained on the others, with a baseline "
            "hazard for each training cohort. Omics values were scaled within each cohort, "
            "without its outcomes. Held-out survival used the baseline hazard of all training "
            "patients."
        )
    name, is_call, arguments = result.design["splitter"].partition("(")
    how = f"made by {name}" if is_call else "given in advance"
    if name == RepeatedSurvivalKFold.__name__:
        how = "drawn at random and balanced on events" + " of each cause" * bool(result.cause)
        how += " and strata" * bool(result.cohort["n_strata"])
    splits = "split, which was" if result.design["kind"] == SINGLE_SPLIT else "folds, which were"
    complete = " Only patients with every view were held out." * ("complete_only=True" in arguments)
    return f"All models shared the same {splits} {how}.{complete}"


def _outcome(result: Comparison) -> str:
    return sentences(
        result.cause
        and f"The event of interest was {cause_text(result.cause, result.design['cause_name'])}. "
        "A hazard was modelled for each competing cause, and together they gave its cumulative "
        "incidence. In the scores, a patient who had another cause is known not to have had this "
        "one (Wolbers et al., 2014).",
        "entry" in result.predictions and "Patients were at risk only after their entry times.",
        "weight" in result.predictions and "Fits, scores and tests used the patients' weights.",
    )


def _scores(result: Comparison) -> str:
    n_strata, unit = result.cohort["n_strata"], result.time_unit
    horizons = joined(describe_time(time, unit) for time in result.horizons.values())
    return sentences(
        "The primary measure was Harrell's C (Harrell et al., 1996)"
        f"{f', within {n_strata} strata' * bool(n_strata)}. Uno's C (Uno et al., 2011) and the "
        "integrated Brier score (Graf et al., 1999) run to "
        f"{describe_time(result.design['tau'], unit)}, with censoring weights from the held-out "
        "patients.",
        result.horizon_scores.auc.notna().any()
        and f"The AUC (Uno et al., 2007) and the Brier score at {horizons} come from the predicted "
        "curves.",
    )


def _tests(result: Comparison) -> str:
    design, tested = result.design, len(result.added_value) > 0
    references = " and ".join(_BASELINES[name] for name in result.baselines)
    flexible = design["flexible_baselines"] and not design["own_baselines"]
    against_baselines = sentences(
        f"Each model was tested against {references}.",
        flexible
        and "A baseline was a ridge Cox model with curved effects, interactions and changes "
        "over time where the data supported them.",
        result.n_tried > 1
        and f"These tests were Holm-adjusted for the {result.n_tried} models tried.",
        tested
        and f"A gain counts as established if p < {ALPHA} in the test of all omics and against "
        "every baseline, and shuffling the omics among held-out patients lowers the model's C.",
    )
    return sentences(
        _intervals(result),
        tested
        and "Whether each omics view holds information beyond the clinical variables and which "
        "assays were run was tested on all patients, by a variance-component score test (Goeman "
        "et al., 2005). The views were combined by Simes' rule.",
        references and against_baselines,
        "Pairwise tests were adjusted by the method of Benjamini and Hochberg (1995).",
    )


def _intervals(result: Comparison) -> str:
    design, intervals = result.design, f"Intervals ({level_text(result)})"
    if design["kind"] == SINGLE_SPLIT:
        return (
            f"{intervals} are percentiles of {design['n_resamples']:,} bootstrap resamples "
            f"of the test {design['resampled']}, shared by all models. Models were compared by "
            f"two-sided paired permutation tests on ranks ({design['n_resamples']:,} draws)."
        )
    if design["kind"] == BY_COHORT:
        return (
            "The cohorts' C, on the logit scale, and paired differences in C were pooled by random "
            f"effects. {intervals} and two-sided tests follow Knapp and Hartung (2003), and "
            "prediction intervals Higgins et al. (2009)."
        )
    variance = "use the variance correction of Nadeau and Bengio (2003)."
    if design["patient_variance"]:
        variance = (
            f"add the jackknife variance over held-out {design['resampled']} to the variance from "
            "training, estimated from how far the folds' fits disagree."
        )
        if design["n_groups"] and design["resampled"] == "patients":
            variance += " Nadeau and Bengio's (2003) interval was used where it was wider."
    return (
        f"Scores were computed in each fold and averaged. {intervals} and two-sided paired t-tests "
        f"{variance}"
    )
