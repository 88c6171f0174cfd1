"""Several cohorts as one."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksurvomics.core import clinical
from sksurvomics.core.cohort import Cohort, Note
from sksurvomics.core.genes import match_genes
from sksurvomics.core.matching import match_columns, same_view, unit_conversions
from sksurvomics.core.messages import listing
from sksurvomics.core.overlap import shared_patients
from sksurvomics.core.recoding import recode, toml_lines
from sksurvomics.core.units import conversion
from sksurvomics.core.views import CLINICAL, RESERVED, label
from sksurvomics.preprocessing import Labels, fit_encoder

_OTHER_UNIT = 6  # follow-up so many times longer or shorter suggests weeks for days, or worse

Causes = dict[str, dict[int, str]]


def combine_cohorts(
    cohorts: Mapping[str, Cohort], *, endpoints: Mapping[str, Sequence[str]] | None = None
) -> Cohort:
    """Join cohorts from different studies and platforms, to train one model on all of them.

    Genes are matched by identity, and clinical columns by name. A label or number is rewritten
    only where that cannot be mistaken, as from ``F`` to ``female``; any doubt is an error that says
    what to declare, in ``cohort.toml`` or by :meth:`Cohort.recode`. Omics values stay as they are:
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
        table.index = pd.Index(ids[name].loc[table.index], name="patient_id")
        return table

    tables: dict[str, dict[str, pd.DataFrame]] = {}
    for name, cohort in named.items():
        known_views = list(tables)
        for view, table in cohort.views.items():
            joined = None if view in RESERVED else same_view(view, cohort.views, known_views)
            if joined not in (None, view):
                notes.append(Note("matched", name, f"the view {view!r} is joined with {joined!r}."))
            tables.setdefault(joined or view, {})[name] = kept(name, table)
    views, facts = {}, dict[str, Any]()
    for view, parts in tables.items():
        if view in RESERVED:
            for name, table in parts.items():
                table.attrs = {"columns": named[name].columns if view == CLINICAL else {}}
            views[view], own = _join_clinical(parts, notes)
            facts |= own if view == CLINICAL else {}
        else:
            views[view] = _join_omics(view, parts, notes)
    unit = _time_unit(named)
    outcomes, causes = _outcomes(named, unit, endpoints or {}, notes)
    joined_outcomes = [kept(name, table) for name, table in outcomes.items() if table.shape[1]]
    origin = pd.concat(pd.Series(name, new.to_numpy(), dtype=object) for name, new in ids.items())
    combined = Cohort(
        views,
        pd.concat(joined_outcomes) if joined_outcomes else None,
        notes=notes,
        time_unit=unit,
        causes=causes,
        origin=origin,
    )
    aside = [combined.set_aside, *(kept(name, c.set_aside) for name, c in named.items())]
    if aside := [table for table in aside if not table.empty]:
        combined.set_aside = pd.concat(aside).groupby(level=0).first()
    kept_columns = combined.views.get(CLINICAL, ())
    facts = {name: fact for name, fact in facts.items() if fact and name in kept_columns}
    return combined.recode(facts) if facts else combined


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


class _Column(NamedTuple):
    """One cohort's known values of a clinical column, and what it has declared of them."""

    cohort: str
    values: pd.Series
    facts: Mapping[str, Any]

    @property
    def is_number(self) -> bool:
        return self.values.dtype.kind in "iuf"


def _join_clinical(
    tables: dict[str, pd.DataFrame], notes: list[Note]
) -> tuple[pd.DataFrame, dict[str, dict[str, Any]]]:
    """Stack the tables, and return what is declared of the result. Raise all doubts at once."""
    units, groups = _first_units(tables.values()), dict[str, list[_Column]]()
    for cohort, table in tables.items():
        converted = unit_conversions(units, table)
        for name, how in converted.items():
            notes.append(Note("matched", cohort, f"{name!r} was converted to {how['unit']}."))
        table = recode(table, converted)
        at = match_columns(*([f"{CLINICAL}__{name}" for name in own] for own in (groups, table)))
        earlier = dict(zip(at, groups, strict=True))
        for k, (name, values) in enumerate(table.items()):
            facts = dict(table.attrs["columns"].get(name, {}))
            if values.dtype == "category" and values.cat.ordered:
                facts["order"] = values.cat.categories.tolist()
            column = _Column(cohort, values.dropna(), facts)
            groups.setdefault(earlier.get(k, name), []).append(column)
    index = np.concatenate([table.index for table in tables.values()])
    joined, joint_facts, doubts = {}, {}, list[str]()
    for name, group in groups.items():
        group = [column for column in group if len(column.values)] or group
        if len(group) > 1 and not all(column.is_number for column in group):
            group = _in_one_spelling(name, group, notes)
        doubts += _doubts(group)
        joined[name] = pd.concat([column.values for column in group]).reindex(index)
        joint_facts[name] = _joint_facts(group)
    if doubts:
        raise ValueError("\n".join(doubts))
    return pd.DataFrame(joined), joint_facts


def _first_units(tables: Iterable[pd.DataFrame]) -> dict[str, str]:
    """Return the first name and unit that each quantity is known by. Ages go into years."""
    first: dict[str, tuple[str, str]] = {}
    for table in tables:
        for name, values in table.select_dtypes("number").items():
            facts = table.attrs["columns"].get(name, {})
            is_age = clinical.age_unit(name, facts, values)
            if unit := clinical.stated_unit(name, facts) or ("years" if is_age else None):
                first.setdefault(clinical.split_unit(name)[0], (name, unit))
    return dict(first.values())


