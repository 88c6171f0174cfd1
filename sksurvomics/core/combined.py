"""Several cohorts as one."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from sksurvomics.core.clinical import grade, has_order, means_unknown, same_label, unit_factor
from sksurvomics.core.cohort import Cohort, Note
from sksurvomics.core.genes import match_genes
from sksurvomics.core.leaks import name_key
from sksurvomics.core.matching import same_view
from sksurvomics.core.messages import listing
from sksurvomics.core.overlap import shared_patients
from sksurvomics.core.units import conversion
from sksurvomics.core.views import RESERVED, label

Causes = dict[str, dict[int, str]]


def combine_cohorts(
    cohorts: Mapping[str, Cohort], *, endpoints: Mapping[str, Sequence[str]] | None = None
) -> Cohort:
    """Join cohorts from different studies and platforms, to train one model on all of them.

    Genes are matched by identity, and clinical columns by name, with their units and labels
    brought into line with the first cohort that has them. Omics values stay as they are:
    ``to_xy`` adds the column ``strata__cohort_of_origin``, by which :class:`ViewScaler` scales each
    cohort on its own and a head gives each its own baseline hazard. A patient who is in two cohorts
    is kept in one, so can never be on both sides of a split. The result's ``notes`` list all this.

    Parameters
    ----------
    cohorts : mapping of str to Cohort
        Two or more, by name.
    endpoints : mapping of str to list of str, optional
        Further endpoints, for each of which a cohort gives the first listed one that it has, as in
        ``{"progression": ["rfs", "dmfs", "os"]}``. Otherwise only endpoints of one name are joined.

    Returns
    -------
    Cohort
        Its ``origin`` holds each patient's cohort. IDs that several cohorts use for different
        patients become ``cohort:ID``.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> a, b = make_cohort(50, random_state=0), make_cohort(50, random_state=1)
    >>> both = combine_cohorts({"a": a, "b": b})
    >>> both.to_xy("os")[0]["strata__cohort_of_origin"].value_counts().to_dict()
    {'a': 50, 'b': 50}
    """
    if not isinstance(cohorts, Mapping) or not all(isinstance(c, Cohort) for c in cohorts.values()):
        raise TypeError("Pass cohorts by name: combine_cohorts({'duke': read_cohort(...), ...}).")
    named = {label(name): cohort for name, cohort in cohorts.items()}
    if len(named) < max(2, len(cohorts)) or "" in named:
        raise ValueError("combine_cohorts needs two cohorts or more, each with a name of its own.")
    if nested := [name for name, cohort in named.items() if cohort.origin is not None]:
        raise ValueError(f"{listing(nested)} is already combined. Pass its cohorts one by one.")
    notes: list[Note] = []
    ids = _new_ids(named, notes)

    def kept(name: str, table: pd.DataFrame) -> pd.DataFrame:
        if not (known := table.index.isin(ids[name].index)).all():
            table = table[known]
        table = table.copy(deep=False)
        table.index = pd.Index(ids[name][table.index], name="patient_id")
        return table

    tables: dict[str, dict[str, pd.DataFrame]] = {}
    for name, cohort in named.items():
        known_views = list(tables)
        for view, table in cohort.views.items():
            joined = (
                view if view in RESERVED else same_view(view, cohort.views, known_views) or view
            )
            if joined != view:
                notes.append(Note("matched", name, f"the view {view!r} is joined with {joined!r}."))
            tables.setdefault(joined, {})[name] = kept(name, table)
    views = {
        view: _join_clinical(parts, notes) if view in RESERVED else _join_omics(view, parts, notes)
        for view, parts in tables.items()
    }
    unit = _time_unit(named)
    outcomes, causes = _outcomes(named, unit, endpoints or {}, notes)
    joined_outcomes = [kept(name, table) for name, table in outcomes.items() if table.shape[1]]
    origin = pd.concat(pd.Series(name, new.to_numpy(), dtype=object) for name, new in ids.items())
    return Cohort(
        views,
        pd.concat(joined_outcomes) if joined_outcomes else None,
        notes=notes,
        time_unit=unit if all(c.time_unit for c in named.values() if c.endpoints) else None,
        causes=causes,
        origin=origin,
    )


def _new_ids(cohorts: dict[str, Cohort], notes: list[Note]) -> dict[str, pd.Series]:
    """Return each cohort's patients to keep, and their IDs in the combined cohort."""
    copies: dict[str, set[str]] = {name: set() for name in cohorts}
    # A patient stays where more of their outcomes are known, and else in the earlier cohort.
    known = {
        name: cohort.outcomes.filter(regex="_event$").count(axis=1).to_dict()
        for name, cohort in cohorts.items()
    }
    for first, second in combinations(cohorts, 2):
        pairs = shared_patients(cohorts[first], cohorts[second])
        for a, b in zip(pairs["first"], pairs["second"], strict=True):
            if known[second].get(b, 0) > known[first].get(a, 0):
                copies[first].add(a)
            else:
                copies[second].add(b)
        if len(pairs):
            examples = listing(f"{a} = {b}" for a, b in pairs[["first", "second"]].to_numpy())
            text = f"{len(pairs)} patient(s) are in both, and are kept once: {examples}."
            notes.append(Note("dropped", f"{first} and {second}", text))
    patients = {name: c.patients[~c.patients.isin(copies[name])] for name, c in cohorts.items()}
    if empty := [name for name, ids in patients.items() if ids.empty]:
        raise ValueError(f"Every patient of {listing(empty)} is in another cohort. Leave it out.")
    uses = pd.Series(np.concatenate(list(patients.values()))).value_counts()
    return {
        name: pd.Series(np.where(uses[ids] > 1, f"{name}:" + ids, ids), ids)
        for name, ids in patients.items()
    }


