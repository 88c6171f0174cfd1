"""Downloads of TCGA: cohorts from PORPOISE and SurvivalNet, the TCGA-CDR, and OncoLnc's prior."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sksurvomics.core.cohort import Cohort, Note
from sksurvomics.core.extras import require
from sksurvomics.core.genes import gene_symbols
from sksurvomics.core.messages import listing
from sksurvomics.core.output import write_json
from sksurvomics.core.prior import Prior
from sksurvomics.core.units import DAYS
from sksurvomics.core.views import CLINICAL
from sksurvomics.datasets._download import Remote, download
from sksurvomics.io.options import PathLike, Reading, Source
from sksurvomics.io.patients.assemble import assemble
from sksurvomics.io.tables.assays import Assay
from sksurvomics.io.tables.ids import barcode_parts
from sksurvomics.io.tables.records import Records
from sksurvomics.io.tables.table import open_table

_TABLES = (
    "https://raw.githubusercontent.com/mahmoodlab/PORPOISE/"
    "3390dc40e15995ba852d7a561faf0e996cf20501/datasets_csv_mutsig"
)
CANCERS = {
    "blca": "d432e00dca23c4c7bc7ad574c69f67dd4e3a4656a2d695ac3420427569e52728",
    "brca": "4bc9de58ef6e8f8f7566fef6512c6c7db62cb827e4117b6f356d679e26e3e5f8",
    "coadread": "12121e5c92bf29bbd264bb3d2ed45fb115d0b87e9dbb57e9bf810c2e245b1d10",
    "gbmlgg": "2d07efeaecddd185c41f2186280f5900f69df381efb40efb59016d61a84eb635",
    "hnsc": "cf273fdb10a5d6027dd73113c80d8f4a77451e0d8245f127278a796037db5391",
    "kirc": "97c0748a8900af7723a199299ecc026e2ae83134400b359b1b2bf776c4d4d31b",
    "kirp": "066ad4897a24aa887d15e3167dd5fd42a98c068c66e6df07066d0f0dbc3d2825",
    "lihc": "2263a062cfa8fda38bfe6abcafe1ab05523cca74a4b1644379d812ab8af47fea",
    "luad": "75da300c70de2c3aa59ecf03bcf3ed66bae2a96731413c4188b24a5314259403",
    "lusc": "fbbdf5e3c9b467084e216ca9cc4a8bedc4c6e6f5493d3c1b7b17ae38418a478d",
    "paad": "2f3be72e20f3376dc7b441571fca5489f053ddf72868c786844693a07cfa2e85",
    "skcm": "99e02653fd3ad70df54a7137975817357d68f1bfacb5c514dba4b40b78e969f2",
    "stad": "c8e5987e2ad24b8b95a065d5f44338bf9176651b53d8a17a98ce7aa9e904220d",
    "ucec": "e5f672279115dcd7bcad0ee560730fcde37aaed683a08660bc845c790e424c44",
}
CDR = Remote(
    "TCGA-CDR-SupplementalTableS1.xlsx",
    "https://raw.githubusercontent.com/jahanshah/cdrvis/"
    "5cf9294ec134f0d3fdd6e928e2de2f975203b688/data/TCGA-CDR-SupplementalTableS1.xlsx",
    "f9324865e3b9e1f034a26eeebd87b7cc45e2f1a271ff5dceb5d9cde5e47f95ed",
)
GLIOMA = Remote(
    "Brain_Integ.mat",
    "https://raw.githubusercontent.com/PathologyDataScience/SurvivalNet/"
    "83b99fffea15bca5f0017fa08bef61de9f165eea/data/Brain_Integ.mat",
    "e29b9440544e4e5c9d4445f23cfef88268914f2ea54d31dddcf2d05629790f06",
)
_CREDIT = "data from the TCGA Research Network (https://www.cancer.gov/tcga), as distributed with"
_PORPOISE = "PORPOISE (Chen et al., Cancer Cell 40:865, 2022; GPL-3.0)"
_SURVIVALNET = "SurvivalNet (https://github.com/PathologyDataScience/SurvivalNet, Apache-2.0)"
_VIEWS = {"_rnaseq": "rna", "_cnv": "cnv", "_mut": "mutation"}
_GLIOMA_VIEWS = {"Mut": "mutation", "CNV": "cnv", "CNVArm": "cnv", "Protein": "protein"}
_HISTOLOGY = "histological_type-Is-"
_ONCOLNC_URL = (
    "https://raw.githubusercontent.com/OmnesRes/onco_lnc/"
    "e8d20e43026ffe4651bd25783db36cabc2c1519f/mrna/cox/{}/coeffs_pvalues.txt"
)
# The solid cancers. Leukaemia's prognostic genes are other ones.
_ONCOLNC_SHA256 = {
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
_ONCOLNC_CREDIT = (
    "Anaya (2016), OncoLnc, PeerJ Computer Science 2:e67; data of the TCGA Research Network"
)


def fetch_tcga(
    cancer: str, *, cdr: bool = True, data_home: PathLike | None = None, progress: bool = True
) -> Cohort:
    """Download one TCGA cancer with expression, copy number and mutations (a few MB).

    The omics tables are from the TCGA Research Network, as distributed with PORPOISE (Chen et
    al., Cancer Cell 40:865, 2022); they hold selected genes, and expression as z-scores. ucec
    has no expression, kirp has no copy number, and lusc and skcm may lack copy number or mutations.
    Please credit both, and the TCGA-CDR (Liu et al., Cell 173:400, 2018).

    Parameters
    ----------
    cancer : str
        One of blca, brca, coadread, gbmlgg, hnsc, kirc, kirp, lihc, luad, lusc, paad, skcm,
        stad and ucec.
    cdr : bool, default=True
        Whether to download the TCGA-CDR too, for its endpoints (``os``, ``dss``, ``dfi``,
        ``pfi``) and covariates, stage and grade among them. Without it there are ``os``, age,
        sex and histology.
    data_home : path, optional
        The cache folder. By default ``$SKSURVOMICS_DATA``, or else the user's cache.
    progress : bool, default=True
        Whether to report the download.

    Returns
    -------
    Cohort
        With times in days.
    """
    key = cancer.lower().removeprefix("tcga").lstrip("-_")
    if key not in CANCERS:
        raise ValueError(f"Unknown cancer {cancer!r}. Choose from {listing(CANCERS, 20)}.")
    name = f"tcga_{key}_all_clean.csv.zip"
    path = download(Remote(name, f"{_TABLES}/{name}", CANCERS[key]), data_home, progress)
    # There is a row for each slide, and a patient's rows differ in nothing else.
    table = pd.read_csv(path, low_memory=False).drop_duplicates("case_id").set_index("case_id")
    reading = Reading(portal="TCGA")
    reading.note("read", name, f"{_CREDIT} {_PORPOISE}.")
    views = {}
    for suffix, view in _VIEWS.items():
        if (block := table.loc[:, table.columns.str.endswith(suffix)]).size:
            views[view] = block.set_axis(block.columns.str.removesuffix(suffix), axis=1)
        else:
            reading.note("skipped", name, f"it has no {view}.")

    if cdr:
        try:
            workbook = download(CDR, data_home, progress)
        except ConnectionError as error:
            raise ConnectionError(f"{error} Or pass cdr=False to do without it.") from error
        reading.note("read", CDR.name, "the TCGA-CDR (Liu et al., Cell 173:400, 2018).")
        records = Records.read(open_table(workbook, reading))
        assays = {view: Assay(values, Source(name, reading)) for view, values in views.items()}
        cohort = assemble(reading, assays, follow_up=records)
    else:
        raw = table.reindex(columns=["age", "is_female", "oncotree_code"])
        sex = raw["is_female"].map({0: "male", 1: "female"})
        clinical = pd.DataFrame({"age": raw["age"], "sex": sex, "histology": raw["oncotree_code"]})
        time = table["survival_months"] * DAYS["months"]
        outcomes = {"os_time": time.mask(time < 0), "os_event": 1 - table["censorship"]}
        views = {CLINICAL: clinical} | views
        cohort = Cohort(views, pd.DataFrame(outcomes), notes=reading.notes, time_unit="days")
    clinical = cohort.views[CLINICAL]  # one cancer's type, for one, tells nothing
    return cohort.exclude(clinical.columns[clinical.nunique() < 2])


def fetch_glioma(*, data_home: PathLike | None = None, progress: bool = True) -> Cohort:
    """Download 560 TCGA gliomas with mutations, copy number and protein levels (1.6 MB).

    The endpoint is ``os``, in days, and the clinical columns are age, sex and histology.
    Radiotherapy is left out, because it is given after baseline. The data are from the TCGA
    Research Network, as distributed with SurvivalNet; please credit both.

    Parameters
    ----------
    data_home : path, optional
        The cache folder. By default ``$SKSURVOMICS_DATA``, or else the user's cache.
    progress : bool, default=True
        Whether to report the download.

    Returns
    -------
    Cohort
    """
    from scipy.io import loadmat

    content = loadmat(download(GLIOMA, data_home, progress))
    patients = pd.Index([barcode_parts(sample.strip())[0] for sample in content["Patients"]])
    names, _, kinds = zip(*(s.strip().rpartition("_") for s in content["Integ_Symbs"]), strict=True)
    # The file's other matrix is standardised over all patients, test folds included.
    values = pd.DataFrame(content["Integ_X_raw"], patients, names)
    kind = pd.Series(kinds)

    raw = values.loc[:, (kind == "Clinical").to_numpy()]
    histology = raw.filter(like=_HISTOLOGY).idxmax(axis=1).str.removeprefix(_HISTOLOGY)
    clinical = {
        "age": raw["age_at_initial_pathologic_diagnosis"],
        "sex": raw["gender-Is-male"].map({0: "female", 1: "male"}),
        "histology": histology.mask(histology.str.contains("gbm"), "glioblastoma"),
    }
    views = {"clinical": pd.DataFrame(clinical)}
    for view in dict.fromkeys(_GLIOMA_VIEWS.values()):
        table = values.loc[:, (kind.map(_GLIOMA_VIEWS) == view).to_numpy()]
        # Several antibodies to one protein share its name, and are different measurements.
        repeat = table.columns.to_series().groupby(level=0).cumcount()
        table.columns = [f"{name}#{i + 1}" if i else name for name, i in repeat.items()]
        views[view] = table

    time = content["Survival"].ravel().astype(np.float64)
    outcomes = {
        "os_time": np.where(time < 0, np.nan, time),
        "os_event": content["Censored"].ravel() == 0,
    }
    notes = [
        Note("read", GLIOMA.name, f"{_CREDIT} {_SURVIVALNET}."),
        Note("skipped", GLIOMA.name, f"{(time < 0).sum()} negative os time(s) are unknown."),
    ]
    return Cohort(views, pd.DataFrame(outcomes, patients), notes=notes, time_unit="days")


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
    if not (used := [cancer for cancer in _ONCOLNC_SHA256 if cancer not in excluded]):
        raise ValueError("exclude leaves no cancer to take the prior from.")
    columns = {}
    for cancer in used:
        code = cancer.upper()
        remote = Remote(f"oncolnc_{code}.txt", _ONCOLNC_URL.format(code), _ONCOLNC_SHA256[cancer])
        columns[cancer] = _z_scores(download(remote, data_home, progress))
    z = pd.DataFrame(columns)
    z.index = [symbol or id_ for id_, symbol in zip(z.index, gene_symbols(z.index), strict=True)]
    prior = Prior(z - z.mean())  # a patient's overall level of expression says nothing
    prior.credit, prior.tcga_excluded = _ONCOLNC_CREDIT, excluded
    if excluded and (sites := _tcga_sites(data_home, progress)):
        prior.tcga_sites = {site: cancer for site, cancer in sites.items() if cancer in used}
    return prior


def _cancers(names: Sequence[str]) -> list[str]:
    keys = [name.strip().lower().removeprefix("tcga").lstrip("-_") for name in names]
    cancers = {cancer for key in keys for cancer in _JOINED.get(key, [key])}
    if unknown := cancers - {*_ONCOLNC_SHA256, *_OTHER_CANCERS}:
        raise ValueError(
            f"{listing(sorted(unknown))} is not a TCGA cancer. Choose from "
            f"{', '.join(sorted([*_ONCOLNC_SHA256, *_OTHER_CANCERS]))}."
        )
    return sorted(cancers)


def _z_scores(path: Path) -> pd.Series:
    table = pd.read_csv(path, sep="\t", names=["gene", "coef", "p"], dtype={"gene": str})
    z = -np.sign(table.coef) * ndtri(table.p.clip(_SMALLEST_P) / 2)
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
