"""What one cell means: text, a number, or nothing."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sksurvomics.core.views import BLANK_AMONG_NUMBERS
from sksurvomics.io.options import Source

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "<na>", "#n/a", "null", "-", "--", "–", "—", ".", "?"}
    | {"missing", "unknown", "not available", "not applicable", "not reported", "not evaluated"}
    | {"discrepancy", "pending", "not known", "not allowed to collect"}
)
NO_NUMBER = MISSING | BLANK_AMONG_NUMBERS

WORKBOOK = ""  # in place of a separator, which would hint at the decimal mark

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
_OTHER = {".": ",", ",": "."}
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*(e[-+]?\d+)?|true|false", re.I)
# '1,234', and then perhaps more thousands, and decimals.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_INVISIBLE = re.compile(r"[\u200b\ufeff]|^'(?=[-+=@])")


def clean(cell: str) -> str:
    """Return a cell without stray spaces, invisible characters or a spreadsheet's apostrophe."""
    if cell.isascii() and cell.isalnum():
        return cell
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFKC", cell)).split())


def is_missing(cell: str, spellings: frozenset[str] = MISSING) -> bool:
    """Say whether a clean cell is one of the usual spellings of "missing"."""
    return cell.lower().strip("[]") in spellings or cell == "[Completed]"  # a TCGA form's remark


def is_number(cell: str) -> bool:
    """Say whether a clean cell looks like a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def is_infinity(cell: str) -> bool:
    """Say whether a clean cell spells infinity."""
    return cell.lower().lstrip("-+") in ("inf", "infinity")


def has_number(row: Iterable[str]) -> bool:
    """Say whether any raw cell of a row looks like a number."""
    return any(is_number(cell.strip()) for cell in row)


def not_a_number(cell: str) -> str:
    """Word the refusal of a cell that should be a number."""
    if is_infinity(cell) or (is_number(cell) and "e" in cell.lower()):  # the exponent is too large
        return f"{cell!r} is infinite. Give a finite value or a blank; log(0) is a common cause."
    text = f"{cell!r} is not a number as this table writes them. Correct it or leave it blank."
    return f"{text} If it has thousands separators, state decimal=." if is_number(cell) else text


@dataclass(frozen=True)
class NumberFormat:
    """How one table writes numbers."""

    decimal: str = "."
    grouped: bool = False  # whether the other mark may separate thousands

    @classmethod
    def infer(cls, cells: Iterable[str], separator: str, source: Source) -> "NumberFormat":
        """Settle the decimal mark from a table's own numbers, or else from the option."""
        stated = source.reading.decimal
        proofs, doubts = {".": 0, ",": 0}, {}
        grouped = hundreds = False
        for cell in cells:
            cell = cell.strip().lstrip("-+−")
            if cell.isdecimal():
                hundreds |= len(cell) > 2
            elif (match := _THOUSANDS.fullmatch(cell)) and not (match[2] or match[3]):
                doubts[match[1]] = cell
            elif match:
                proofs[_OTHER[match[1]]] += 1
                grouped = True
            elif match := re.fullmatch(r"[\d\s]*([.,])\d+([eE][-+]?\d+)?", cell):
                proofs[match[1]] += 1
        if any(proofs.values()):
            decimal = max(proofs, key=proofs.__getitem__)
            return cls(decimal, grouped or decimal == stated)
        if not doubts:
            return cls(stated or ".", stated is not None)
        mark, example = max(doubts.items())
        if mark == "." and separator not in (";", WORKBOOK):
            return cls(".", stated == ".")
        if stated is not None:
            return cls(stated, True)
        # Numbers in the thousands would have unmarked hundreds beside them.
        if separator == ";" and len(doubts) == 1 and not hundreds:
            return cls(mark)
        source.fail(
            f"{example!r} could be {example.replace(mark, '')} or {example.replace(mark, '.')}. "
            f"Pass decimal={_OTHER[mark]!r} for the first, or decimal={mark!r} for the second.",
            guess={"decimal": _OTHER[mark]},
        )

    def parse(
        self, cells: pa.Array, dtype: pa.DataType
    ) -> tuple[NDArray[np.floating], NDArray[np.intp]]:
        """Return the cells' values, NaN where missing, and the positions that hold no number."""
        blank = pc.or_(pc.equal(cells, ""), pc.equal(cells, "NA"))
        if blank.true_count:
            cells = pc.if_else(blank, None, cells)
        if self.decimal == ",":  # swapped, so that a stray point cannot pass for a decimal mark
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "'"), ",", ".")
        bad = np.empty(0, dtype=np.intp)
        try:
            values = cells.cast(dtype)
        except pa.ArrowInvalid:
            cells, bad = self._tidy(cells)
            values = cells.cast(dtype)
        array = values.to_numpy(zero_copy_only=False)
        return array, np.union1d(bad, np.flatnonzero(np.isinf(array)))

    def read(self, cells: pd.Series) -> tuple[pd.Series, pd.Series]:
        """Return a column's numbers, and the cells that hold something else."""
        values, bad = self.parse(pa.array(cells.tolist(), pa.string()), pa.float64())
        return pd.Series(np.where(np.isinf(values), np.nan, values), cells.index), cells.iloc[bad]

    def _tidy(self, cells: pa.Array) -> tuple[pa.Array, NDArray[np.intp]]:
        """Respell the cells that are not plain numbers, each distinct one once."""
        cells = pc.utf8_trim_whitespace(cells)
        odd = pc.invert(pc.match_substring_regex(cells, _PLAIN, ignore_case=True)).fill_null(False)
        coded = cells.filter(odd).dictionary_encode()
        spelled = pa.array([self._respell(cell) for cell in coded.dictionary.to_pylist()], "string")
        spelled = spelled.take(coded.indices)
        bad = np.flatnonzero(odd)[spelled.is_null().to_numpy(zero_copy_only=False)]
        return pc.replace_with_mask(cells, odd, spelled), bad

    def _respell(self, cell: str) -> str | None:
        cell = clean(cell).lower().replace("−", "-")
        if is_missing(cell.replace("'", ".") if self.decimal == "," else cell, NO_NUMBER):
            return "nan"
        marks = {".": " ,", ",": " '"}[self.decimal] if self.grouped else " "
        if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+(\.\d+)?", cell):
            cell = cell.translate(str.maketrans("", "", marks))
        cell = {"true": "1", "false": "0"}.get(cell, cell)
        return cell if re.fullmatch(_PLAIN, cell, re.ASCII) else None