def _in_one_spelling(name: str, group: list[_Column], notes: list[Note]) -> list[_Column]:
    """Write each label as the first cohort that has it does. Words go before codes."""
    known: dict[str, str] = {}
    written = {}
    for column in sorted(group, key=lambda c: ("order" not in c.facts, c.is_number)):
        labels = Labels(column.values)
        own, both = labels.spellings, [*known, *labels.spellings]
        stages = clinical.places(name, both) if clinical.has_order(name, both) else {}
        same = clinical.same_labels(own, known, stages)
        # Two labels of one cohort are two kinds of patient, however alike they look.
        taken = list(same.values())
        same = {key: new for key, new in same.items() if key == new or taken.count(new) == 1}
        known |= {key: text for key, text in own.items() if key not in same}
        if changes := [f"{own[k]} becomes {known[new]}" for k, new in same.items() if k != new]:
            text = f"in the column {name!r}, {', '.join(changes)}."
            notes.append(Note("matched", column.cohort, text))
        new = [known.get(same.get(key, key)) for key in labels.keys]
        written[column.cohort] = pd.Series(new, labels.ids, object, column.values.name)
    return [column._replace(values=written[column.cohort]) for column in group]


def _doubts(group: list[_Column]) -> Iterator[str]:
    """Hold each cohort against each other one, as a model holds new patients against its own."""
    kinds = [set(column.values) for column in group if not column.is_number]
    for first, second in combinations(group, 2):
        for old, new in (first, second), (second, first):
            values = old.values if old.is_number else old.values.astype("category")
            # Either cohort's statement settles a doubt, and so does a third with both's labels.
            listed = [label for own in kinds if own.issuperset(values) for label in own]
            facts: dict[str, Any] = {"factor": 1} if "factor" in old.facts else {}
            facts |= {**new.facts, "order": [*listed, *new.facts.get("order", ())]}
            finding = fit_encoder(values, old.facts, "auto", False, 2).check(new.values, facts)
            if finding and finding.refused:
                where = f"In {new.cohort!r}, with {old.cohort!r} in the place of training"
                yield f"{where}: {finding.detail} {finding.remedy}"
            if (finding and finding.refused) or {"labels", "order"} & set(second.facts):
                break


def _joint_facts(group: list[_Column]) -> dict[str, Any]:
    """Return the first title and unit, the longest order, and whether numbers are vouched for."""
    facts = {k: c.facts[k] for c in reversed(group) for k in ("title", "unit") if k in c.facts}
    orders = [column.facts["order"] for column in group if "order" in column.facts]
    if orders:
        facts["order"] = max(orders, key=len)
    elif all(c.is_number for c in group) and any("factor" in c.facts for c in group):
        facts["factor"] = 1
    return facts


def units_seem_to_differ(ends: Collection[float]) -> bool:
    """Whether the ends of follow-up, in units that are not known, lie too far apart for one."""
    return max(ends) > _OTHER_UNIT * min(ends)


def _time_unit(cohorts: dict[str, Cohort]) -> str | None:
    """Return the first cohort's unit. If any cohort's is known, all must be."""
    followed = {name: cohort for name, cohort in cohorts.items() if cohort.endpoints}
    unit = next((cohort.time_unit for cohort in followed.values() if cohort.time_unit), None)
    unknown = [name for name, c in followed.items() if conversion(c.time_unit, unit) is None]
    last = {name: c.outcomes.filter(regex="_time$").max(axis=None) for name, c in followed.items()}
    if unknown and (unit or units_seem_to_differ(last.values())):
        ends = ", ".join(
            f"{last[name]:.4g} {c.time_unit or '(unit unknown)'} in {name!r}"
            for name, c in followed.items()
        )
        raise ValueError(
            f"The unit of time of {listing(unknown)} is not known, and may not be the others': "
            f"follow-up ends at {ends}. Give it as time_unit=, or in each one's cohort.toml:\n"
            + toml_lines({"time_unit": unit or "days"})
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
        names = {n: cohorts[n].causes[chosen[n]].values() for n in with_causes}
        numbered = [name for name, own in names.items() if all(map(str.isdecimal, own))]
        if 0 < len(numbered) < len(names):
            raise ValueError(
                f"The causes of {endpoint!r} have only numbers in {listing(numbered)}, and names "
                "in the other cohorts. Give them those names."
            )
        delayed = any(f"{own}_entry" in cohorts[name].outcomes for name, own in chosen.items())
        for name, own in chosen.items():
            table, factor = cohorts[name].outcomes, conversion(cohorts[name].time_unit, unit) or 1
            event = table[f"{own}_event"]
            if with_causes:
                codes = _cause_codes(cohorts[name].causes[own], causes.setdefault(endpoint, {}))
                event = event.map({0: 0} | codes)
            columns[name][f"{endpoint}_time"] = table[f"{own}_time"] * factor
            columns[name][f"{endpoint}_event"] = event
            if delayed:
                columns[name][f"{endpoint}_entry"] = table.get(f"{own}_entry", event * 0) * factor
            if own != endpoint:
                notes.append(Note("matched", name, f"gives {own!r} as the endpoint {endpoint!r}."))
    return {name: pd.DataFrame(found) for name, found in columns.items()}, causes


def _cause_codes(labels: dict[int, str], joined: dict[int, str]) -> dict[int, int]:
    """Match one cohort's causes to those so far by their labels, and add the new ones."""
    codes = {text.casefold(): code for code, text in joined.items()}
    for code, text in labels.items():
        if text.casefold() not in codes:
            free = code if code not in joined else max(joined) + 1
            codes[text.casefold()], joined[free] = free, text
    return {code: codes[text.casefold()] for code, text in labels.items()}
