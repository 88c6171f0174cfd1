"""Users' names in messages and labels."""

from collections.abc import Iterable

#: What the usual abbreviations of endpoints stand for.
ENDPOINT_NAMES = {
    "os": "overall survival",
    "dss": "disease-specific survival",
    "pfs": "progression-free survival",
    "pfi": "progression-free interval",
    "dfs": "disease-free survival",
    "dfi": "disease-free interval",
    "rfs": "relapse-free survival",
    "efs": "event-free survival",
    "lfs": "leukaemia-free survival",
    "dmfs": "distant metastasis-free survival",
}


def listing(items: Iterable[object], limit: int = 5) -> str:
    """Quote the first few items, and count the rest."""
    quoted = [repr(str(item)) for item in items]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def printable(text: object) -> str:
    """Spell out line breaks and the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def gist(message: str) -> str:
    """Return a message on one line; of several, the first and last, where a traceback ends."""
    first, *rest = message.strip().splitlines() or [""]
    return printable(" … ".join([first.strip(), *rest[-1:]]))
