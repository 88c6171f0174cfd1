import hashlib
import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sksurvomics as sk
from sksurvomics.datasets import _tcga
from tests.data import regression
from tests.datasets.test_fetch import server  # noqa: F401

FILES = {
    "brca": b"7157\t0.3\t0.01\n1956\t-0.1\t0.2\n4609\t0.0\t1.0\n",
    "luad": b"7157\t0.5\t0.0\n1956\t-0.2\t0.1\n",
}


@pytest.fixture
def served(server, monkeypatch):  # noqa: F811
    digests = {name: hashlib.sha256(body).hexdigest() for name, body in FILES.items()}
    monkeypatch.setattr(_tcga, "_ONCOLNC_SHA256", digests)
    monkeypatch.setattr(_tcga, "CDR", _tcga.CDR._replace(sha256=None))
    patients = {"bcr_patient_barcode": ["TCGA-A1-0001", "TCGA-05-0001"], "type": ["BRCA", "LUAD"]}
    pd.DataFrame(patients).to_excel(workbook := io.BytesIO())
    server.files = {f"oncolnc_{name.upper()}.txt": body for name, body in FILES.items()}
    server.files[_tcga.CDR.name] = workbook.getvalue()
    return server


def patients(prefix):
    X, y = regression(40, 2)
    X.columns, X.index = ["rna__TP53", "rna__EGFR"], [f"{prefix}{i:04d}" for i in range(40)]
    return X, y


def test_scores_are_signed_quantiles_of_the_p_values_and_are_cached(served):
    prior = sk.fetch_pancancer_prior("TCGA-LUAD")
    z = stats.norm.isf([0.005, 0.1, 0.5]) * [1, -1, 0]
    assert prior.features.tolist() == ["TP53", "EGFR", "MYC"]
    np.testing.assert_allclose(prior.scores, stats.zscore(z))
    served.requests.clear()
    assert "Anaya" in sk.fetch_pancancer_prior("luad").credit
    assert not served.requests


def test_tcga_patients_are_refused_until_their_own_cancer_is_left_out(served):
    breast = patients("TCGA-A1-")
    for exclude in None, "luad":
        model = sk.make_model("auto", prior=sk.fetch_pancancer_prior(exclude))
        with pytest.raises(ValueError, match=r"exclude=\['brca'"):
            model.fit(*breast)
        with pytest.raises(ValueError, match="TCGA patients"):
            model.fit(*patients("MB-")).score(*breast)
    assert (
        sk.make_model("auto", prior=sk.fetch_pancancer_prior("brca")).fit(*breast).score(*breast)
        > 0.55
    )
    with pytest.raises(ValueError, match="not a TCGA cancer"):
        sk.fetch_pancancer_prior("breast")


def test_the_published_files_give_the_published_scores(real_data, server):  # noqa: F811
    import tarfile

    with tarfile.open(real_data / "downloads/oncolnc.tar.xz") as archive:
        server.files = {member.name: archive.extractfile(member).read() for member in archive}
    prior = sk.fetch_pancancer_prior()
    z = pd.read_csv(real_data / "priors/oncolnc_tcga/z.csv.gz", index_col=0)
    z = z.drop(columns=z.filter(regex="(?i)laml").columns)
    expected = ((z - z.mean()) / z.std()).fillna(0).mean(axis=1)
    assert pd.Series(prior.scores, prior.features).corr(expected) > 0.999
