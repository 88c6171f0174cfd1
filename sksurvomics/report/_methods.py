"""The design, the models and the statistics, as a paper would describe them, and what it cites."""

import re
from collections.abc import Callable
from typing import Any

from sksurvomics.core.messages import ENDPOINT_NAMES
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL, split_name
from sksurvomics.evaluation import (
    AVAILABILITY,
    BY_COHORT,
    MODEL,
    N_RESAMPLES,
    SINGLE_SPLIT,
    Comparison,
    Result,
    Validation,
)
from sksurvomics.model_selection import ALPHA, RepeatedSurvivalKFold
from sksurvomics.report._wording import (
    about_outcome,
    cause_text,
    count_text,
    given_text,
    joined,
    level_text,
    sentences,
)

_BASELINES = {
    CLINICAL: "a model of the clinical variables",
    AVAILABILITY: "a model of which assays were run, with any clinical variables",
}
_WORKS = {
    "Aalen and Johansen (1978)": "Scandinavian Journal of Statistics 5:141",
    "Balestriero and LeCun (2025)": "LeJEPA. arXiv preprint",
    "Bardes et al. (2022)": "VICReg. International Conference on Learning Representations",
    "Benjamini and Hochberg (1995)": "Journal of the Royal Statistical Society B 57:289",
    "Benton et al. (2019)": "4th Workshop on Representation Learning for NLP",
    "Breiman (1996)": "Machine Learning 24:49",
    "Carroll (1968)": "Proceedings of the American Psychological Association 3:227",
    "Collins et al. (2016)": "Statistics in Medicine 35:214",
    "Cox (1972)": "Journal of the Royal Statistical Society B 34:187",
    "Fan et al. (2010)": "IMS Collections 6:70",
    "Fine and Gray (1999)": "Journal of the American Statistical Association 94:496",
    "Goeman et al. (2005)": "Bioinformatics 21:1950",
    "Graf et al. (1999)": "Statistics in Medicine 18:2529",
    "Gray (1988)": "Annals of Statistics 16:1141",
    "Harrell et al. (1996)": "Statistics in Medicine 15:361",
    "Higgins et al. (2009)": "Journal of the Royal Statistical Society A 172:137",
    "Ing et al. (2025)": "Nature Machine Intelligence, doi:10.1038/s42256-025-01052-4",
    "Ishwaran et al. (2008)": "Annals of Applied Statistics 2:841",
    "Katzman et al. (2018)": "BMC Medical Research Methodology 18:24",
    "Kingma and Welling (2014)": "International Conference on Learning Representations",
    "Knapp and Hartung (2003)": "Statistics in Medicine 22:2693",
    "Lundberg and Lee (2017)": "Advances in Neural Information Processing Systems 30",
    "Nadeau and Bengio (2003)": "Machine Learning 52:239",
    "Piironen et al. (2020)": "Electronic Journal of Statistics 14:2155",
    "Putter et al. (2007)": "Statistics in Medicine 26:2389",
    "Radford et al. (2021)": "International Conference on Machine Learning",
    "Royston and Altman (2013)": "BMC Medical Research Methodology 13:33",
    "Royston and Parmar (2013)": "BMC Medical Research Methodology 13:152",
    "Royston et al. (2004)": "Statistics in Medicine 23:907",
    "Schemper and Smith (1996)": "Controlled Clinical Trials 17:343",
    "Simon et al. (2011)": "Journal of Statistical Software 39(5)",
    "Sundararajan et al. (2017)": "International Conference on Machine Learning",
    "Tian et al. (2014)": "Journal of the American Statistical Association 109:1517",
    "Tibshirani and Efron (2002)": "Statistical Applications in Genetics and Molecular Biology 1:1",
    "Uno et al. (2007)": "Journal of the American Statistical Association 102:527",
    "Uno et al. (2011)": "Statistics in Medicine 30:1105",
    "van de Wiel et al. (2021)": "Journal of Computational and Graphical Statistics 30:835",
    "van Houwelingen (2000)": "Statistics in Medicine 19:3401",
    "Verweij and van Houwelingen (1993)": "Statistics in Medicine 12:2305",
    "Vickers et al. (2008)": "BMC Medical Informatics and Decision Making 8:53",
    "Vittinghoff and McCulloch (2007)": "American Journal of Epidemiology 165:710",
    "Wang et al. (2020)": "Journal of the Royal Statistical Society B 82:1273",
    "Wolbers et al. (2014)": "Biostatistics 15:526",
}
Json = dict[str, Any]

