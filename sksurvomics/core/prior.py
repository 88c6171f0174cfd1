"""What other cohorts say about each feature."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.genes import match_genes
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.training_patients import outcome_digest, shares_event_times
from sksurvomics.core.units import conversion
from sksurvomics.core.views import (
    LATENT,
    RESERVED,
    UNNAMED,
    Features,
    Views,
    assay_of,
    check_view_names,
    split_name,
)
from sksurvomics.core.walker import walk

_TCGA_SITE = r"(?i)^TCGA[-._](\w\w)[-._]\w{4}"


class Prior:
    """Signed scores of features from elsewhere, for ``prior=`` in ``auto`` and its relatives.

    A model sums a patient's features with these weights, and uses that score as far as its own
    patients bear it out; its ``prior_trust_`` says how far. Genes match by identity, whatever
    their names. The scores must not come from the patients that the model is judged on.

    Parameters
    ----------
    z : DataFrame, Series or mapping
        A score for each feature, such as a Cox z-score or a published signature's weight per
        standard deviation. Positive is harmful, and only ratios matter. A frame has a column for
        each source; the sources are brought to one scale and averaged, and a blank counts as 0.
    views : str or list of str, optional
        The views that bare gene names apply to. By default those whose name says expression, such
        as ``rna``, or every view if there is none. ``mutation__TP53`` names its own view.

    Attributes
    ----------
    features, scores : ndarray
    sources : list of str
    credit : str
        Whom to cite for the scores, if they were downloaded.

    Examples
    --------
    >>> Prior({"MKI67": 2.1, "ESR1": -1.4})
    Prior(2 features)
    """

    credit = ""
    # For scores fitted on TCGA: the cancers left out, and the sites of the patients who were not.
    tcga_excluded: list[str] | None = None
    tcga_sites: dict[str, str] | None = None
    # For scores from a model: its event times, their unit and its hash of the outcomes.
    trained_on: Sequence[tuple[NDArray[np.float64], str | None, str]] = ()

    def __init__(
        self,
        z: pd.DataFrame | pd.Series | Mapping[Any, float],
        views: str | Sequence[str] | None = None,
    ):
        if not isinstance(z, pd.DataFrame | pd.Series | Mapping):
            raise TypeError(f"z must be a table of scores indexed by gene, not {type(z).__name__}.")
        table = z if isinstance(z, pd.DataFrame) else pd.Series(z).to_frame("scores")
        try:
            table = table.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The scores must be numbers ({error}). Index the table by gene, as with "
                "read_csv(..., index_col=0)."
            ) from None
        if isinstance(table.index, pd.RangeIndex):
            raise ValueError("The scores are indexed by row number. Index them by gene.")
        if np.isinf(table).any(axis=None) or not table.fillna(0).any(axis=None):
            raise ValueError("The scores must be finite, and not all 0 or blank.")
        table = table / np.sqrt(np.square(table).mean())
        scores = table.fillna(0).mean(axis=1).groupby(table.index.astype(str), sort=False).mean()
        if len(scores) > 10 and (scores > 0).all():
            warnings.warn(
                "Every score is positive, so every feature is taken as harmful. If these are "
                "hazard ratios, pass their logarithms; p-values need a sign.",
                stacklevel=2,
            )
        self.features, self.scores = scores.index.to_numpy(dtype=str), scores.to_numpy()
        self.sources = [str(column) for column in table.columns]
        self.views = [views] if isinstance(views, str) else None if views is None else list(views)

    @classmethod
    def from_model(cls, model: Any) -> Prior:
        """Take the scores from the omics coefficients of a model fitted on other patients.

        Parameters
        ----------
        model : estimator, pipeline or search
            Fitted, with a coefficient for each scaled feature: ``auto``, ``multiview-cox``,
            ``linear-cox`` or ``signature``.

        Returns
        -------
        Prior
        """
        head = walk(model).head
        if hasattr(head, "estimator_") and hasattr(head, "cause"):
            return cls.from_model(head.estimator_)
        names = getattr(head, "feature_names_in_", ())
        coef = getattr(head, "coef_", ())
        omics = [split_name(name)[0] not in (*RESERVED, LATENT) for name in names]
        if np.shape(coef) != np.shape(names) or not any(omics):
            raise ValueError(
                f"{type(head).__name__} has no coefficients of named omics features. Use a model "
                "fitted on a DataFrame, such as auto, multiview-cox, linear-cox or signature."
            )
        prior = cls(pd.Series(coef, names)[omics].to_frame("model"))
        if hasattr(head, "outcome_digest_"):
            prior.trained_on = [(head.unique_times_, head.time_unit_, head.outcome_digest_)]
        if inherited := getattr(head, "prior", None):
            prior.trained_on = [*prior.trained_on, *inherited.trained_on]
            prior.tcga_excluded, prior.tcga_sites = inherited.tcga_excluded, inherited.tcga_sites
        return prior

    def scores_for(self, data: Views) -> dict[str, NDArray[np.float64]]:
        """Return a score for each column of the views that the prior speaks of; 0 if unknown."""
        if not data.omics:
            return {}
        check_view_names(self.views or (), data.omics, "The prior's views")
        expression = [view for view in data.omics if assay_of(view) == "rna"]
        for_genes, found = self.views or expression or data.omics, {}
        columns = data.X.columns if data.is_frame else pd.Index([""] * data.X.shape[1])
        packed = self.features.tobytes(), self.features.dtype.str
        for view in data.omics:
            names = tuple(columns[data.positions[view]])
            at = _positions(*packed, view, names, view in for_genes, view in expression)
            if (scores := np.append(self.scores, 0)[at]).any():
                found[view] = scores
        if not found:
            raise ValueError(
                f"The prior has none of the features of {listing(for_genes)}: it names "
                f"{listing(self.features, 3)}. Name its view, as in Prior(z, views='rna'), "
                "or fit without it."
            )
        return found

    def check_outcomes(self, outcome: Outcome) -> None:
        """Refuse patients whom the model that gave the scores was fitted on."""
        for times, unit, digest in self.trained_on:
            times = times * (conversion(unit, outcome.time_unit) or 1)
            if digest == outcome_digest(outcome) or shares_event_times(outcome, times):
                raise ValueError(
                    "The prior comes from a model of these very patients, or of many of them: it "
                    "holds their event times. Their scores would be too good. Take the prior from "
                    "other patients."
                )

    def check_patients(self, X: Features) -> None:
        """Refuse TCGA patients whose own outcomes went into the scores."""
        if self.tcga_excluded is None or not isinstance(X, pd.DataFrame):
            return
        sites = X.index.astype(str).str.extract(_TCGA_SITE, expand=False).dropna().str.upper()
        cancers = sorted({(self.tcga_sites or {}).get(site, "") for site in sites} - {""})
        if cancers or (len(sites) and not self.tcga_excluded):
            exclude = sorted({*cancers, *self.tcga_excluded}) or ["brca"]
            example = "" if cancers else " for breast cancer"
            raise ValueError(
                "These are TCGA patients, whose outcomes the pan-cancer prior was fitted on, so "
                "their scores would be too good. Leave their cancer out of it, as in "
                f"fetch_pancancer_prior(exclude={exclude}){example}."
            )
        if len(sites) and self.tcga_sites is None:
            warnings.warn(
                f"The prior leaves out {listing(self.tcga_excluded)}. That this is the cancer of "
                "these TCGA patients could not be checked: TCGA's list did not download.",
                stacklevel=2,
            )

    def __repr__(self) -> str:
        sources = f", {len(self.sources)} sources" if len(self.sources) > 1 else ""
        return f"Prior({len(self.features):,} features{sources})"


def refuse_own_prior(model: Any, outcome: Outcome) -> None:
    """Refuse to judge a model on patients whose outcomes went into a prior of its."""
    for _, step in walk(model).everything():
        if isinstance(prior := getattr(step, "prior", None), Prior):
            for cause in outcome.causes:
                prior.check_outcomes(outcome.of_cause(cause))


@lru_cache(maxsize=32)  # every fold asks the same, and matching genes takes longer than a fit
def _positions(
    packed: bytes, dtype: str, view: str, columns: tuple[Any, ...], bare: bool, expression: bool
) -> NDArray[np.intp]:
    """Return each column's place among a prior's features, or -1."""
    entries = [split_name(name) for name in np.frombuffer(packed, dtype).tolist()]
    named = {owner for owner, _ in entries}
    owners = {view, UNNAMED} if bare else {view}
    if expression and view not in named:  # another cohort's name for the same assay
        owners |= {owner for owner in named if assay_of(owner) == "rna"}
    usable = [at for at, (owner, _) in enumerate(entries) if owner in owners]
    wanted = [split_name(column)[1] for column in columns]
    return np.array([*usable, -1])[match_genes(wanted, [entries[at][1] for at in usable])]
