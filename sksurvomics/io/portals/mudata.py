"""To and from MuData, whose modalities are views and whose ``.obs`` holds the rest."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.extras import require
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.tables import ID_COLUMNS, SAMPLE_KIND_COLUMNS
from sksurvomics.core.views import CLINICAL, check_view_names
from sksurvomics.io.options import Reading, Source, check_options
from sksurvomics.io.patients.assemble import assemble
from sksurvomics.io.patients.endpoints import name_endpoints
from sksurvomics.io.patients.outcomes import outcome_table
from sksurvomics.io.tables.assays import Assay
from sksurvomics.io.tables.features import one_column_each
from sksurvomics.io.tables.files import check_cells
from sksurvomics.io.tables.records import Records
from sksurvomics.io.tables.table import FrameTable

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData

_INDEX = "obs names"


@contextmanager
def _mudata() -> Iterator[ModuleType]:
    with warnings.catch_warnings():
        # Notices of coming defaults, and of genes that two modalities share: neither matters here.
        warnings.filterwarnings("ignore", category=FutureWarning, module="mudata")
        warnings.filterwarnings("ignore", ".*(var_names|[Vv]ariable names)")
        yield require("mudata", "io")


def read_h5mu(path: Path, reading: Reading) -> Cohort:
    """Read an ``.h5mu`` file."""
    if reading.outcome is not None:
        raise ValueError("The outcomes of an .h5mu file are in its .obs; leave outcome= out.")
    with _mudata() as mudata:
        try:
            with require("h5py", "io").File(path) as file:
                sizes = {name: getattr(m.get("X"), "size", 0) for name, m in file["mod"].items()}
        except (OSError, KeyError) as error:
            raise ValueError(f"{path.name} is damaged or not a MuData file ({error}).") from None
        for name, size in sizes.items():  # before a compressed matrix is unpacked
            check_cells(size, f"Modality {name!r}")
        return _cohort(mudata.read_h5mu(path), {}, reading)


def from_mudata(mdata: "MuData", layers: Mapping[str, str] | None = None, **options: Any) -> Cohort:
    """Build a cohort from a ``MuData``; see :meth:`Cohort.from_mudata`."""
    if not hasattr(mdata, "mod"):
        raise TypeError(f"Expected a MuData, not {type(mdata).__name__}: use MuData({{'rna': x}}).")
    return _cohort(mdata, layers or {}, Reading(**check_options(options)))


def _cohort(mdata: "MuData", layers: Mapping[str, str], reading: Reading) -> Cohort:
    check_view_names(layers, mdata.mod, "layers")
    obs = _shared_obs(mdata, reading)
    reading.categorical = [*reading.categorical, *obs.select_dtypes("category").columns]
    reading.id_column = _INDEX
    records = Records.read(FrameTable(obs.reset_index(names=_INDEX), reading, ".obs"))
    assays = {
        name: _assay(name, modality, layers.get(name), reading)
        for name, modality in mdata.mod.items()
        if reading.wants(name)
    }
    cohort = assemble(reading, assays, [records])
    spelling = {name_key(column): column for column in obs.columns}  # only files' become lower case
    names = {c: spelling.get(name_key(c), c) for c in cohort.views.get(CLINICAL, ())}
    return cohort.recode({old: {"rename": new} for old, new in names.items() if new != old})


def to_mudata(cohort: Cohort) -> "MuData":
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
        mdata = mudata.MuData({name: anndata.AnnData(view.copy()) for name, view in omics.items()})
    clinical = cohort.views.get(CLINICAL, pd.DataFrame())
    for name, column in (*outcome_table(cohort).items(), *clinical.items()):
        if not pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column):
            column = column.map(str, na_action="ignore").astype("category")
        mdata.obs[name] = column.reindex(mdata.obs_names)
    return mdata


def _shared_obs(mdata: "MuData", reading: Reading) -> pd.DataFrame:
    """Return the columns about patients, without those that describe one assay of them."""
    prefixes = tuple(f"{name}:" for name in mdata.mod)
    obs = mdata.obs.loc[:, [not str(column).startswith(prefixes) for column in mdata.obs.columns]]
    obs, others = obs.copy(), []
    named = [*reading.covariates, *(reading.columns or ())]
    asked = {*map(name_key, named), *ID_COLUMNS, *SAMPLE_KIND_COLUMNS}
    for modality in mdata.mod.values():
        paired = {c for pair in name_endpoints(modality.obs.columns).values() for c in pair}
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


def _assay(name: str, modality: "AnnData", layer: str | None, reading: Reading) -> Assay:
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
    ids, features = (pd.Index(names, object) for names in (modality.obs_names, modality.var_names))
    source = Source(f"modality {name!r}", reading)
    source.note("read", f"{len(ids)} samples; {len(features)} features.")
    about = modality.var.astype(object).fillna("").astype(str).rename(columns=name_key)
    about = about.reset_index(drop=True).loc[:, ~about.columns.duplicated()]
    frame = pd.DataFrame(values, ids, features, copy=False)
    return Assay(one_column_each(frame, name, source, about), source)