_MULTIVIEW = (
    "a Cox model with a ridge penalty for each view, chosen by marginal likelihood (van de Wiel "
    "et al., 2021)"
)
_SCALINGS = {
    "auto": "standardised (counts and other abundances on a log scale)",
    "standard": "standardised",
    "rank": "ranked",
    "minmax": "scaled to their range",
}


def comparison_methods(result: Comparison, further: str = "") -> str:
    """Describe the design and the statistics, then any ``further`` sentences and the software."""
    cohort, design = result.cohort, result.design
    names = [name for name in result.models if name not in result.baselines + result.references]
    setting = sentences(
        f"We compared {len(result.summary) - len(result.references)} models of the endpoint "
        f"'{result.endpoint}' in {cohort['n_patients']:,} patients "
        f"({cohort['n_events']:,} events), using {_splits(result)}.",
        _splitter(result),
        cohort["n_rows"] > cohort["n_patients"] and "A patient's rows were kept on one side.",
        design["n_groups"] and f"Each of {design['n_groups']:,} groups was kept on one side.",
        design["n_skipped_folds"]
        and f"{design['n_skipped_folds']} more fold(s) had no comparable pair and were left out.",
        "All steps of a model, tuning included, were fitted on training patients only.",
        _models_text(
            {f"'{name}'": result.models[name] for name in names + design["own_baselines"]}
        ),
    )
    intervals = _across_folds(result) if result.record.is_cross_validation else _intervals(result)
    intervals = design["methods"].get("intervals", intervals)
    groups = "Risk groups are thirds of the held-out risk, ranked within each fold and any stratum."
    tests = sentences(intervals, _tests(result), groups, _group_tests(result), further)
    return _paragraphs(result, setting, tests)


def validation_methods(result: Validation) -> str:
    """Describe the model, its adaptation and the statistics, then the software."""
    study, summary = result.study, result.summary
    names = {MODEL: "The model", CLINICAL: "The clinical model"}
    by_view: dict[str, list[str]] = {}
    for view, feature in map(split_name, study.signature):
        by_view.setdefault(view, []).append(feature)
    known = dict.fromkeys(filter(None, (part.facts.endpoint for part in result.parts.values())))
    endpoints = joined(ENDPOINT_NAMES.get(name, repr(name)) for name in known)
    setting = sentences(
        _models_text({names[name]: described for name, described in study.models.items()}),
        *(f"The signature's {view} features were {joined(own)}." for view, own in by_view.items()),
        training_text(result),
        len(study.cohorts) > 1 and "Each of these cohorts had its own baseline hazard.",
        study.views and "It was given the features that some validation cohort had measured too.",
        f"We validated {'the model' if result.featured == MODEL else repr(result.featured)} "
        f"(Royston and Altman, 2013) in {summary.n_patients:,.0f} patients "
        f"({summary.n_events:,.0f} events) from {count_text(len(result.parts), 'cohort')}"
        f"{endpoints and f', for {endpoints}'}. It was scored without being refitted to them.",
        "They were searched for training patients, by ID and by omics profile."
        if study.is_checked
        else "It was not checked whether any of them were among the training patients.",
        _adaptation(result),
    )
    whose = "training" if all(p.facts.cutoffs for p in result.parts.values()) else "validation"
    groups = f"Risk groups were cut at the tertiles of the {whose} patients' risks."
    if result.featured != MODEL:
        groups = "Risk groups were the score's own, or its thirds if it had many values."
    subgroups = len(result.subgroups) and sentences(
        "Subgroups were compared by Cochran's Q.",
        result.subgroups.p_calibration.count()
        and "Their calibration was tested with Bonferroni's adjustment.",
    )
    tests = sentences(_intervals(result), groups, _group_tests(result), subgroups)
    return _paragraphs(result, setting, tests)


