"""DLVPM's path matrix, from the ways that users write it."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse.csgraph import connected_components

from sksurvomics.core.messages import listing
from sksurvomics.core.views import check_view_names

Targets: TypeAlias = str | Sequence[str] | Mapping[str, float]
Paths: TypeAlias = Mapping[str, Targets] | pd.DataFrame | ArrayLike | None


def path_array(paths: Paths, views: list[str]) -> NDArray[np.float64]:
    """Return a checked views × views matrix."""
    if paths is None:
        return 1 - np.eye(len(views))
    if isinstance(paths, pd.DataFrame):
        paths = paths.to_dict("index")
    if isinstance(paths, Mapping):
        matrix = _from_edges(
            {(v, u): w for v in paths for u, w in _targets(paths[v]).items()}, views
        )
    elif np.asarray(paths).dtype.kind == "U" and np.shape(paths)[1:] == (2,):
        matrix = _from_edges({(v, u): 1.0 for v, u in np.asarray(paths).tolist()}, views)
    else:
        matrix = np.array(paths, dtype=np.float64)

    if matrix.shape != (len(views), len(views)):
        raise ValueError(
            f"path_matrix has shape {matrix.shape}, but X has {len(views)} omics views: "
            f"{listing(views, 20)}. Give a row and a column for each, or pairs of names."
        )
    if not (np.isfinite(matrix) & (matrix >= 0)).all() or matrix.diagonal().any():
        raise ValueError("path_matrix must be finite and not negative, with a zero diagonal.")
    group = connected_components(matrix, directed=False)[1]
    if (apart := group != np.bincount(group).argmax()).any():
        raise ValueError(
            f"path_matrix leaves {listing(np.array(views)[apart])} isolated from the other views, "
            "so their embeddings cannot be averaged. Add a path, or drop them with SelectViews."
        )
    return matrix


def _targets(targets: Targets) -> Mapping[str, float]:
    if isinstance(targets, Mapping):
        return targets
    return dict.fromkeys([targets] if isinstance(targets, str) else targets, 1.0)


def _from_edges(edges: dict[tuple[str, str], float], views: list[str]) -> NDArray[np.float64]:
    check_view_names(dict.fromkeys(view for edge in edges for view in edge), views, "path_matrix")
    # A path runs both ways unless its reverse is stated.
    rows = [[edges.get((v, u), edges.get((u, v), 0.0)) for u in views] for v in views]
    return np.array(rows, dtype=np.float64)
