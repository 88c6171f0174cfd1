"""The real download code, against a loopback server that holds small stand-ins."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from sksurvomics import fetch_glioma, fetch_pancancer_demo, fetch_tcga
from sksurvomics.datasets import _pancancer, _tcga
from sksurvomics.io import open_cohort

ARCHIVE = _pancancer.PANCANCER.name


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if (body := self.server.files.get(self.path[1:])) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.server.cut else body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cut, server.cache = {}, [], False, tmp_path / "cache"
        monkeypatch.setenv("SKSURVOMICS_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("SKSURVOMICS_DATA", str(server.cache))
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))  # of retries
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def glioma(server, monkeypatch):
    clinical = [
        "age_at_initial_pathologic_diagnosis",
        "gender-Is-male",
        "histological_type-Is-astrocytoma",
        "histological_type-Is-treated primary gbm",
        "radiation_therapy-Is-yes",
    ]
    content = {
        "Patients": ["TCGA-AA-0001-01", "TCGA-AA-0002-01"],
        "Integ_Symbs": [f"{name}_Clinical" for name in clinical]
        + ["IDH1_Mut", "EGFR_CNV", "7p_CNVArm", "AKT_Protein", "AKT_Protein"],
        "Integ_X_raw": [[50, 1, 1, 0, 1, 1, 2, 0.5, 3, 4], [60, 0, 0, 1, 0, 0, 0, 0, 5, 6]],
        "Survival": [[100], [200]],
        "Censored": [[1], [0]],
    }
    body = server.files[_tcga.GLIOMA.name] = written(lambda file: savemat(file, content))
    monkeypatch.setattr(_tcga, "GLIOMA", _tcga.GLIOMA._replace(sha256=sha256(body)))


def test_glioma_then_from_the_cache(server, glioma):
    X, y = fetch_glioma().to_xy("os")
    assert y.tolist() == [(False, 100), (True, 200)]
    assert X.loc["TCGA-AA-0002"].tolist() == [60, "female", "glioblastoma", 0, 0, 0, 5, 6]
    server.files.clear()
    pd.testing.assert_frame_equal(open_cohort("glioma").to_x(), X)
    assert len(server.requests) == 1


def test_a_cut_connection_keeps_nothing(server, glioma):
    server.cut = True
    with pytest.raises(ConnectionError, match="nothing was kept"):
        fetch_glioma()
    assert not list(server.cache.iterdir())
    assert len(server.requests) == 3  # it tried twice more
    server.cut = False
    assert len(fetch_glioma().patients) == 2


def test_a_wrong_checksum_keeps_nothing(server, glioma):
    server.files[_tcga.GLIOMA.name] += b"!"
    with pytest.raises(ValueError, match="wrong checksum"):
        fetch_glioma()
    assert not list(server.cache.iterdir())


def test_a_damaged_cache_is_replaced(server, glioma):
    server.cache.mkdir()
    (server.cache / _tcga.GLIOMA.name).write_text("junk")
    assert len(fetch_glioma().patients) == 2


def test_tcga(server, monkeypatch):
    table = (
        "case_id,slide_id,age,is_female,survival_months,censorship,train,G_rnaseq,G_cnv\n"
        "TCGA-AA-0001,a,50,1,12,0,1,0.5,2\nTCGA-AA-0001,b,50,1,12,0,1,0.5,2\n"
        "TCGA-AA-0002,c,60,0,24,1,0,1.5,0\n"
    )
    body = server.files["tcga_kirc_all_clean.csv.zip"] = zipped({"./kirc.csv": table})
    monkeypatch.setitem(_tcga.CANCERS, "kirc", sha256(body))
    X, y = fetch_tcga("KIRC", cdr=False).to_xy("os")
    assert y.tolist() == [(True, 365.25), (False, 730.5)]
    assert X.to_numpy().tolist() == [[50, "female", 0.5, 2], [60, "male", 1.5, 0]]
    with pytest.raises(ConnectionError, match="cdr=False"):
        fetch_tcga("kirc")

    cdr = {"bcr_patient_barcode": X.index[::-1], "histological_grade": ["G3", "G1"], "PFI": 1}
    body = server.files[_tcga.CDR.name] = written(pd.DataFrame(cdr | {"PFI.time": [7, 8]}).to_excel)
    monkeypatch.setattr(_tcga, "CDR", _tcga.CDR._replace(sha256=sha256(body)))
    X, y = open_cohort("tcga-kirc").to_xy("pfi")
    assert X.loc["TCGA-AA-0001"].tolist() == ["G1", 0.5, 2]
    assert y["time"][X.index.get_loc("TCGA-AA-0001")] == 8
    with pytest.raises(ValueError, match="Choose from 'blca'"):
        fetch_tcga("lung")


def pancancer(**changes):
    """A stand-in with interleaved splits, in which each value is its patient's time."""
    files = {
        "cache_config.json": json.dumps({"available_views": ["rnaseq_gene", "cnv_gene"]}),
        "patient_split.tsv": "split\tpfi_time_days\tpfi_event\tfirst_event\n"
        "train\t1\t1\tlocal\ntest\t2\t0\ntrain\t3\t0\ntest\t4\t1\ntrain\t5\t1\n",
        "selected_features_rnaseq_gene.tsv": "feature_id\nTP53\n",
    }
    arrays = {
        "rnaseq_gene_train_dlvpm": [[1], [3], [5]],
        "rnaseq_gene_train_flag": [1, 1, 1],
        "rnaseq_gene_test_dlvpm": [[2], [4]],
        "rnaseq_gene_test_flag": [[1], [1]],
        "cnv_gene_train_dlvpm": [[1], [np.nan], [5]],
        "cnv_gene_train_flag": [1, 0, 1],
        "cnv_gene_test_dlvpm": [[2], [4]],
        "cnv_gene_test_flag": [1, 1],
    }
    for name, values in (arrays | changes).items():
        np.save(buffer := io.BytesIO(), np.array(values))
        files[f"{name}.npy"] = buffer.getvalue()
    return zipped({f"demo/preprocessed_omics_cache/{name}": c for name, c in files.items()})


