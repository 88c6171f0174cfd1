"""What a user declares about clinical columns, as in ``[columns]`` of a ``cohort.toml``."""

import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Real
from typing import Annotated, Any, Literal, TypeAlias, get_args, get_origin

import pandas as pd

from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.output import jsonable
from sksurvomics.core.views import RESERVED, SEPARATOR, UNNAMED, label, split_name

#: What is declared of each column, as in ``{"size": {"factor": 10, "unit": "mm"}}``.
Declarations: TypeAlias = Mapping[str, Mapping[str, Any]]

_Label = str | Real | None
_KEYS = {
    "rename": Annotated[str, "a name", lambda name: name.strip() and SEPARATOR not in name],
    "labels": Annotated[Mapping[Any, _Label], 'old labels with new ones, as in {M = "male"}'],
    "order": Annotated[
        Sequence[_Label], "a list of labels, lowest first", pd.api.types.is_list_like
    ],
    "factor": Annotated[Real, "a number, not 0", lambda x: x is not True and 0 < abs(x) < math.inf],
    "unit": Annotated[str, "text"],
    "title": Annotated[str, "text"],
}


def recode(X: pd.DataFrame, columns: Declarations) -> pd.DataFrame:
    """Return ``X`` with its clinical columns and strata as declared; see ``Cohort.recode``.

    A column may be named with or without its view. ``attrs["columns"]`` of the result holds what
    was declared of each column, under its new name.
    """
    check_declarations(columns)
    features = {c: split_name(c)[1] for c in X.columns if split_name(c)[0] in (*RESERVED, UNNAMED)}
    X, facts, renamed = X.copy(deep=False), dict(X.attrs.get("columns", {})), {}
    for name, declared in columns.items():
        column = name if name in features else find_column(name, features, "columns")
        if column in renamed:
            raise ValueError(f"The column {features[column]!r} is declared twice. Join the two.")
        X[column] = _recoded(X[column].rename(name), declared)
        new = declared.get("rename", features[column])
        renamed[column] = str(column).removesuffix(features[column]) + new
        earlier = facts.get(column, {})
        facts[column] = earlier | {key: declared[key] for key in declared if key != "rename"}
        if "factor" in earlier:
            facts[column]["factor"] = earlier["factor"] * declared.get("factor", 1)
    X.columns = pd.Index([renamed.get(column, column) for column in X.columns])
    if not X.columns.is_unique:
        raise ValueError(
            f"Two columns would be named {listing(X.columns[X.columns.duplicated()])}."
        )
    X.attrs["columns"] = {renamed.get(name, name): fact for name, fact in facts.items() if fact}
    return X


def plain_name(column: str) -> str:
    """Return the name that a file's clinical column gets: in lower case, and without spaces."""
    return column.lower().replace(" ", "_")


def find_column(name: str, features: Mapping[Any, str], option: str) -> Any:
    """Return the one column whose feature has this name, whatever its case and punctuation."""
    for key in str, plain_name, name_key:
        found = [column for column, feature in features.items() if key(feature) == key(name)]
        if len(found) == 1:
            return found[0]
    hint = choices(name, features.values())
    raise ValueError(f"{option} names the unknown column {name!r}. {hint}")


def check_declarations(columns: Declarations) -> None:
    """Refuse a misspelt key, and a value of the wrong kind."""
    if not _conforms(columns, Declarations):
        raise ValueError(
            f"Declare each column's {listing(_KEYS, 6)}, as in {{'size': {{'factor': 10}}}}, not "
            f"{columns!r}."
        )
    for name, declared in columns.items():
        try:
            check_values(declared, _KEYS)
        except ValueError as error:
            remark = "In a cohort.toml, the reading options go above the first [columns] table."
            raise ValueError(f"Column {name!r}: {error} {remark}") from None


def check_values(values: Mapping[str, Any], kinds: Mapping[str, Any]) -> None:
    """Check values against ``kinds``: types, annotated with their wording and any further rule."""
    for key, value in values.items():
        if key not in kinds:
            raise ValueError(f"There is no option {key!r}. {choices(key, kinds)}")
        kind, wanted, *rules = get_args(kinds[key])
        if not (_conforms(value, kind) and all(rule(value) for rule in rules)):
            raise ValueError(f"{key} must be {wanted}, not {value!r}.")