def training_text(result: Validation) -> str:
    """Say whom a model was trained and recalibrated on, if it holds that."""

    def described(cohorts: dict[str, list[int]]) -> str:
        return joined(
            f"{n_patients:,} patients{name and f' of {name}'} ({count_text(n_events, 'event')})"
            for name, (n_patients, n_events) in cohorts.items()
        )

    study = result.study
    return sentences(
        study.cohorts
        and f"The model, {result.model_id}, was trained on {described(study.cohorts)}.",
        study.recalibrated_on and f"It was recalibrated on {described(study.recalibrated_on)}.",
    )


def citations(text: str) -> list[str]:
    """Return the works that a text cites, as ``(Cox, 1972)`` or as ``Cox (1972)``."""
    alike = re.sub(r"(?:, |(?:'s)? \()(\d{4})", r" (\1)", text)
    return [f"{work}. {place}." for work, place in _WORKS.items() if work in alike]


def _group_tests(result: Result) -> str:
    if result.cause:
        return "Their incidences were compared by Gray's (1988) test, and Fine and Gray's ratios."
    return "They were compared by the log-rank test, and Cox's hazard ratios."


def _paragraphs(result: Comparison | Validation, setting: str, tests: str) -> str:
    software = ", ".join(f"{package} {version}" for package, version in result.versions.items())
    closing = f"The seed was {result.record.sets[0].settings.seed}. Software: {software}."
    measures = sentences(_outcome(result), _measures(result))
    return "\n\n".join([setting, measures, sentences(tests, _references(result)), closing])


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
            "hazard for each training cohort. They were adapted to it without its outcomes, which "
            "assumes a like case mix. Held-out survival used the baseline hazard of all training "
            "patients."
        )
    name, is_call, arguments = result.design["splitter"].partition("(")
    how = f"made by {name}" if is_call else "given in advance"
    if name == RepeatedSurvivalKFold.__name__:
        how = f"drawn at random and balanced on {'causes' if result.cause else 'events'}"
        how += " and strata" if result.cohort["n_strata"] else ""
    splits = "split, which was" if result.design["kind"] == SINGLE_SPLIT else "folds, which were"
    complete = "complete_only=True" in arguments and "Only patients with every view were held out."
    return sentences(f"All models shared the same {splits} {how}.", complete)


def _adaptation(result: Validation) -> str:
    """Say what ``adapt`` did to the views, in any cohort."""
    done = [row for part in result.parts.values() for row in part.tables["adaptation"].itertuples()]
    rescaled = dict.fromkeys(row.Index for row in done if row.treatment == "rescaled")
    lacking = [row for row in done if row.n_found < row.n_features]
    stretched = dict.fromkeys(row.Index for row in lacking if row.stretch > 1)
    filled = dict.fromkeys(r.Index for r in lacking if r.stretch == 1 and r.treatment != "missing")
    how = "as the investigators stated" if result.study.same_case_mix else "and was not checked"
    return sentences(
        rescaled
        and f"The {joined(rescaled)} data were brought to the training scale without any outcome.",
        any(part.facts.recentred for part in result.parts.values())
        and "That centred omics values within the cohort, which assumes the case mix of the "
        f"training patients, {how}.",
        any(row.treatment == "missing" for row in lacking)
        and "A view that a cohort lacked was left out.",
        stretched
        and f"Where {joined(stretched)} features were absent, the others were scaled up by as much "
        "as their correlation lets them stand in.",
        filled and f"Absent {joined(filled)} features were given their training means.",
    )


