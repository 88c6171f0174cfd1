"""Several cohorts as one."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksurvomics.core import clinical
from sksurvomics.core.cohort import Cohort, Note
from sksurvomics.core.genes import match_genes
from sksurvomics.core.matching import same_view
from sksurvomics.core.messages import listing
from sksurvomics.core.overlap import shared_patients
from sksurvomics.core.recoding import toml_lines
from sksurvomics.core.units import conversion
from sksurvomics.core.views import CLINICAL, RESERVED, label
from sksurvomics.preprocessing import (
    NumberEncoder,
    declared_labels,
    is_common,
    label_counts,
    spellings_of,
)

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
    views, facts = {}, dict[str, Any]()
    for view, parts in tables.items():
        if view in RESERVED:
            declared = {name: named[name].columns if view == CLINICAL else {} for name in parts}
            views[view], own = _join_clinical(parts, declared, notes)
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

    @property
    def unit(self) -> str | None:
        stated = clinical.stated_unit(self.values.name, self.facts)
        if stated or not self.is_number:
            return stated
        return clinical.age_unit(self.values.name, self.facts, self.values)


def _column(cohort: str, values: pd.Series, declared: Mapping[str, Any]) -> _Column:
    facts = dict(declared.get(values.name, {}))
    if values.dtype == "category" and values.cat.ordered:
        facts["order"] = values.cat.categories.tolist()
    return _Column(cohort, values.dropna(), facts)


def _join_clinical(
    tables: dict[str, pd.DataFrame], declared: Mapping[str, Any], notes: list[Note]
) -> tuple[pd.DataFrame, dict[str, dict[str, Any]]]:
    """Stack the tables, and return what is declared of the result. Raise all doubts at once."""
    groups: list[list[_Column]] = []
    for cohort, table in tables.items():
        own = [_column(cohort, values, declared[cohort]) for _, values in table.items()]
        earlier = [group[0].values.name for group in groups]
        # A column of the very same name has the first claim.
        for column in sorted(own, key=lambda column: column.values.name not in earlier):
            free = [group for group in groups if group[-1].cohort != cohort]
            free.sort(key=lambda group: group[0].values.name != column.values.name)
            if group := next((g for g in free if _is_same_column(g[0], column)), None):
                group.append(column)
            else:
                groups.append([column])
    index = np.concatenate([table.index for table in tables.values()])
    joined, facts, doubts = {}, {}, list[str]()
    for group in groups:
        name = group[0].values.name
        group = [column for column in group if len(column.values)] or group
        numbers = all(column.is_number for column in group)
        new = _in_one_unit(group) if numbers else _in_one_spelling(group)
        doubts += _number_doubts(new) if numbers else _label_doubts(new)
        for before, after in zip(group, new, strict=True):
            old, now = before.values.map(label).to_numpy(), after.values.map(label).to_numpy()
            if (old != now).any():
                example = f"{old[old != now][0]} becomes {now[old != now][0]}"
                notes.append(Note("matched", before.cohort, f"in the column {name!r}, {example}."))
        joined[name] = pd.concat([column.values for column in new]).reindex(index)
        facts[name] = _joint_facts(new)
    if doubts:
        raise ValueError("\n".join(doubts))
    return pd.DataFrame(joined), facts


def _is_same_column(first: _Column, second: _Column) -> bool:
    """Whether two columns have one name, but for any units in it that can be converted."""
    a, b = first.values.name, second.values.name
    if clinical.column_key(a) == clinical.column_key(b):
        return True
    same_stem = clinical.split_unit(a)[0] == clinical.split_unit(b)[0]
    convertible = clinical.unit_factor(first.unit, second.unit) is not None
    return same_stem and convertible and first.is_number and second.is_number


def _in_one_unit(group: list[_Column]) -> list[_Column]:
    """Convert to the first unit that is stated, and ages that can only be days to years."""
    first, units = group[0], [column.unit for column in group]
    unit = clinical.stated_unit(first.values.name, first.facts)
    if unit is None and len(set(units)) > 1:
        is_age = clinical.column_key(first.values.name).partition("_at_")[0] == "age"
        unit = "years" if is_age else next(filter(None, units))
    converted = []
    for column in group:
        factor = clinical.unit_factor(column.unit, unit)
        if factor not in (None, 1):
            column = _Column(column.cohort, column.values * factor, {**column.facts, "unit": unit})
        converted.append(column)
    return converted


def _number_doubts(group: list[_Column]) -> Iterator[str]:
    """Hold each cohort against each other one, as a model holds new patients against its own."""
    encoders = [NumberEncoder(c.values, c.facts, "auto", False, 2) for c in group if len(group) > 1]
    for (a, first), (b, second) in combinations(zip(group, encoders, strict=False), 2):
        # Either cohort's statement settles a doubt between the two.
        settled: dict = {"labels": {}} if {"factor", "labels"} & {*a.facts, *b.facts} else {}
        for new, known, other in (b, first, a), (a, second, b):
            finding = known.informative and known.check(new.values, {**settled, **new.facts})
            if finding and finding.refused:
                where = f"In {new.cohort!r}, with {other.cohort!r} in the place of training"
                yield f"{where}: {finding.detail} {finding.remedy}"
                break


def _in_one_spelling(group: list[_Column]) -> list[_Column]:
    """Write each label as the first cohort that has it does. Words go before codes."""
    if len(group) == 1:
        return group
    known: dict[str, str] = {}
    written = {}
    for column in sorted(group, key=lambda c: ("order" not in c.facts, c.is_number)):
        own = spellings_of(column.values)
        same = clinical.same_labels(own, known, _stages(group, [*known, *own]))
        # Two labels of one cohort are two kinds of patient, however alike they look.
        taken = list(same.values())
        same = {key: new for key, new in same.items() if key == new or taken.count(new) == 1}
        known |= {key: text for key, text in own.items() if key not in same}
        labels = {value: label(value).casefold() for value in column.values.unique()}
        labels = {value: known[same.get(key, key)] for value, key in labels.items()}
        written[column.cohort] = column.values.astype(object).map(labels)
    return [column._replace(values=written[column.cohort]) for column in group]


def _stages(group: list[_Column], labels: list[str]) -> dict[str, clinical.Place]:
    name = group[0].values.name
    return clinical.places(name, labels) if clinical.has_order(name, labels) else {}


def _label_doubts(group: list[_Column]) -> Iterator[str]:
    """Find labels that may be one thing under two names, since no cohort has both."""
    counts = [label_counts(column.values) for column in group]
    sets = [{key for key in own.index if not clinical.means_unknown(key)} for own in counts]
    stages = _stages(group, [key for own in sets for key in own])
    vouched = {key for column in group for key in declared_labels(column.facts)}
    for a, b in combinations(range(len(group)), 2):
        ours, theirs = sets[a] - sets[b] - vouched, sets[b] - sets[a] - vouched
        # A cohort that has labels of both kinds tells them apart, and so do two stages' numerals.
        apart = any(own & ours and own & theirs and own >= theirs for own in sets)
        letters = {stages[key][0] if key in stages else key for key in ours | theirs}
        if not (ours and theirs) or apart or (ours | theirs <= set(stages) and len(letters) == 1):
            continue
        sides = (a, ours), (b, theirs)
        if any(is_common(counts[k][list(own)].sum(), counts[k].sum()) for k, own in sides):
            known, given = (
                [spellings_of(group[k].values)[x] for x in sorted(own)] for k, own in sides
            )
            name = group[b].values.name
            guess = {"columns": {name: {"labels": clinical.guess_labels(given[:30], known)}}}
            yield (
                f"In the column {name!r}, {group[b].cohort!r} has {listing(given)} and "
                f"{group[a].cohort!r} has {listing(known)}, which may be other words for the same. "
                "Say what each label stands for, or that it stands for itself. This guess is for "
                f"the cohort.toml of {group[b].cohort!r}, or Cohort.recode:\n{toml_lines(guess)}"
            )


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
