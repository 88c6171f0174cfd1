"""To and from MuData, whose modalities are views and whose ``.obs`` holds the rest."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.extras import require
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, check_view_names
from sksurvomics.io.tables import (
    FrameTable,
    Known,
    Options,
    Reading,
    Records,
    check_cells,
    check_named,
    find_endpoints,
    merge_repeats,
    name_endpoints,
    outcome_table,
    own_covariates,
    read_outcomes,
)

_INDEX = "obs names"


@contextmanager
def _mudata() -> Iterator[Any]:
    with warnings.catch_warnings():
        # Notices of coming defaults, and of genes that two modalities share: neither matters here.
        warnings.filterwarnings("ignore", category=FutureWarning, module="mudata")
        warnings.filterwarnings("ignore", ".*(var_names|[Vv]ariable names)")
        yield require("mudata", "io")


def read_h5mu(
    path: Path, reading: Reading, views: Collection[str] | None, expected: Collection[str]
) -> Cohort:
    """Read an ``.h5mu`` file."""
    with _mudata() as mudata:
        try:
            mdata = mudata.read_h5mu(path)
        except (OSError, KeyError, ValueError) as error:
            raise ValueError(f"{path.name} is damaged or not a MuData file ({error}).") from None
    return _cohort(mdata, {}, reading, views, expected)


def _cohort(
    mdata: Any,
    layers: Mapping[str, str],
    reading: Reading,
    wanted: Collection[str] | None = None,
    expected: Collection[str] = (),
) -> Cohort:
    """Build a cohort from a MuData object."""
    if not hasattr(mdata, "mod"):
        raise TypeError(
            f"Expected a MuData, not {type(mdata).__name__}: use MuData({{'rna': adata}})."
        )
    check_view_names(layers, mdata.mod, "layers")
    check_view_names(wanted or [], [*mdata.mod, CLINICAL], "views")
    obs = _shared_obs(mdata, reading)
    categorical = [*reading.categorical, *obs.select_dtypes("category").columns]
    table = FrameTable(
        obs.reset_index(names=_INDEX),
        replace(reading, id_column=_INDEX, categorical=categorical),
        ".obs",
    )
    records = Records.read(table, Known())
    check_named(reading, records.cells.columns)
    endpoints = find_endpoints(records, dedicated=bool(reading.endpoints))
    clinical = own_covariates(records, endpoints, endpoints.values(), expected)
    spelling = {name_key(column): column for column in obs.columns}
    clinical = clinical.rename(columns=lambda column: spelling.get(name_key(column), column))
    views = {CLINICAL: clinical} if clinical.shape[1] else {}
    for name, modality in mdata.mod.items():
        frame = _matrix(name, modality, layers.get(name))
        table.name = f"modality {name!r}"
        table.note("read", f"{len(frame)} patients; {frame.shape[1]} features.")
        frame = merge_repeats(frame, table)
        views[name] = views[name].join(frame, how="outer") if name in views else frame
    table.name = ".obs"
    views = {name: view for name, view in views.items() if wanted is None or name in wanted}
    outcomes = read_outcomes(records, endpoints) if endpoints else None
    return table.reading.cohort(views, outcomes)


def to_mudata(cohort: Cohort) -> Any:
    """Return a modality for each omics view, with outcomes and clinical columns in ``.obs``."""
    omics = {name: table for name, table in cohort.views.items() if name != CLINICAL}
    if not omics:
        raise ValueError("A MuData needs at least one omics view, and this cohort has none.")
    assayed = pd.Index([]).append([table.index for table in omics.values()])
    # MuData knows only the patients of its modalities, so the rest get a blank row in the first.
    first, unassayed = next(iter(omics)), cohort.patients.difference(assayed, sort=False)
    omics[first] = omics[first].reindex(omics[first].index.append(unassayed))
    with _mudata() as mudata:
        anndata = require("anndata", "io")
        mdata = mudata.MuData(
            {name: anndata.AnnData(table.copy()) for name, table in omics.items()}
        )
    clinical = cohort.views.get(CLINICAL, pd.DataFrame())
    for name, column in (*outcome_table(cohort).items(), *clinical.items()):
        if not pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column):
            column = column.map(str, na_action="ignore").astype("category")
        mdata.obs[name] = column.reindex(mdata.obs_names)
    return mdata


def _shared_obs(mdata: Any, reading: Reading) -> pd.DataFrame:
    """Return the columns about patients, without those that describe one assay of them."""
    prefixes = tuple(f"{name}:" for name in mdata.mod)
    obs = mdata.obs.loc[:, [not str(column).startswith(prefixes) for column in mdata.obs.columns]]
    obs, asked, others = obs.copy(), {name_key(name) for name in reading.covariates}, []
    for modality in mdata.mod.values():
        paired = {
            column for pair in name_endpoints(modality.obs.columns).values() for column in pair
        }
        for name, column in modality.obs.items():
            if name in mdata.obs:
                continue
            if name in paired or name_key(name) in asked:
                column = column.astype(object).reindex(obs.index)
                obs[name] = obs[name].where(obs[name].notna(), column) if name in obs else column
            else:
                others.append(name)
    if others:
        text = f"{listing(dict.fromkeys(others), 10)}. To keep one, name it in covariates=."
        reading.note("skipped", "the modalities' own .obs", text)
    return obs


def _matrix(name: str, modality: Any, layer: str | None) -> pd.DataFrame:
    values = modality.X if layer is None else modality.layers.get(layer)
    if values is None:
        raise ValueError(
            f"Modality {name!r} has no {'.X' if layer is None else f'layer {layer!r}'}. Choose "
            f"with layers={{{name!r}: ...}} from: {listing(modality.layers) or 'none'}."
        )
    check_cells(modality.n_obs * modality.n_vars, f"Modality {name!r}")
    values = values[:] if modality.isbacked else values
    values = values.astype(np.float32)
    values = values.toarray() if sparse.issparse(values) else np.asarray(values)
    return pd.DataFrame(values, modality.obs_names, modality.var_names, copy=False)


def from_mudata(
    mdata: Any, layers: Mapping[str, str] | None = None, **options: Unpack[Options]
) -> Cohort:
    """Build a cohort from a ``MuData``; see :meth:`Cohort.from_mudata`."""
    return _cohort(mdata, layers or {}, Reading(**options))
