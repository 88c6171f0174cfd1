import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sksurvomics import Cohort, make_cohort, read_cohort

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def test_round_trip_through_a_file_keeps_patients_without_omics(tmp_path):
    cohort = make_cohort(40, {"a": ("count", 4), "b": ("binary", 3)}, missing=0.5, random_state=0)
    assert not cohort.coverage[["a", "b"]].any(axis=1).all()
    cohort.to_mudata().write(tmp_path / "cohort.h5mu")
    loaded = read_cohort(tmp_path / "cohort.h5mu")
    expected = cohort.to_x()
    pd.testing.assert_frame_equal(
        loaded.to_x(), expected, check_like=True, check_dtype=False, check_categorical=False
    )
    pd.testing.assert_frame_equal(loaded.outcomes, cohort.outcomes, check_like=True)


def test_sparse_layers_and_their_own_row_order():
    counts = pd.DataFrame([[0, 2], [3, 0]], ["b", "007"], ["G", "H"], dtype=float)
    rna = anndata.AnnData(counts * 0, layers={"counts": sparse.csr_matrix(counts.to_numpy())})
    protein = anndata.AnnData(pd.DataFrame({"P": [5.0, 6.0]}, ["007", "c"]))
    mdata = mudata.MuData({"rna": rna, "protein": protein})
    mdata.obs["OS.time"] = pd.Series({"007": 1, "b": 2, "c": 3})
    mdata.obs["OS"] = pd.Series({"007": True, "b": False, "c": True})
    X, y = Cohort.from_mudata(mdata, layers={"rna": "counts"}).to_xy("os")
    assert X.index.tolist() == ["b", "007", "c"]
    np.testing.assert_array_equal(X, [[0, 2, np.nan], [3, 0, 5], [np.nan, np.nan, 6]])
    assert y.tolist() == [(False, 2), (True, 1), (True, 3)]
    with pytest.raises(ValueError, match=r"no layer 'raw'.*'counts'"):
        Cohort.from_mudata(mdata, layers={"rna": "raw"})


def test_a_foreign_file(tmp_path):
    (tmp_path / "x.h5mu").write_text("not HDF5")
    with pytest.raises(ValueError, match="not a MuData file"):
        read_cohort(tmp_path / "x.h5mu")
