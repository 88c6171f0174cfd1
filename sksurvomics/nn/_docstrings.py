"""Complete docstrings for estimators that inherit most of their parameters."""

import inspect
import re
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def inherit_docs(cls: Class) -> Class:
    """Add the bases' parameters and attributes to a docstring, and the class's own defaults."""
    if cls.__doc__ is None:  # python -OO
        return cls
    summary, sections = _sections(cls)
    parameters, signature = _entries(cls, "Parameters"), inspect.signature(cls).parameters
    positional = [name for name, p in signature.items() if p.kind is not p.KEYWORD_ONLY]
    merged = {
        "Parameters": "\n".join(
            parameters[name].replace("\n", f", default={signature[name].default!r}\n", 1)
            for name in dict.fromkeys([*positional, *parameters])
        ),
        "Attributes": "\n".join(_entries(cls, "Attributes").values()),
    }
    merged |= {title: text for title, text in sections.items() if title not in merged}
    parts = [f"{title}\n{'-' * len(title)}\n{text}" for title, text in merged.items()]
    cls.__doc__ = "\n\n".join([summary, *parts]) + "\n"
    return cls


def _sections(cls: type) -> tuple[str, dict[str, str]]:
    summary, *rest = (part.strip() for part in _HEADING.split(inspect.cleandoc(cls.__doc__ or "")))
    return summary, dict(zip(rest[::2], rest[1::2], strict=True))


def _entries(cls: type, title: str) -> dict[str, str]:
    """Return a section's entries by name, each from the nearest class that describes it."""
    entries: dict[str, str] = {}
    for base in cls.__mro__:
        for entry in re.findall(
            r"^\w+ : .*(?:\n .*)*", _sections(base)[1].get(title, ""), re.MULTILINE
        ):
            entries.setdefault(entry.partition(" ")[0], entry)
    return entries
