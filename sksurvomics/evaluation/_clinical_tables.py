"""What a comparison stores of its patients: their characteristics, and adjusted hazard ratios.

A run folder holds no clinical values, so these are worked out while the data are at hand.
"""

import numpy as np
import pandas as pd

from sksurvomics.core.output import jsonable
from sksurvomics.core.views import CLINICAL
from sksurvomics.cox import Floats
from sksurvomics.evaluation._adjusted import ADJUSTED, RATIOS, Covariates, residuals
from sksurvomics.evaluation._characteristics import (
    CHARACTERISTICS,
    characteristics,
    clinical_columns,
)
from sksurvomics.evaluation._fingerprint import Json
from sksurvomics.evaluation._sample import Sample
from sksurvomics.evaluation._tables import BASELINES
from sksurvomics.model_selection import Fold, Indices

# The factor on the standard error of a ratio of the held-out risks of several folds. Each
# patient also trains the models that score the others, which can double the variance.
_SHARED_TRAINING = np.sqrt(2)
#: The row of the part of a held-out risk that the clinical columns do not explain.
BEYOND_CLINICAL = "beyond clinical"
#: What a comparison holds before its patients have been described.
UNDESCRIBED: Json = {"characteristics": [], "ratios": {}, "left_out": []}


def describe_patients(
    sample: Sample, folds: list[Fold], records: list[Json], level: float, stored: Json
) -> Json:
    """Return the tables as they are stored, keeping the ``stored`` ratios of other models."""
    first = sample.outcome.first_rows()
    table = characteristics(clinical_columns(sample.data.rows(first)))
    # Start–stop rows do not overlap, but a patient's further samples would count twice.
    rows = np.unique(np.concatenate([fold.test for fold in folds]))
    rows = rows if sample.has_intervals else np.intersect1d(rows, first)
    outcome = sample.of_interest.rows(rows)
    clinical = clinical_columns(sample.data, (CLINICAL,)).iloc[rows]
    covariates, none = Covariates(clinical, outcome), Covariates(clinical[[]], outcome)
    risks = _held_out_risks(records, folds, rows, covariates.matrix)
    # The baseline's curved effects are adjusted for too, or the omics would get their credit.
    curves = _beyond_clinical(*risks[CLINICAL]) if CLINICAL in risks else None
    widen = _SHARED_TRAINING if len(folds) > 1 else 1.0
    ratios = {}
    for name, (risk, own) in risks.items():
        found, score = [], None if name in BASELINES else _beyond_clinical(risk, own)
        if name not in BASELINES:
            found.append(none.hazard_ratios(risk, outcome, level, widen=widen))
        if score is None or not covariates.used:
            found.append(covariates.hazard_ratios(None, outcome, level))
        else:
            both = covariates.hazard_ratios(score, outcome, level, beside=curves, widen=widen)
            found.append(both.rename(index={ADJUSTED[1]: BEYOND_CLINICAL}, level=1))
        ratios[name] = [row for part in found for row in part.reset_index().to_numpy()]
    return jsonable(
        {
            "characteristics": table.to_numpy(),
            "ratios": stored["ratios"] | ratios,
            "left_out": covariates.left_out,
        }
    )


def characteristics_of(run: Json) -> pd.DataFrame:
    """Return the stored characteristics."""
    table = pd.DataFrame(run["described"]["characteristics"], columns=CHARACTERISTICS)
    return table.set_index(CHARACTERISTICS[:2]).apply(pd.to_numeric)


def ratios_of(run: Json, model: str | None) -> pd.DataFrame:
    """Return a model's stored hazard ratios; ``attrs["left_out"]`` are columns not adjusted for."""
    table = pd.DataFrame(run["described"]["ratios"].get(model, []), columns=RATIOS)
    table = table.astype(dict.fromkeys(RATIOS[3:], float)).set_index(RATIOS[:2])
    table.attrs["left_out"] = run["described"]["left_out"]
    return table


def _beyond_clinical(risk: Floats, own: Floats) -> Floats | None:
    """Return the part of a risk that the clinical columns leave, unless that is next to nothing."""
    return own if own.var() > 1e-3 * risk.var() else None


def _held_out_risks(
    records: list[Json], folds: list[Fold], rows: Indices, Z: Floats
) -> dict[str, tuple[Floats, Floats]]:
    """Return each finished model's mean held-out risk, and its part that ``Z`` does not explain.

    That part is taken fold by fold. A fold's clinical coefficients err against its own patients,
    and what one regression left of them would pass for a protective effect of the score.
    """
    tests = {(fold.repeat, fold.fold): np.asarray(fold.test) for fold in folds}
    by_model: dict[str, list[Json]] = {}
    for record in sorted(records, key=lambda record: (record["repeat"], record["fold"])):
        if record["error"] is None:
            by_model.setdefault(record["model"], []).append(record)
    found = {}
    for name, finished in by_model.items():
        if len(finished) < len(folds):
            continue
        sums = np.zeros((3, len(rows)))
        for record in finished:
            test = tests[record["repeat"], record["fold"]]
            if (kept := np.isin(test, rows)).any():
                at = np.searchsorted(rows, test[kept])
                # A cohort with none of the model's features has no risks, and so says nothing.
                risk = np.broadcast_to(0.0 if record["risk"] is None else record["risk"], len(test))
                risk = risk[kept]
                sums[:, at] += risk - risk.mean(), residuals(risk, Z[at]), np.ones(len(at))
        found[name] = sums[0] / sums[2], sums[1] / sums[2]
    return found