def _join_omics(view: str, tables: dict[str, pd.DataFrame], notes: list[Note]) -> pd.DataFrame:
    """Stack the tables over all their features, each under the first name that it has."""
    features: list[str] = []
    positions = {}
    for name, table in tables.items():
        at = match_genes(table.columns, features)
        if features and len(table) and (at < 0).all():
            warnings.warn(
                f"View {view!r} of {name!r} has no feature in common with the cohorts before it: "
                f"{listing(table.columns, 2)} against {listing(features, 2)}. Name genes by "
                "symbol, Entrez or Ensembl ID.",
                stacklevel=4,
            )
        new = table.columns[at < 0]
        at[at < 0] = len(features) + np.arange(len(new))
        features += new.tolist()
        positions[name] = at
    index = pd.Index(np.concatenate([table.index for table in tables.values()]))
    block, start = np.full((len(index), len(features)), np.nan, np.float32, order="F"), 0
    for name, table in tables.items():
        block[start : start + len(table), positions[name]] = table.to_numpy()
        start += len(table)
        text = f"has {table.shape[1]:,} of the {len(features):,} features of the view {view!r}."
        notes.append(Note("matched", name, text))
    return pd.DataFrame(block, index, features, copy=False)


def _join_clinical(tables: dict[str, pd.DataFrame], notes: list[Note]) -> pd.DataFrame:
    """Stack the tables. A column that cannot be brought into line stays its cohort's own."""
    by_key: dict[str, list[tuple[str, pd.Series]]] = {}
    for name, table in tables.items():
        for _, column in table.items():
            key = name_key(column.name) or column.name
            taken = any(name == other for other, _ in by_key.get(key, []))
            by_key.setdefault(f"{column.name}\0" if taken else key, []).append(
                (name, column.dropna())
            )
    columns: dict[str, pd.Series] = {}
    for parts in by_key.values():
        # Words say more than codes, so a cohort that has them sets the labels.
        title, parts = parts[0][1].name, sorted(parts, key=lambda p: not _is_graded_or_yes_no(p[1]))
        joined = parts[0][1]
        for name, column in parts[1:]:
            if (aligned := _align(title, column, joined)) is None:
                columns[f"{title}_{name}"] = column
                text = f"{title!r} is in another unit or coding, and is kept as {title}_{name}."
                notes.append(Note("matched", name, text))
                continue
            if not aligned.astype(str).equals(column.astype(str)):
                changed = (aligned.astype(str) != column.astype(str)).argmax()
                example = f"{label(column.iloc[changed])} becomes {label(aligned.iloc[changed])}"
                notes.append(Note("matched", name, f"in the column {title!r}, {example}."))
            joined = pd.concat([part for part in (joined, aligned) if len(part)] or [joined])
        columns[title] = _without_substages(title, joined, [part for _, part in parts])
    index = np.concatenate([table.index for table in tables.values()])
    return pd.DataFrame({name: column.reindex(index) for name, column in columns.items()})


