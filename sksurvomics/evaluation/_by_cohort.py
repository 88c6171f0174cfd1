"""The tables of a comparison that left out one cohort at a time."""

import pandas as pd

from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation._fingerprint import Json
from sksurvomics.metrics import PooledEstimate
from sksurvomics.model_selection import AcrossCohorts

GAIN = f"delta_vs_{CLINICAL}"


def cohort_tables(run: Json, statistics: object) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each model's C and gain in each cohort, and pooled; both empty for other designs."""
    if not isinstance(statistics, AcrossCohorts) or not statistics.scores:
        return pd.DataFrame(columns=["model"]), pd.DataFrame(columns=["model"])
    sizes = {
        "cohort": [fold["cohort"] for fold in run["folds"]],
        "n_patients": [len({run["patients"][i] for i in fold["test"]}) for fold in run["folds"]],
        "n_events": statistics.n_events,
        "is_pooled": statistics.is_pooled,
    }
    tables, pooled = [], []
    for name in statistics.scores:
        table = pd.DataFrame({"model": name, **sizes})
        table[["c_index", "ci_lower", "ci_upper"]] = statistics.by_cohort(name).iloc[:, :3]
        pooled.append([name, "c_index", *statistics.pooled(name)])
        if name != CLINICAL and CLINICAL in statistics.scores:
            gains = statistics.by_cohort(name, CLINICAL).iloc[:, :3]
            table[[GAIN, f"{GAIN}_lower", f"{GAIN}_upper"]] = gains
            pooled.append([name, GAIN, *statistics.pooled(name, CLINICAL)])
        tables.append(table)
    columns = ["model", "score", *PooledEstimate._fields]
    return pd.concat(tables, ignore_index=True), pd.DataFrame(pooled, columns=columns)
