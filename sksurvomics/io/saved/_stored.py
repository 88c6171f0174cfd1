"""Building a file's objects from their stored state, after that state has been migrated."""

import json
import zipfile
from collections.abc import Collection
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any

from sksurvomics.io.saved._migrations import current_name, migrate
from sksurvomics.io.saved._trusted import OWN_TYPES

_SCHEMA = "schema.json"


class Stored:
    """What skops builds in place of one of our objects. It turns into that object."""

    def __setstate__(self, content: tuple[list[Any], dict[str, Any] | None]) -> None:
        (module, name, version), state = content
        cls = getattr(import_module(module), name)
        state = migrate(cls, dict(state or {}), version)
        self.__class__ = cls
        if hasattr(cls, "__setstate__"):
            cls.__setstate__(self, state)
        else:
            vars(self).update(state)


STORED = f"{__name__}.{Stored.__name__}"


def current_type(stored: str, version: int) -> str:
    """Return today's dotted name of a stored type. Ours are found by name, wherever they were."""
    module, _, name = stored.rpartition(".")
    ours = module.partition(".")[0] == "sksurvomics"
    return OWN_TYPES.get(current_name(name, version), stored) if ours else stored


def with_stand_ins(path: Path, version: int, users: Collection[str]) -> bytes:
    """Return a file in which our objects, and users' subclasses of them, load as ``Stored``."""

    def edit(node: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(node.get("__loader__"), str):
            return node
        dotted = current_type(f"{node['__module__']}.{node['__class__']}", version)
        node["__module__"], _, node["__class__"] = dotted.rpartition(".")
        if node["__loader__"] == "ObjectNode" and _is_ours(dotted, users):
            label = json.dumps([node["__module__"], node["__class__"], version])
            content = [_node("str", "JsonNode", label), node["content"]]
            node["content"] = _node("tuple", "TupleNode", content)
            node["__module__"], node["__class__"] = __name__, Stored.__name__
        return node

    with zipfile.ZipFile(path) as source, zipfile.ZipFile(buffer := BytesIO(), "w") as copy:
        for name in source.namelist():
            data = source.read(name)
            copy.writestr(
                name, json.dumps(json.loads(data, object_hook=edit)) if name == _SCHEMA else data
            )
    return buffer.getvalue()


def _is_ours(dotted: str, users: Collection[str]) -> bool:
    if dotted not in users:
        return dotted in OWN_TYPES.values()
    module, _, name = dotted.rpartition(".")
    bases = getattr(import_module(module), name).__mro__
    return any(base.__module__.startswith("sksurvomics.") for base in bases)


def _node(name: str, loader: str, content: Any) -> dict[str, Any]:
    return {"__class__": name, "__module__": "builtins", "__loader__": loader, "content": content}
