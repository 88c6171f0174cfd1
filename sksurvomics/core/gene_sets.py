"""Gene sets, from a GMT file or a mapping, and the columns that belong to each."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.genes import gene_symbols
from sksurvomics.core.messages import listing
from sksurvomics.core.views import RESERVED, split_name

GeneSets: TypeAlias = str | os.PathLike[str] | Mapping[str, Iterable[object]]
_LAYOUT = "Each line needs a name, a description (it may be blank) and genes, with tabs between."


def read_gene_sets(sets: GeneSets, features: Collection[str] = ()) -> dict[str, list[str]]:
    """Return each set's genes. A line of a GMT file is a name, a description, then the genes."""
    if isinstance(sets, Mapping):
        if text := [name for name, genes in sets.items() if isinstance(genes, str)]:
            raise ValueError(f"Give the genes of {listing(text)} as a list, not as one text.")
        return {str(name): [str(gene) for gene in genes] for name, genes in sets.items()}
    path, found = Path(sets).expanduser(), dict[str, list[str]]()
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} is not UTF-8 text. Save it as a plain GMT file.") from None
    descriptions = []
    for number, line in enumerate(lines, 1):
        name, *rest = (cell.strip().strip('"') for cell in line.split("\t"))
        if not name and not any(rest):
            continue
        genes = list(filter(None, rest[1:]))
        if len(rest) < 2 or found.setdefault(name, genes) != genes:
            fault = f"repeats the name {name!r}" if name in found else "has no genes"
            raise ValueError(f"Line {number} of {path.name} {fault}. {_LAYOUT}")
        # A set may be described by its own name, or by a number among symbols.
        if genes and rest[0] != name and rest[0].isdecimal() == genes[0].isdecimal():
            descriptions.append(rest[0])
    known = {*features, *(gene for genes in found.values() for gene in genes)}
    lost = [
        d
        for d, symbol in zip(descriptions, gene_symbols(descriptions), strict=True)
        if symbol or d in known
    ]
    if len(lost) > len(found) / 2:
        raise ValueError(f"{path.name} has genes, {listing(lost, 3)}, for descriptions. {_LAYOUT}")
    return found


def set_columns(sets: GeneSets, columns: Sequence[object]) -> dict[str, NDArray[np.intp]]:
    """Return the positions of each set's omics columns, in every view that names its genes.

    A set may also name a whole column, as in ``rna__TP53``. Sets without a column are left out.
    """
    names = [split_name(column) for column in columns]
    omics = [at for at, (view, _) in enumerate(names) if view not in RESERVED]
    features = [names[at][1] for at in omics]
    members = read_gene_sets(sets, features)
    genes = list(dict.fromkeys(gene for listed in members.values() for gene in listed))
    key_of = dict(zip(genes, _identities(genes), strict=True))
    where: dict[str, list[int]] = {}
    for at, identity in zip(omics, _identities(features), strict=True):
        for key in identity, str(columns[at]):
            where.setdefault(key, []).append(at)
    found = {
        name: np.unique(positions)
        for name, listed in members.items()
        if (positions := [at for gene in listed for at in where.get(key_of[gene], ())])
    }
    if not found:
        raise ValueError(
            f"No gene set has a gene among the omics features: the sets name {listing(genes, 3)}, "
            f"and the features are {listing(features, 3)}."
        )
    return found


def _identities(names: list[str]) -> list[str]:
    return [symbol or name for name, symbol in zip(names, gene_symbols(names), strict=True)]