def _is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _spellings(column: pd.Series) -> dict[str, object]:
    """Return a column's labels in lower case, with a value that is written that way."""
    found = {label(value).casefold(): value for value in column.unique()}
    return {key: value for key, value in found.items() if not means_unknown(key)}


def _is_graded_or_yes_no(column: pd.Series) -> bool:
    keys = [] if _is_number(column) else list(_spellings(column))
    return bool(keys) and all(grade(key) or same_label(key, ["no", "yes"]) for key in keys)


def _align(name: str, column: pd.Series, reference: pd.Series) -> pd.Series | None:
    """Return a column in the unit or labels of another; None if that cannot be done."""
    if column.empty or reference.empty:
        return column
    if _is_number(column) and _is_number(reference):
        return _in_unit_of(name, column, reference)
    known, given = _spellings(reference), _spellings(column)
    places = {grade(key): key for key in known} if has_order(name, known) else {}
    places.pop(None, None)
    written = {}
    for key in given:
        if same := same_label(key, known) or places.get(grade(key)):
            written[key] = known[same]
    # New words are new kinds of patient, but numbers beside words are codes that nobody gave us.
    unmatched = [key for key in given if key not in written and not (places and grade(key))]
    if unmatched and (_is_number(column) or _is_number(reference)):
        return None
    return column.astype(object).map(lambda value: written.get(label(value).casefold(), value))


def _in_unit_of(name: str, column: pd.Series, reference: pd.Series) -> pd.Series | None:
    codes = [set(part.unique()) for part in (column, reference)]
    if len(codes[0]) == len(codes[1]) == 2 and codes[0] != codes[1]:  # 1 and 2 for 0 and 1
        return None
    if max(map(len, codes)) <= 10:
        return column
    (low, middle, high), (least, typical, most) = (
        part.quantile([0.1, 0.5, 0.9]) for part in (column, reference)
    )
    if low <= most and least <= high:
        return column
    # A change of unit stretches the level and the spread alike, which older patients do not.
    factor = unit_factor(name, middle, typical)
    if factor and (
        len(column) < 10 or 1 / 3 < (high - low) * factor / (most - least or np.inf) < 3
    ):
        return column * factor
    spreads = sorted([high - low, most - least])
    return (
        None if spreads[1] > 4 * spreads[0] and min(len(column), len(reference)) >= 10 else column
    )


def _without_substages(name: str, joined: pd.Series, parts: list[pd.Series]) -> pd.Series:
    """Write IIA as II if some cohort records no substages."""
    known = _spellings(joined)
    if _is_number(joined) or not has_order(name, known):
        return joined
    places = [[place for key in _spellings(part) if (place := grade(key))] for part in parts]
    if all(any(substage for _, substage in found) for found in places if found):
        return joined
    stages: dict[int, object] = {}
    for _, place, key in sorted((k.isdecimal(), place, k) for k in known if (place := grade(k))):
        whole = label(known[key]).removesuffix(place[1].upper()).removesuffix(place[1])
        stages.setdefault(place[0], whole if place[1] else known[key])
    written = {key: stages[place[0]] for key in known if (place := grade(key))}
    return joined.astype(object).map(lambda value: written.get(label(value).casefold(), value))


