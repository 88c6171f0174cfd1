"""Wording shared by error messages."""

from collections.abc import Iterable


def listing(items: Iterable[object], limit: int = 5) -> str:
    """Quote the first few items, and count the rest."""
    quoted = [repr(str(item)) for item in items]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest
