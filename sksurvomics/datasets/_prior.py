"""The pan-cancer prior, from OncoLnc's Cox regressions of TCGA survival on each gene."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from sksurvomics.core.extras import require
from sksurvomics.core.genes import gene_symbols
from sksurvomics.core.messages import listing
from sksurvomics.core.output import write_json
from sksurvomics.core.prior import Prior
from sksurvomics.datasets._download import Remote, download
from sksurvomics.datasets._tcga import CDR
from sksurvomics.io.options import PathLike

_URL = (
    "https://raw.githubusercontent.com/OmnesRes/onco_lnc/"
    "e8d20e43026ffe4651bd25783db36cabc2c1519f/mrna/cox/{}/coeffs_pvalues.txt"
)
# The solid cancers. Leukaemia's prognostic genes are other ones.
_SHA256 = {
    "blca": "ed528339ff8f1e25e6141a7b741800583714a56dbfbb09e86a7ca31fbe073dfc",
    "brca": "fc42074aa4b126951dbbb8ce88bf613e4c0a17c9a569fae91e0aabf2839e5412",
    "cesc": "10e415d202908d1680d0773ca2b4d59dc383d424cc6956550724eab84d646cde",
    "coad": "605dcdcc55c876f1a6e51eed61b8ac769e17228bd5ee3b89689295134e94ae0e",
    "esca": "5321a96dbb690a767749aadb818dd8f301176980b7e6477768e1f7f8a74fa216",
    "gbm": "18c66f315f4b64d6553fb7050127e154deb764c0e4757f718ec3f00bf19be60b",
    "hnsc": "9a66b692a82c089b818837d759f7591067f366e9c9bbba859f3fd83965e69997",
    "kirc": "7e6bcad1509b2178f6d86a7b21c5cb744a5f5ecb67fe37a1c7c182b35e2c7125",
    "kirp": "46714b60d7de2436609ec7f37acb91829cc8ccb3742e80ecf5b519fbeb77a867",
    "lgg": "bc549b4c9bf32b5325d15ff549feff8ff56d627b0835ba11b9dbc0d7ccc27281",
    "lihc": "03e5510227a971b99606002b1f6cdd03da9cefe66e3d35b13b4d31342ddc05ad",
    "luad": "2b89b6292b6d96d3580ae2b95810504c41e1ef10ae24972249416cf184bb68e2",
    "lusc": "2417343017eb784b1dd39d74925bd3b94ea47d7a9adbb59fb2ffe15f2f0ca8df",
    "ov": "f20773313758194d251d68e9136e299bd60b69562b7e05de855d6d8199f54dfd",
    "paad": "c1e169289a7b9576a76f3110f56085a238fdcb8fc6b51a95a09b5ba7c7cde304",
    "read": "a82f28e973900bd10e359f8eeb1a713d555de2d1f5194d515fcc4f4cd98644fd",
    "sarc": "43c65ccc44d480fc0a0843c6481337e0d7397f21416e36b2c34b26728911d8aa",
    "skcm": "050a6a4850e44b9d44660d7f30cda5952670dac589bce67e4ae0098d9bb23d8b",
    "stad": "197c8eda7423027d257f1b87e10a52fb4c1d860135c24b58b3c9f29fa1548db9",
    "ucec": "088d95792da83795fdc99ea9dcd57089a651bcd48d9c3e383440ccb31ba24d7e",
}
_OTHER_CANCERS = (
    *("acc", "chol", "dlbc", "kich", "laml", "meso", "pcpg", "prad", "tgct", "thca", "thym"),
    *("ucs", "uvm"),
)
_JOINED = {
    "gbmlgg": ["gbm", "lgg"],
    "glioma": ["gbm", "lgg"],
    "coadread": ["coad", "read"],
    "kipan": ["kich", "kirc", "kirp"],
    "stes": ["esca", "stad"],
}
_SMALLEST_P = 1e-16
_CREDIT = "Anaya (2016), OncoLnc, PeerJ Computer Science 2:e67; data of the TCGA Research Network"


def fetch_pancancer_prior(
    exclude: str | Sequence[str] | None = None,
    *,
    data_home: PathLike | None = None,
    progress: bool = True,
) -> Prior:
    """Download how each gene's expression goes with survival in 20 solid cancers.

    The files (7 MB) are cached. Please cite Anaya (2016) and the TCGA Research Network.

    Parameters
    ----------
    exclude : str or list of str, optional
        TCGA cancers to leave out, such as ``"brca"``. The scores were fitted on TCGA outcomes, so a
        model refuses TCGA patients until their cancer is named here.
    data_home : path, optional
        The cache; by default ``SKSURVOMICS_DATA``, or the user's cache folder.
    progress : bool, default=True
        Whether a terminal shows the downloads.

    Returns
    -------
    Prior
        Each gene's Cox z-score, averaged over the cancers.

    References
    ----------
    Anaya (2016). OncoLnc: linking TCGA survival data to mRNAs, miRNAs, and lncRNAs. PeerJ Computer
    Science 2:e67.
    """
    excluded = _cancers([exclude] if isinstance(exclude, str) else exclude or [])
    if not (used := [cancer for cancer in _SHA256 if cancer not in excluded]):
        raise ValueError("exclude leaves no cancer to take the prior from.")
    columns = {}
    for cancer in used:
        code = cancer.upper()
        remote = Remote(f"oncolnc_{code}.txt", _URL.format(code), _SHA256[cancer])
        columns[cancer] = _z_scores(download(remote, data_home, progress))
    z = pd.DataFrame(columns)
    z.index = [symbol or id_ for id_, symbol in zip(z.index, gene_symbols(z.index), strict=True)]
    prior = Prior(z - z.mean())  # a patient's overall level of expression says nothing
    prior.credit, prior.tcga_excluded = _CREDIT, excluded
    if excluded and (sites := _tcga_sites(data_home, progress)):
        prior.tcga_sites = {site: cancer for site, cancer in sites.items() if cancer in used}
    return prior


def _cancers(names: Sequence[str]) -> list[str]:
    keys = [name.strip().lower().removeprefix("tcga").lstrip("-_") for name in names]
    cancers = {cancer for key in keys for cancer in _JOINED.get(key, [key])}
    if unknown := cancers - {*_SHA256, *_OTHER_CANCERS}:
        raise ValueError(
            f"{listing(sorted(unknown))} is not a TCGA cancer. Choose from "
            f"{', '.join(sorted([*_SHA256, *_OTHER_CANCERS]))}."
        )
    return sorted(cancers)


def _z_scores(path: Path) -> pd.Series:
    table = pd.read_csv(path, sep="\t", names=["gene", "coef", "p"], dtype={"gene": str})
    z = np.sign(table.coef) * stats.norm.isf(table.p.clip(_SMALLEST_P) / 2)
    return z.groupby(table.gene, sort=False).mean()


def _tcga_sites(data_home: PathLike | None, progress: bool) -> dict[str, str] | None:
    """Return the cancer of each tissue source site, which is a barcode's second part."""
    try:
        workbook = download(CDR, data_home, progress)
    except ConnectionError:
        return None
    if not (cached := workbook.with_name("tcga_sites.json")).exists():  # the workbook reads slowly
        require("openpyxl", "io")
        table = pd.read_excel(workbook, usecols=["bcr_patient_barcode", "type"])
        sites = table.bcr_patient_barcode.str[5:7]
        write_json(cached, dict(zip(sites, table.type.str.lower(), strict=True)))
    return json.loads(cached.read_bytes())