def _time_unit(cohorts: dict[str, Cohort]) -> str | None:
    """Return the first known unit, and warn if the others cannot be brought into line with it."""
    followed = {name: cohort for name, cohort in cohorts.items() if cohort.endpoints}
    unit = next((cohort.time_unit for cohort in followed.values() if cohort.time_unit), None)
    factors = {name: conversion(cohort.time_unit, unit) for name, cohort in followed.items()}
    last = {
        name: cohort.outcomes.filter(regex="_time$").max(axis=None) * (factors[name] or 1)
        for name, cohort in followed.items()
    }
    unknown = [name for name, factor in factors.items() if factor is None]
    if unknown and max(last.values()) > 8 * min(last.values()):
        ends = ", ".join(f"{time:.4g} in {name!r}" for name, time in last.items())
        raise ValueError(
            f"Follow-up ends at {ends}, so the units of time seem to differ, and that of "
            f"{listing(unknown)} is not known. Give each cohort its time_unit=."
        )
    return unit


def _outcomes(
    cohorts: dict[str, Cohort],
    unit: str | None,
    pooled: Mapping[str, Sequence[str]],
    notes: list[Note],
) -> tuple[dict[str, pd.DataFrame], Causes]:
    """Return each cohort's outcomes in one unit, with the same columns and codes of causes."""
    sources = {e: [e] for cohort in cohorts.values() for e in cohort.endpoints}
    for endpoint, choices in pooled.items():
        choices = [c.lower() for c in ([choices] if isinstance(choices, str) else choices)]
        if unknown := [choice for choice in choices if choice not in sources]:
            raise ValueError(
                f"No cohort has the endpoint {listing(unknown)}, only {listing(sources, 20)}."
            )
        sources[endpoint.lower()] = choices
    columns: dict[str, dict[str, pd.Series]] = {name: {} for name in cohorts}
    causes: Causes = {}
    for endpoint, choices in sources.items():
        chosen = {n: next((e for e in choices if e in c.endpoints), "") for n, c in cohorts.items()}
        chosen = {name: own for name, own in chosen.items() if own}
        with_causes = [name for name, own in chosen.items() if own in cohorts[name].causes]
        if 0 < len(with_causes) < len(chosen):
            raise ValueError(
                f"The endpoint {endpoint!r} has competing causes only in {listing(with_causes)}. "
                "Read all the cohorts with their causes, or none."
            )
        delayed = any(f"{own}_entry" in cohorts[name].outcomes for name, own in chosen.items())
        codes: dict[str, int] = {}
        for name, own in chosen.items():
            table, factor = cohorts[name].outcomes, conversion(cohorts[name].time_unit, unit) or 1
            event = table[f"{own}_event"]
            if with_causes:
                labels = cohorts[name].causes[own]
                event = event.map(
                    {0: 0} | _cause_codes(labels, codes, causes.setdefault(endpoint, {}))
                )
            columns[name] |= {
                f"{endpoint}_time": table[f"{own}_time"] * factor,
                f"{endpoint}_event": event,
            }
            if delayed:
                columns[name][f"{endpoint}_entry"] = table.get(f"{own}_entry", event * 0) * factor
            if own != endpoint:
                notes.append(Note("matched", name, f"gives {own!r} as the endpoint {endpoint!r}."))
    return {name: pd.DataFrame(found) for name, found in columns.items()}, causes


def _cause_codes(
    labels: dict[int, str], codes: dict[str, int], joined: dict[int, str]
) -> dict[int, int]:
    """Match one cohort's causes to those so far by their labels, and add the new ones."""
    for code, text in labels.items():
        if text.casefold() not in codes:
            free = code if code not in joined else max(joined) + 1
            codes[text.casefold()], joined[free] = free, text
    return {code: codes[text.casefold()] for code, text in labels.items()}
