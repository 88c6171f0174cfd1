"""Views and outcomes, joined by patient ID."""

import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import sksurvomics
from sksurvomics.core.leaks import outcome_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import as_outcome
from sksurvomics.core.recoding import Declarations, find_column, recode
from sksurvomics.core.tables import (
    FEW,
    check_outcomes,
    check_view,
    feature_table,
    has_values,
    one_sided_loss,
)
from sksurvomics.core.units import unit_name
from sksurvomics.core.views import (
    CLINICAL,
    ORIGIN,
    RESERVED,
    SEPARATOR,
    STRATA,
    check_view_names,
    label,
    split_name,
)

if TYPE_CHECKING:
    from mudata import MuData

NoteKind = Literal["read", "matched", "skipped", "dropped"]


class DroppedPatientsWarning(UserWarning):
    """Says how many patients ``Cohort.to_xy`` left out, and why."""


class ReadWarning(UserWarning):
    """Says which of the data given were left out of a cohort, and why."""


class Note(NamedTuple):
    """One thing that happened on the way from files to a cohort.

    ``"skipped"`` is what a reader leaves out by design; ``"dropped"`` is what a user may have
    meant to include, and is also a ``ReadWarning``.
    """

    kind: NoteKind
    source: str
    text: str

    def __str__(self) -> str:
        return f"{self.source}: {self.text}"


