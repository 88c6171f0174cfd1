"""The steps from each stored format to the next. No other code knows what an old file holds.

A step edits an object's stored state, a dict of its attributes, before the object is built. It
also applies to subclasses. Objects inside that state are already built, and up to date.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from sksurvomics.io.saved._migrations import heads, networks, preprocessing

State = dict[str, Any]


class Migration(NamedTuple):
    """What changed in one format: classes' new names, and a step for each class by its new name."""

    renamed: dict[str, str]
    steps: dict[str, Callable[[State], None]]


#: By the format that each leads to.
MIGRATIONS = {
    2: Migration(
        {"Bends": "Spline"},
        heads.TO_FORMAT_2 | networks.TO_FORMAT_2 | preprocessing.TO_FORMAT_2,
    ),
    3: Migration({}, heads.TO_FORMAT_3 | networks.TO_FORMAT_3 | preprocessing.TO_FORMAT_3),
}
FORMAT_VERSION = max(MIGRATIONS)


def current_name(name: str, version: int) -> str:
    """Return today's name of a class that was stored in format ``version``."""
    for migration in _since(version):
        name = migration.renamed.get(name, name)
    return name


def migrate(cls: type, state: State, version: int) -> State:
    """Bring the state of an object of class ``cls`` from format ``version`` to the current one."""
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("sksurvomics.")]
    for migration in _since(version):
        for base in ours:
            if step := migration.steps.get(base.__name__):
                step(state)
    return state


def _since(version: int) -> list[Migration]:
    return [migration for target, migration in sorted(MIGRATIONS.items()) if target > version]