def _outcome(result: Result) -> str:
    special = about_outcome(result)
    return sentences(
        result.cause
        and f"The event of interest was {cause_text(result)}. A patient who had another cause is "
        "known not to have had this one (Wolbers et al., 2014), and observed incidences follow "
        "Aalen and Johansen (1978). A model of competing causes ranked patients by their "
        "incidence. Hazard ratios and Cox's slope are of the cause's hazard, unless they are "
        "marked as those of Fine and Gray (1999).",
        "delayed entry" in special and "Patients were at risk only after their entry times.",
        "weighted" in special and "Scores and tests used the patients' sampling weights.",
        result.given is not None
        and f"Patients were scored if event-free at {given_text(result)}, and from then on.",
        result.record.sets[0].has_own_starts
        and "At a horizon, those whose status was known were weighted by the inverse of the chance "
        "of staying uncensored from that time, among patients with a like start.",
    )


def _measures(result: Comparison | Validation) -> str:
    """Name the measures that could be had."""
    had, unit = set(result.estimates.dropna(subset="estimate").measure), result.time_unit
    settings = result.record.sets[0].settings
    within = ", within strata" if any(s.outcome.strata.any() for s in result.record.parts) else ""
    horizons = joined(describe_time(time, unit) for time in settings.horizons)
    return sentences(
        f"The primary measure was Harrell's C (Harrell et al., 1996){within}.",
        "uno_c_index" in had
        and "Uno's C (Uno et al., 2011) and any integrated Brier score run to "
        f"{describe_time(settings.grid[-1], unit)}, weighted for censoring.",
        "auc" in had and f"The AUC (Uno et al., 2007) was found at {horizons}.",
        "brier" in had
        and "Probabilities were judged there by the Brier score (Graf et al., 1999), by observed "
        "over expected events, by the slope of a complementary log-log regression, and by "
        "calibration plots in fifths. Decision curves follow Vickers et al. (2008).",
        "calibration_slope" in had
        and "The calibration slope is the coefficient of the predicted log hazard in a Cox model "
        "(van Houwelingen, 2000).",
        had & {"adjusted_hazard_ratio", "residual_hazard_ratio"}
        and "Adjusted hazard ratios come from one Cox model (Cox, 1972) of the risk score and the "
        "clinical variables, with at least five events for each term (Vittinghoff and McCulloch, "
        "2007). A missing value was given a term of its own.",
        len(result.gene_sets)
        and "Each gene set was tested for information beyond the clinical variables by a "
        "variance-component score test (Goeman et al., 2005), with the false discovery rate of "
        "Benjamini and Hochberg (1995).",
        "Median follow-up is by reverse Kaplan–Meier (Schemper and Smith, 1996).",
    )


def _references(result: Result) -> str:
    """Say how the established scores were treated."""
    known = [own for held in result.record.sets for own in held.references.values()]
    whom = "the scored" if any(own.is_fitted_here for own in known) else "training"
    found = result.estimates.dropna(subset="estimate")
    return sentences(
        known
        and f"No model that was fitted here saw {joined(map(repr, result.references), 'or')}. In a "
        "cohort with such a reference, only the patients who had it were scored.",
        found.model[found.measure == "brier"].isin(result.references).any()
        and "A reference's probabilities, and any undeclared order of its labels, came from a Cox "
        f"model of it alone in {whom} patients, with a curved effect where the data supported one.",
        found.measure.str.startswith("delta_auc_vs_").any()
        and "Differences in the AUC and the Brier score used shared bootstrap resamples"
        f"{', with twice their variance' if result.record.is_cross_validation else ''}. A model "
        "adds to a reference if its risk has an effect in a Cox model of both.",
        any(own.genes for own in known)
        and "Gene weights were applied to values that were standardised within each cohort.",
    )


def _intervals(result: Result) -> str:
    return sentences(
        f"Intervals ({level_text(result)}) and two-sided tests for Harrell's C and its differences "
        "come from the infinitesimal jackknife, and intervals for Uno's C, the AUC and any Brier "
        f"scores from the standard error of {N_RESAMPLES} bootstrap resamples.",
        result.record.cohorts
        and "Cohorts were pooled by random effects, with C, the AUC and the Brier score on the "
        "logit scale and ratios on the log scale. Pooled intervals and tests follow Knapp and "
        "Hartung (2003), and prediction intervals Higgins et al. (2009).",
    )