class Cohort:
    """Several tables about the same patients, joined by ID and never by position.

    A column of a view that holds an endpoint's time or status is dropped, with a warning.

    Parameters
    ----------
    views : mapping of str to DataFrame
        One table per assay, indexed by patient ID, with a column per feature. A patient who
        lacks the assay has no row. Only the view ``"clinical"`` may hold text.
    outcomes : DataFrame, optional
        Indexed by patient ID, with ``<endpoint>_time`` and ``<endpoint>_event`` (1 = event,
        0 = censored, blank = unknown). With delayed entry, ``<endpoint>_entry`` says when each
        patient came under observation. New patients need no outcomes.
    notes : sequence of Note, optional
        What a reader did to arrive at the tables.
    time_unit : str, optional
        The unit of the times, such as ``"days"``, if it is known. Fitted models remember it.
    causes : list of str, or mapping of str to {code: label}, optional
        The endpoints whose event column numbers competing causes, with 0 for censored; or the
        labels of each one's causes, as in ``{"os": {1: "cancer", 2: "other"}}``.
    origin : Series, optional
        The cohort that each patient came from, if there are several. It becomes the column
        ``strata__cohort_of_origin`` of ``X``.

    Attributes
    ----------
    views : dict of str to DataFrame
        The tables, with text IDs; omics values are float32.
    outcomes : DataFrame
        The outcome columns, with lower-case names.
    causes : dict of str to {code: label}
        The causes of each endpoint that has them.
    columns : dict of str to dict
        What has been declared of each clinical column, such as its ``unit``; see :meth:`recode`.
    set_aside : DataFrame
        The clinical columns that give an outcome away, or were excluded. They are no features,
        but may be weights, references or subgroups.
    refused : dict of str to str
        The endpoints that cannot be used, and why. Asking for one raises that message.
    notes : list of Note
        What was read, matched, skipped and dropped.

    Examples
    --------
    >>> import pandas as pd
    >>> rna = pd.DataFrame({"TP53": [2.5, 0.5]}, index=["b", "a"])
    >>> outcomes = pd.DataFrame({"os_time": [30, 90], "os_event": [1, 0]}, index=["a", "b"])
    >>> X, y = Cohort({"rna": rna}, outcomes).to_xy("os")
    >>> X["rna__TP53"].tolist()
    [0.5, 2.5]
    """

    def __init__(
        self,
        views: Mapping[str, pd.DataFrame],
        outcomes: pd.DataFrame | None = None,
        *,
        notes: Sequence[Note] = (),
        time_unit: str | None = None,
        causes: Sequence[str] | Mapping[str, Mapping[int, str]] | None = None,
        origin: pd.Series | None = None,
    ):
        self.notes, self.time_unit = list(notes), unit_name(time_unit)
        self.origin = None if origin is None else origin.rename(index=label)
        if not isinstance(causes, Mapping):
            causes = {name: {} for name in ([causes] if isinstance(causes, str) else causes or ())}
        labels = {name.lower(): known for name, known in causes.items()}
        self.outcomes = pd.DataFrame()
        self.columns: dict[str, dict[str, Any]] = {}
        self.refused: dict[str, str] = {}
        if outcomes is not None:
            self.outcomes, self.refused = check_outcomes(outcomes, labels)
        for name, reason in self.refused.items():
            self.notes.append(Note("dropped", f"Endpoint {name!r}", f"left out. {reason}"))
        self.causes = {
            name: self._label_causes(name, known)
            for name, known in labels.items()
            if name not in self.refused
        }
        self.views: dict[str, pd.DataFrame] = {}
        self.set_aside = pd.DataFrame()
        for name, table in views.items():
            table = check_view(name, table)
            if leaks := outcome_columns(table, self.outcomes, genes=name not in RESERVED):
                text = f"left out {listing(leaks, 20)}: an outcome is never a feature."
                self.notes.append(Note("dropped", f"View {name!r}", text))
                if name == CLINICAL:
                    self.set_aside = table[leaks]
                table = table.drop(columns=leaks)
            if not table.empty:
                self.views[name] = table
        if dropped := [str(note) for note in self.notes if note.kind == "dropped"]:
            warnings.warn("\n".join(dropped), ReadWarning, stacklevel=2)
        if not self.views:
            raise ValueError("A cohort needs at least one view: pass {'rna': table, ...}.")
        if outcomes is None:
            return
        for name, table in self.views.items():
            if not table.index.isin(self.outcomes.index).any():
                raise ValueError(
                    f"View {name!r} and the outcomes have no patient ID in common: the view has "
                    f"{listing(table.index, 2)}; the outcomes have "
                    f"{listing(self.outcomes.index, 2)}. Index every table by the same IDs."
                )

    @property
    def endpoints(self) -> list[str]:
        """Names of the endpoints, such as ``["os", "pfi"]``."""
        return [c.removesuffix("_time") for c in self.outcomes.columns if c.endswith("_time")]

    @property
    def patients(self) -> pd.Index:
        """Every ID: those of the outcome table first, in its order."""
        ids = self.outcomes.index.astype(object).append([t.index for t in self.views.values()])
        return ids.unique().rename("patient_id")

    @property
    def coverage(self) -> pd.DataFrame:
        """Patients × views: True where the patient has any value in the view."""
        patients = self.patients
        present = {
            name: patients.isin(table.index[has_values(table)])
            for name, table in self.views.items()
        }
        return pd.DataFrame(present, index=patients)

    def to_xy(
        self,
        endpoint: str,
        views: Sequence[str] | None = None,
        complete: bool = False,
        strata: str | None = None,
        cause: int | str | None = None,
    ) -> tuple[pd.DataFrame, NDArray[np.void]]:
        """Return the features and the outcome of one endpoint.

        A ``DroppedPatientsWarning`` says how many patients were left out and why, and
        ``X.attrs["dropped"]`` holds the same counts.

        Parameters
        ----------
        endpoint : str
            One of ``endpoints``.
        views : list of str, optional
            The views to include; all by default.
        complete : bool, default=False
            Whether to keep only patients who have every included view.
        strata : str, optional
            A clinical column to turn into ``strata__<name>``. It is then no longer a feature.
        cause : int or str, optional
            One of the endpoint's ``causes``, by code or label. It is then the event, and the
            other causes are censored.

        Returns
        -------
        X : DataFrame
            A row per patient and ``view__feature`` columns; NaN where a view is missing.
        y : structured ndarray
            ``event``, ``time`` and, with delayed entry, ``entry``. The event is boolean, or the
            code of the cause for an endpoint with competing causes.
        """
        outcome = self.to_y(endpoint, cause)
        names = self._select(views)
        coverage = self.coverage[names]
        needed = "time, status or entry" if "entry" in outcome else "time or status"
        reasons = {
            f"no known {endpoint.lower()} {needed}": ~coverage.index.isin(outcome.index),
            "none of the views": ~coverage.any(axis=1),
        }
        if complete:
            reasons["a missing view (complete=True)"] = ~coverage.all(axis=1)
        if strata is not None:
            reasons[f"no {strata}"] = (
                self._clinical[self._column(strata)].reindex(coverage.index).isna()
            )
        keep, dropped = np.ones(len(coverage), dtype=bool), {}
        for reason, applies in reasons.items():
            if count := int((keep & applies).sum()):
                dropped[reason] = count
            keep &= ~np.asarray(applies)
        why = "; ".join(f"{count} with {reason}" for reason, count in dropped.items())
        if not keep.any():
            raise ValueError(f"No patient is left: {why}. Choose other views or another endpoint.")
        patients = coverage.index[keep]
        event, kept = outcome["event"] > 0, pd.Series(keep, coverage.index)[outcome.index]
        if lost := one_sided_loss(event, kept):
            # A case-cohort study assays a sample of the censored, but no design leaves a handful.
            if min(event[kept].sum(), (~event[kept]).sum()) < FEW:
                raise ValueError(
                    f"{lost} are left out ({why}): too few remain to estimate survival."
                )
            why += f". That is {lost}, so give the rest a sample_weight, as in a case-cohort study"
        y = as_outcome(outcome.loc[patients], entry=True, causes=True).to_array()
        if dropped:
            message = f"Dropped {(~keep).sum()} of {len(keep)} patients: {why}."
            warnings.warn(message, DroppedPatientsWarning, stacklevel=2)
        X = self._table(patients, names, strata)
        X.attrs |= {"dropped": dropped, "n_kept": len(X)}
        return X, y

    def to_x(self, views: Sequence[str] | None = None, strata: str | None = None) -> pd.DataFrame:
        """Return the features of every patient who has a view, whatever their outcome.

        Parameters
        ----------
        views, strata
            As in :meth:`to_xy`.

        Returns
        -------
        DataFrame
        """
        names = self._select(views)
        coverage = self.coverage[names]
        return self._table(coverage.index[coverage.any(axis=1)], names, strata)

    def to_y(self, endpoint: str, cause: int | str | None = None) -> pd.DataFrame:
        """Return the outcome of every patient for whom it is known, whatever their views.

        Parameters
        ----------
        endpoint, cause
            As in :meth:`to_xy`.

        Returns
        -------
        DataFrame
            The columns ``event``, ``time`` and, with delayed entry, ``entry``, by patient ID.
            ``attrs["cause_names"]`` names the cause that each code of ``event`` stands for.
        """
        endpoint = self._endpoint(endpoint)
        fields = {f"{endpoint}_{field}": field for field in ("event", "time", "entry")}
        y = self.outcomes.filter(list(fields)).rename(columns=fields).dropna()
        names = self.causes.get(endpoint)
        if cause is not None:
            code = self.cause_code(endpoint, cause)
            y["event"] = y["event"] == code
            names = names and {1: names[code]}
        else:
            y["event"] = y["event"].astype(np.int64 if endpoint in self.causes else bool)
        y.attrs = {"time_unit": self.time_unit, "endpoint": endpoint, "cause_names": names}
        return y

    def recode(self, columns: Declarations) -> Self:
        """Return a cohort whose clinical columns are renamed, relabelled, ordered or rescaled.

        Parameters
        ----------
        columns : mapping of str to mapping
            What to do with each column, as under ``[columns]`` in a ``cohort.toml``. ``rename`` is
            its new name. ``labels`` maps old labels to new ones, where ``""`` is a blank. ``order``
            lists the new labels, lowest first. ``factor`` multiplies numbers, and 1 states that
            they are right as they are. ``unit`` and ``title`` describe the result.

        Returns
        -------
        Cohort
            Its ``columns`` hold what was declared, as does ``X.attrs["columns"]``.

        Examples
        --------
        >>> clinical = pd.DataFrame({"gender": [1, 2], "size": [1.5, 3]}, ["a", "b"])
        >>> sex = {"rename": "sex", "labels": {1: "male", 2: "female"}}
        >>> cohort = Cohort({"clinical": clinical}).recode({"gender": sex, "size": {"factor": 10}})
        >>> cohort.views["clinical"].to_dict("list")
        {'sex': ['male', 'female'], 'size': [15.0, 30.0]}
        """
        clinical = self._clinical.add_prefix(CLINICAL + SEPARATOR)
        clinical.attrs = {"columns": self._facts(clinical)}
        clinical = recode(clinical, columns)
        facts = clinical.attrs.pop("columns")
        new = self._with_clinical(clinical.rename(columns=lambda name: split_name(name)[1]))
        new.columns = {split_name(name)[1]: fact for name, fact in facts.items()}
        return new

    def exclude(self, columns: str | Sequence[str]) -> Self:
        """Return a cohort without some clinical columns, such as a score fitted on its patients.

        Parameters
        ----------
        columns : str or list of str
            Their names, in any letter case.

        Returns
        -------
        Cohort
        """
        names = [columns] if isinstance(columns, str) else columns
        found = [self._column(name, "exclude") for name in names]
        new = self._with_clinical(self._clinical.drop(columns=found))
        new.set_aside = self.set_aside.join(self._clinical[found], how="outer")
        return new

    def cause_code(self, endpoint: str, cause: int | str) -> int:
        """Return the code of a cause.

        Parameters
        ----------
        endpoint : str
            One of ``endpoints``.
        cause : int or str
            The code itself, or the cause's label in any letter case.

        Returns
        -------
        int
        """
        endpoint = self._endpoint(endpoint)
        causes = self.causes.get(endpoint, {1: "1"})
        codes = {str(code): code for code in causes}
        codes |= {text.casefold(): code for code, text in causes.items()}
        if (code := codes.get(label(cause).casefold())) is not None:
            return code
        if endpoint not in self.causes:
            raise ValueError(
                f"The endpoint {endpoint!r} has one kind of event, and no cause {cause!r}. To tell "
                f"causes apart, read the cohort with causes={{{endpoint!r}: 'column of causes'}}."
            )
        choices = (f"{c} ({text})" if text != str(c) else text for c, text in causes.items())
        raise ValueError(f"Unknown cause {cause!r}. Choose from {', '.join(choices)}.")

    @classmethod
    def from_mudata(
        cls,
        mdata: "MuData",
        layers: Mapping[str, str] | None = None,
        covariates: Sequence[str] = (),
        **options: Any,
    ) -> "Cohort":
        """Build a cohort from a ``MuData``: a view per modality, the rest from ``.obs``.

        Parameters
        ----------
        mdata : mudata.MuData
            Endpoints and clinical columns are found in ``.obs`` by :func:`read_cohort`'s rules.
        layers : mapping of str to str, optional
            For a modality, the layer to read in place of ``.X``.
        covariates : list of str, optional
            Columns of ``.obs`` to keep although they look like follow-up or identifiers.
        **options
            Options of :func:`read_cohort` for the outcomes, such as ``causes`` and ``time_unit``.

        Returns
        -------
        Cohort
        """
        return sksurvomics.io.from_mudata(mdata, layers, covariates=covariates, **options)

    def to_mudata(self) -> "MuData":
        """Return a ``MuData`` with a modality per omics view, and the rest in ``.obs``."""
        return sksurvomics.io.to_mudata(self)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name!r}: {len(t)} × {t.shape[1]}" for name, t in self.views.items())
        return f"Cohort({len(self.patients)} patients; {shapes}; endpoints {self.endpoints})"

    def _endpoint(self, name: str) -> str:
        if (name := name.lower()) in self.refused:
            raise ValueError(self.refused[name])
        if name not in self.endpoints:
            remedy = next(iter(self.refused.values()), "")
            remedy = f"Choose from {listing(self.endpoints, 20)}." if self.endpoints else remedy
            raise ValueError(f"Unknown endpoint {name!r}. {remedy or 'Add an outcome table.'}")
        return name

    def _label_causes(self, endpoint: str, labels: Mapping[int, str]) -> dict[int, str]:
        event = self.outcomes[f"{self._endpoint(endpoint)}_event"]
        codes = sorted({*event[event > 0].astype(int), *labels})
        return {code: str(labels.get(code, code)) for code in codes}

    def _select(self, views: Sequence[str] | None) -> list[str]:
        names = [views] if isinstance(views, str) else self.views if views is None else views
        check_view_names(names, self.views, "views")
        return list(dict.fromkeys(names))

    @property
    def _clinical(self) -> pd.DataFrame:
        return self.views.get(CLINICAL, pd.DataFrame())

    def _column(self, name: str, option: str = "strata") -> str:
        return find_column(name, {column: column for column in self._clinical}, option)

    def _with_clinical(self, table: pd.DataFrame) -> Self:
        new = copy(self)
        new.notes = list(self.notes)
        new.views = {n: v for n, v in (self.views | {CLINICAL: table}).items() if not v.empty}
        new.columns = {name: fact for name, fact in self.columns.items() if name in table}
        return new

    def _facts(self, X: pd.DataFrame) -> dict[str, dict[str, Any]]:
        """Return what is declared of the columns of ``X``, under their names there."""
        names = ((f"{view}{SEPARATOR}{name}", name) for view in RESERVED for name in self.columns)
        return {column: dict(self.columns[name]) for column, name in names if column in X}

    def _table(self, patients: pd.Index, names: list[str], strata: str | None) -> pd.DataFrame:
        tables = {name: self.views[name] for name in names}
        if strata is not None:
            tables[STRATA] = self._clinical[[self._column(strata)]]
            if CLINICAL in tables:
                tables[CLINICAL] = tables[CLINICAL].drop(columns=tables[STRATA].columns)
        if self.origin is not None:
            labels = tables.get(STRATA, pd.DataFrame()).reindex(self.patients)
            tables[STRATA] = labels.assign(**{split_name(ORIGIN)[1]: self.origin})
        X = feature_table(tables, patients)
        X.attrs = {"columns": self._facts(X)} if self.columns else {}
        return X
