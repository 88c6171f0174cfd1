"""The TCGA glioma cohort distributed with SurvivalNet."""

import numpy as np
import pandas as pd

from sksurvomics.core.cohort import Cohort, Note
from sksurvomics.datasets._download import Remote, download
from sksurvomics.io.options import PathLike
from sksurvomics.io.tables.ids import barcode_parts

GLIOMA = Remote(
    "Brain_Integ.mat",
    "https://raw.githubusercontent.com/PathologyDataScience/SurvivalNet/"
    "83b99fffea15bca5f0017fa08bef61de9f165eea/data/Brain_Integ.mat",
    "e29b9440544e4e5c9d4445f23cfef88268914f2ea54d31dddcf2d05629790f06",
)
_CREDIT = (
    "data from the TCGA Research Network (https://www.cancer.gov/tcga), as distributed with "
    "SurvivalNet (https://github.com/PathologyDataScience/SurvivalNet, Apache-2.0)."
)
_VIEWS = {"Mut": "mutation", "CNV": "cnv", "CNVArm": "cnv", "Protein": "protein"}
_HISTOLOGY = "histological_type-Is-"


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
    for view in dict.fromkeys(_VIEWS.values()):
        table = values.loc[:, (kind.map(_VIEWS) == view).to_numpy()]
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
        Note("read", GLIOMA.name, _CREDIT),
        Note("skipped", GLIOMA.name, f"{(time < 0).sum()} negative os time(s) are unknown."),
    ]
    return Cohort(views, pd.DataFrame(outcomes, patients), notes=notes, time_unit="days")
