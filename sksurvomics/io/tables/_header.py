"""How a text table starts: its separator, and the row that names its columns."""

import csv
from collections import Counter
from statistics import median_high

from sksurvomics.io.tables._cells import has_number

_SEPARATORS = "\t;,|"


def find_separator(lines: list[str]) -> str:
    """Return the separator that gives the most lines the same number of cells."""
    lines = [line for line in lines if not line.startswith("#")]

    def agreement(separator: str) -> int:
        widths = Counter(_width(line, separator) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) or not agreement(" ") else " "


def _width(line: str, separator: str) -> int:
    if '"' not in line or separator not in line:
        return line.count(separator) + 1
    try:
        return len(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    except csv.Error:  # a long line is one oversized cell under the wrong separator
        return 1


def lacks_corner(header: list[str], rows: list[list[str]]) -> bool:
    """Say whether the header leaves out the row names' cell, as R's write.table does."""
    longer = all(len(row) == len(header) + 1 for row in rows)
    return longer and bool(header[0].strip()) and any(row[-1].strip() for row in rows)


def header_position(rows: list[list[str]]) -> int:
    """Return the first row that names the columns, passing over comments and titles."""
    filled = [len(row) - row.count("") - row.count(" ") for row in rows]
    start = next((i for i, row in enumerate(rows) if not row[0].startswith("#")), 0)
    usual = median_high(filled[(start + len(rows)) // 2 :])
    candidates = [
        i
        for i in range(start, len(rows))
        if filled[i] + (not rows[i][0].strip()) > max(usual / 2, 1)
    ]
    for i in candidates:
        if i != candidates[0] and has_number(rows[i]):
            break  # the data have begun
        below = rows[i + 1 :]
        # A title can be one cell short too, but then a row of names comes before the numbers.
        names_below = bool(below) and not has_number(below[0]) and any(map(has_number, below))
        corner = not rows[i][0].strip() or (lacks_corner(rows[i], below) and not names_below)
        if filled[i] + corner >= usual:
            return i
    return candidates[0] if candidates else start