def _across_folds(result: Comparison) -> str:
    return sentences(
        "C, the AUC and the Brier scores were computed in each fold and averaged. Intervals "
        f"({level_text(result)}) and two-sided paired t-tests of C add the jackknife variance over "
        f"held-out {result.design['resampled']} to the variance from training, estimated from how "
        "far the folds' fits disagree.",
        result.record.few_groups
        and "Nadeau and Bengio's (2003) interval was used where it was wider.",
        "The other measures used each patient's mean held-out prediction (Tibshirani and Efron, "
        "2002). As the folds share training patients, the variances of the score's hazard ratios "
        "and of Cox's slope were doubled.",
    )


def _tests(result: Comparison) -> str:
    design, tested = result.design, len(result.added_value) > 0
    references = " and ".join(_BASELINES[name] for name in result.baselines)
    baselines = (
        "A baseline was a ridge Cox model with curved effects, interactions and changes over time "
        "where the data supported them."
    )
    against_baselines = sentences(
        f"Each model was tested against {references}.",
        not design["own_baselines"] and design["methods"].get("baselines", baselines),
        result.n_tried > 1
        and f"These tests were Holm-adjusted for the {result.n_tried} models tried.",
        tested
        and f"A gain counts as established if p < {ALPHA} in the test of all omics and against "
        "every baseline, and shuffling the omics among held-out patients lowers the model's C.",
    )
    return sentences(
        tested
        and "Whether each omics view holds information beyond the clinical variables and which "
        "assays were run was tested on all patients, by a variance-component score test (Goeman "
        "et al., 2005). The views were combined by Simes' rule.",
        references and against_baselines,
        "Pairwise tests were adjusted by the method of Benjamini and Hochberg (1995).",
    )


def _models_text(models: dict[str, Any]) -> str:
    """Say what each model is, under the name given, and how its features are prepared."""
    preparations: dict[str, list[str]] = {}
    found, first = [], dict[str, str]()
    for name, described in models.items():
        steps = filter(None, map(_step_text, _steps(described)[:-1]))
        preparations.setdefault(", then ".join(steps), []).append(name)
        text = _head_text(described)
        alike = first.setdefault(text, name)
        found.append(f"{name} was {text if alike == name else f'built like {_within(alike)}'}.")
    for text, names in preparations.items():
        if text and len(preparations) == 1:
            found.append(f"Features were {text}.")
        elif text:
            found.append(f"For {joined(map(_within, names))}, features were {text}.")
    return sentences(*found)


def _within(name: str) -> str:
    """Return a name that starts a sentence as it is written within one."""
    return name[0].lower() + name[1:]


def _steps(described: Any) -> list[Json]:
    """Return a model's steps in order, through pipelines, searches and competing causes."""
    if not isinstance(described, dict):
        return []
    if "steps" in described:
        return [inner for _, step in described["steps"] for inner in _steps(step)]
    return _steps(described.get("estimator")) or [described]


def _head_text(described: Any) -> str:
    """Say what makes the predictions. An estimator that has no words here goes by its name."""
    if not (steps := _steps(described)):
        return "a model of the user's own"
    name = _class_name(head := steps[-1])
    text = _HEADS[name](head) if name in _HEADS else f"the estimator {name}"
    if _class_name(described) == "CauseSpecific":
        text += ", fitted for each competing cause (Putter et al., 2007)"
        described = described["estimator"]
    if "scoring" in described:
        text += ", tuned by cross-validation among the training patients"
    return text


def _class_name(described: Json) -> str:
    return str(described.get("class", "")).partition(" #")[0].rpartition(".")[2]


def _step_text(step: Json) -> str:
    name = _class_name(step)
    if name in _REPRESENTATIONS:
        return f"reduced to shared factors by {_REPRESENTATIONS[name]}"
    return _STEPS[name](step) if name in _STEPS else f"passed through {name}"


def _penalty(head: Json) -> str:
    return {0: "ridge", 1: "lasso"}.get(head.get("l1_ratio", 0), "elastic-net")


def _penalised(head: Json) -> str:
    if not head.get("alpha"):
        return "a Cox model (Cox, 1972)"
    return f"a Cox model with a fixed {_penalty(head)} penalty (Simon et al., 2011)"


def _prior(head: Json) -> str:
    if not isinstance(prior := head.get("prior"), dict):
        return ""
    credit = f" ({prior['credit']})" if prior.get("credit") else ""
    return f", guided by gene scores from other patients{credit} as far as the data bore them out"


def _adaptive(head: Json) -> str:
    terms = {
        "bends": "curved effects of clinical variables",
        "sparse": "single strong features (Wang et al., 2020)",
        "interactions": "interactions",
        "time_varying": "effects that change over time",
    }
    allowed = joined([text for option, text in terms.items() if head.get(option)])
    further = f", plus {allowed} where the data supported them" if allowed else ""
    return _MULTIVIEW + further + _prior(head)


def _scaling(step: Json) -> str:
    how = _SCALINGS.get(str(step.get("method")), "scaled")
    most = " and limited to the most variable" if step.get("max_features") else ""
    return f"mean-imputed and {how}{most}"


def _selection(step: Json) -> str:
    if not (keep := step.get("keep")):
        return ""
    views = [keep] if isinstance(keep, str) else keep
    return f"limited to the {joined(views)} data"


_HEADS: dict[str, Callable[[Json], str]] = {
    "AdaptiveCox": _adaptive,
    "MultiViewCox": lambda head: _MULTIVIEW + _prior(head),
    "PenalizedCox": _penalised,
    "PenalizedCoxCV": lambda head: (
        f"a Cox model with one {_penalty(head)} penalty, chosen by the cross-validated partial "
        "likelihood (Verweij and van Houwelingen, 1993)"
    ),
    "SignatureCox": lambda head: (
        f"a Cox model of at most {head['n_features']} omics features and any clinical variables, "
        "chosen by forward selection to reproduce the risk of a ridge Cox model of all features "
        f"(Piironen et al., 2020){_prior(head)}"
    ),
    "DeepCox": lambda _: (
        "a neural network trained on Cox's partial likelihood (Katzman et al., 2018)"
    ),
    "VAECox": lambda _: (
        "a variational autoencoder (Kingma and Welling, 2014) trained jointly with a neural Cox "
        "model"
    ),
    "SurvivalStack": lambda head: (
        f"a stack (Breiman, 1996) of {len(head['estimators'])} models, weighted by their held-out "
        "risks"
    ),
    "CoxPHSurvivalAnalysis": lambda head: _penalised(head | {"l1_ratio": 0}),
    "CoxnetSurvivalAnalysis": lambda head: (
        f"a Cox model with the {_penalty(head)} penalty (Simon et al., 2011)"
    ),
    "RandomSurvivalForest": lambda _: "a random survival forest (Ishwaran et al., 2008)",
    "GradientBoostingSurvivalAnalysis": lambda _: "gradient-boosted regression trees",
}
_REPRESENTATIONS = {
    "MultiViewCCA": "ridge canonical correlation analysis of the views (Carroll, 1968)",
    "DLVPM": "deep latent variable path modelling (Ing et al., 2025)",
    "CLIP": "contrastive learning between the views (Radford et al., 2021)",
    "VICReg": "variance–invariance–covariance regularisation (Bardes et al., 2022)",
    "LeJEPA": "joint-embedding prediction (Balestriero and LeCun, 2025)",
    "DGCCA": "deep generalised canonical correlation analysis (Benton et al., 2019)",
    "VAECox": "a variational autoencoder (Kingma and Welling, 2014)",
    "Pretrained": "a network that was trained on other patients",
    "PCA": "principal component analysis",
}
_STEPS: dict[str, Callable[[Json], str]] = {
    "ViewScaler": _scaling,
    "StandardScaler": lambda _: "standardised",
    "SelectViews": _selection,
    "PresenceFlags": lambda _: "limited to the clinical data and to which assays were run",
    "CoxScreen": lambda _: "screened by univariable Cox tests (Fan et al., 2010)",
    "MatchFeatures": lambda _: "",
}
