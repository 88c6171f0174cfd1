"""Which names stand for the same gene.

The names come from the HUGO Gene Nomenclature Committee (genenames.org), as of July 2024.
``scripts/build_gene_table.py`` rebuilds the table from a newer download.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.views import label

# Where two names in one table lead to the same gene, the lower of these wins.
_CURRENT, _FORMER, _ALIAS = range(3)

# A version is dropped; the second copy of a gene, marked _PAR_Y, is not the gene.
_ENSEMBL = re.compile(r"(?<![A-Z0-9])(ENS[A-Z]{0,4}[GTP]\d{11})(?:\.\d+)?(?![\d.]|_PAR_Y)")
# TP53|7157 and TP53 (7157). Other separators occur within the names of probes and loci.
_PARTS = re.compile(r"\s*\|\s*|\s+\(|\)$")
_ENTREZ = re.compile(r"(?:LOC)?([1-9]\d*)")
# SEPT7 and MARCH5, as a spreadsheet saves them. 1-Mar and 2-Mar could be MARC1 and MARC2.
_DATE = re.compile(r"0?(\d+)-(SEP|(?<!\b[12]-)(?<!0[12]-)MAR)")

#: What a name stands for, and whether it is the current name, a former one or an alias.
_Identity = tuple[str, int]


def gene_symbols(names: Iterable[object]) -> list[str | None]:
    """Return each name's current HGNC symbol, or None if it is unknown or ambiguous.

    A name may be a symbol, a former symbol, an alias, an Entrez ID, an Ensembl ID with or without
    its version, or a pair such as ``TP53|7157``, where the ID decides. Case is ignored.

    Parameters
    ----------
    names : iterable of str or int

    Returns
    -------
    list of str or None

    Examples
    --------
    >>> gene_symbols(["MLL2", 7157, "ENSG00000141736.14", "ER", "cg00000029"])
    ['KMT2D', 'TP53', 'ERBB2', None, None]
    """
    return [found[0] if (found := _gene(label(name))) else None for name in names]


def match_genes(wanted: Iterable[object], offered: Iterable[object]) -> NDArray[np.intp]:
    """Return the position in ``offered`` of each wanted gene, or -1 if it is not there.

    The same name wins, then the same Ensembl or Entrez ID, even one that HGNC does not know,
    and then the same gene by :func:`gene_symbols`. An offered name serves one wanted name at most.
    Where several names of one list stand for the same gene, its current symbol or ID is taken
    before a former symbol, and that before an alias; if two are equally good, neither is.

    Parameters
    ----------
    wanted, offered : iterable of str or int
        Names of features, without a view's prefix. They need not be genes.

    Returns
    -------
    ndarray of int, with one entry for each wanted name

    Examples
    --------
    >>> match_genes(["TP53", "MLL2", "EGFR"], ["KMT2D", "ENSG00000141510.17"]).tolist()
    [1, 0, -1]
    """
    wanted_names, offered_names = [*map(label, wanted)], [*map(label, offered)]
    first = {name: at for at, name in reversed(list(enumerate(offered_names)))}
    found = {name: first.pop(name, -1) for name in dict.fromkeys(wanted_names)}
    if not (counts_up(wanted_names) or counts_up(offered_names)):
        for identify in _ensembl_id, _entrez_id, _gene:
            if not (first and (unmatched := [name for name, at in found.items() if at < 0])):
                break
            candidates = _best_names(first, identify)
            for identity, name in _best_names(unmatched, identify).items():
                if identity in candidates:
                    found[name] = first.pop(candidates[identity])
    return np.array([found[name] for name in wanted_names], dtype=np.intp)


def counts_up(names: list[str], least: int = 4) -> bool:
    """Tell the numbers of rows or columns, 0, 1, 2, ... or 1, 2, 3, ..., from IDs."""
    start = int(names[:1] == ["1"])
    return len(names) >= least and all(name == str(k) for k, name in enumerate(names, start))


def _best_names(
    names: Iterable[str], identify: Callable[[str], _Identity | None]
) -> dict[str, str]:
    """Map each gene to its best name among ``names``, leaving out those with a tie."""
    candidates: dict[str, list[tuple[int, str]]] = {}
    for name in names:
        if identity := identify(name):
            candidates.setdefault(identity[0], []).append((identity[1], name))
    ranked = {gene: sorted(found) for gene, found in candidates.items()}
    return {
        gene: found[0][1]
        for gene, found in ranked.items()
        if len(found) == 1 or found[0][0] < found[1][0]
    }


def _ensembl_id(name: str) -> _Identity | None:
    ids = _ENSEMBL.findall(name.upper())
    return (ids[0], _CURRENT) if len(ids) == 1 else None


def _entrez_id(name: str) -> _Identity | None:
    ids = {match[1] for part in _PARTS.split(name) if (match := _ENTREZ.fullmatch(part))}
    return (ids.pop(), _CURRENT) if len(ids) == 1 else None


def _gene(name: str) -> _Identity | None:
    known = _known_names()
    if (name := name.upper()) in known:
        return known[name]
    for identity in _ensembl_id(name), _entrez_id(name):
        if identity and identity[0] in known:
            return known[identity[0]]
    if date := _DATE.fullmatch(name):
        return known.get({"SEP": "SEPT", "MAR": "MARCH"}[date[2]] + date[1])
    # R writes HLA-A as HLA.A. Two symbols side by side are a probe for both, so for neither.
    symbols = [part for part in _PARTS.split(name) if part and not part[0].isdigit()]
    symbols = [part for part in symbols if not _ENSEMBL.search(part)]
    return known.get(symbols[0].replace(".", "-")) if len(symbols) == 1 else None


@cache
def _known_names() -> dict[str, _Identity | None]:
    """Return every name and ID in upper case, with None for those that are ambiguous."""
    table = pd.read_csv(
        Path(__file__).with_name("hgnc.tsv.xz"), sep="\t", dtype=str, keep_default_na=False
    )
    known: dict[str, _Identity | None] = {}
    for kind, columns in (  # each overrides those before it
        (_ALIAS, ["alias_symbol"]),
        (_FORMER, ["prev_symbol"]),
        (_CURRENT, ["symbol", "entrez_id", "ensembl_gene_id"]),
    ):
        names: dict[str, _Identity | None] = {}
        for column in columns:
            for symbol, cell in zip(table["symbol"], table[column], strict=True):
                for name in cell.upper().split("|"):
                    gene = symbol, kind
                    names[name] = gene if names.get(name, gene) == gene else None
        known |= names
    return known | dict.fromkeys(["", "NA", "NAN"])  # a blank, although two genes had such names