def _conforms(value: Any, kind: Any) -> bool:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return pd.api.types.is_scalar(value) and value in parts
    if origin is Mapping:
        return isinstance(value, Mapping) and all(_conforms(v, parts[1]) for v in value.values())
    if origin is Sequence:
        is_list = isinstance(value, Iterable) and not isinstance(value, Mapping)
        return is_list and all(_conforms(entry, parts[0]) for entry in value)
    if origin is os.PathLike or not parts:
        return kind is Any or isinstance(value, origin or kind)
    return any(_conforms(value, part) for part in parts)  # a union


def choices(name: object, known: Iterable[str]) -> str:
    """Say which known name a mistyped one is nearest to, and list them all."""
    known = list(known)
    near = get_close_matches(str(name), known, 1)
    hint = f"Did you mean {near[0]!r}? " if near else ""
    return f"{hint}Choose from: {listing(known, 30) or 'none'}."


def relabelled(column: pd.Series, labels: Mapping[Any, Any]) -> pd.Series:
    """Return a column with some labels replaced, in any letter case. A new label "" is a blank."""
    new = {_key(old): None if value == "" else value for old, value in labels.items()}
    values = column.astype(object)
    held = {_key(value): value for value in values.dropna().unique()}
    # A few new patients may lack a label. But one that resembles an undeclared label is mistyped.
    undeclared = set(held) - set(new) - set(map(_key, labels.values()))
    for old in labels:
        if _key(old) not in held and (near := get_close_matches(_key(old), undeclared, 1, 0.65)):
            raise ValueError(
                f"Column {column.name!r} has no label {old!r}. Did you mean "
                f"{label(held[near[0]])!r}? If not, declare that label too, as itself."
            )
    return values.map(lambda value: new.get(_key(value), value), na_action="ignore").astype(object)


def _recoded(column: pd.Series, declared: Mapping[str, Any]) -> pd.Series:
    if labels := declared.get("labels"):
        had_words = _numbers(column) is None or column.dtype.kind in "iuf"
        column = relabelled(column, labels)
        gives_text = any(isinstance(new, str) and new for new in labels.values())
        if had_words and not gives_text and (numbers := _numbers(column)) is not None:
            column = numbers
        else:
            column = column.map(label, na_action="ignore").astype("category")
    if "factor" in declared:
        if (numbers := _numbers(column)) is None:
            held = listing(column.dropna().unique())
            raise ValueError(f"Column {column.name!r} takes no factor, as it holds text: {held}.")
        column = numbers * declared["factor"]
    return _ordered(column, declared["order"]) if "order" in declared else column


def _ordered(column: pd.Series, order: Collection[Any]) -> pd.Series:
    levels = {_key(level): label(level) for level in order}
    if len(levels) < len(order):
        raise ValueError(f"The order of column {column.name!r} repeats a label.")
    if unlisted := [value for value in column.dropna().unique() if _key(value) not in levels]:
        raise ValueError(
            f"The order of column {column.name!r} lacks {listing(map(label, unlisted), 20)}. Add "
            'each, or give it another label; the label "" is a blank.'
        )
    labels = column.astype(object).map(lambda value: levels[_key(value)], na_action="ignore")
    return labels.astype(pd.CategoricalDtype(list(levels.values()), ordered=True))


def _numbers(column: pd.Series) -> pd.Series | None:
    numbers = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
    return numbers if numbers.count() == column.count() else None


def _key(value: object) -> str:
    return label(value).casefold()


def toml_lines(options: Mapping[str, Any], indent: str = "    ") -> str:
    """Return options as lines of a ``cohort.toml``, to end an error message with.

    The command line keeps indented lines as they are, so that they can be copied.

    Examples
    --------
    >>> print(toml_lines({"time_unit": "days", "columns": {"sex": {"labels": {"M": "male"}}}}, ""))
    time_unit = "days"
    [columns.sex]
    labels = {M = "male"}
    """
    import tomlkit  # slow to import, and needed only here

    def line(keys: list[object], value: Any) -> str:
        if isinstance(value, Mapping):
            entries = (line([key], entry) for key, entry in value.items())
            text = f"{{{', '.join(entries)}}}"
        else:
            text = tomlkit.item("" if value is None else jsonable(value)).as_string()
        return f"{dotted(keys)} = {text}"

    def dotted(keys: list[object]) -> str:
        return tomlkit.key([*map(label, keys)]).as_string()

    lines = []
    for option, value in options.items():
        if option not in ("columns", "status_codes") and isinstance(value, Mapping):
            lines += [line([option, name], entry) for name, entry in value.items()]
        elif option != "columns":
            lines.append(line([option], value))
    for name, declared in options.get("columns", {}).items():
        lines.append(f"[{dotted(['columns', name])}]")
        lines += [line([key], value) for key, value in declared.items()]
    return "\n".join(indent + text for text in lines)