@pytest.mark.filterwarnings("ignore:Dropped 1 of 5")
@pytest.mark.parametrize("blank", [np.nan, 0])
def test_pancancer_keeps_its_split(server, blank):
    server.files[ARCHIVE] = pancancer(cnv_gene_train_dlvpm=[[1], [blank], [5]])
    cohort = fetch_pancancer_demo()
    X, y = cohort.to_xy("pfi", complete=True)
    assert list(X) == ["rnaseq_gene__TP53", "cnv_gene__feature_00001"]
    np.testing.assert_array_equal(X, np.c_[y["time"], y["time"]])
    [(train, test)] = cohort.fixed_split(X)
    assert (y["time"][train].tolist(), y["time"][test].tolist()) == ([1, 5], [2, 4])
    for again in fetch_pancancer_demo(), open_cohort(server.cache / ARCHIVE):
        assert again.split.equals(cohort.split)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cnv_gene_test_dlvpm": [[2]]}, "has 2 test rows"),
        ({"cnv_gene_train_flag": [1, 1, 1]}, "flags .* disagree"),
        ({"cnv_gene_test_flag": [1, 0]}, "flags .* disagree"),
        ({"cnv_gene_test_dlvpm": [[{}], [{}]]}, "cannot be read"),
    ],
)
def test_pancancer_is_checked(server, changes, message):
    server.files[ARCHIVE] = pancancer(**changes)
    with pytest.raises(ValueError, match=f"{message}.*delete"):
        fetch_pancancer_demo()


def test_an_archive_cannot_write_outside_its_folder(server, tmp_path):
    target = tmp_path / "escaped.txt"
    for name in str(target), "../" * 20 + str(target)[1:], "a\\..\\..\\escaped.txt":
        server.files[ARCHIVE] = zipped({name: "x"})
        with pytest.raises(ValueError, match="points outside the archive"):
            fetch_pancancer_demo(data_home=tmp_path / sha256(name.encode()))
    with tarfile.open(tmp_path / "links.tar", "w") as archive:
        link = tarfile.TarInfo("out")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("out/escaped.txt"))
    with pytest.raises(ValueError, match="not the pan-cancer archive"):
        fetch_pancancer_demo(tmp_path / "links.tar")
    assert not target.exists()


def test_the_real_files_match_their_pinned_checksums(server, real_data):
    for path in (*real_data.glob("downloads/*"), real_data / "formats" / _tcga.CDR.name):
        server.files[path.name] = path.read_bytes()
    assert len(fetch_glioma().patients) == 560
    assert len(fetch_tcga("gbmlgg", cdr=False).patients) == 569
    curated, plain = fetch_tcga("kirc").outcomes, fetch_tcga("kirc", cdr=False).outcomes
    assert (curated["os_event"] == plain["os_event"].loc[curated.index]).all()
    np.testing.assert_allclose(curated["os_time"], plain["os_time"].loc[curated.index], atol=1)
