"""What a fitted scaler does to each column, as a table."""

import numpy as np
import pandas as pd

from sksurvomics.core.messages import listing
from sksurvomics.preprocessing._clinical import Encoder, NumberEncoder
from sksurvomics.preprocessing._numeric import NumericScaler

_COLUMNS = "kind before centre scale after lower upper blank level reference codes".split()  # noqa: SIM905
_AFTER = {"tanh": "tanh", "arcsinh": "arcsinh", "rank": "rank among training patients"}


def describe_scaler(scalers: dict[str, NumericScaler], cohort: str | None) -> pd.DataFrame:
    """Describe a numeric view, as one cohort's values are scaled."""
    if cohort is not None and cohort not in scalers and "" not in scalers:
        raise ValueError(f"Unknown cohort {cohort!r}. Choose from {listing(scalers, 20)}.")
    chosen = [scalers[cohort]] if cohort in scalers else list(scalers.values())
    scaler, used = chosen[0], np.any([s.gain > 0 for s in chosen], axis=0)
    gain = np.where(used & (len(chosen) == 1), scaler.gain * scaler.stretch, np.nan)
    before = {_before(s) for s in chosen if s.gain.any()} or {""}
    lower, upper = np.multiply(scaler.caps, scaler.stretch)
    return pd.DataFrame(
        {
            "kind": np.where(used, "number", "unused"),
            "before": before.pop() if len(before) == 1 else "differs between cohorts",
            "centre": np.where(np.isnan(gain), np.nan, scaler.centre),
            "scale": 1 / gain,
            "after": _AFTER.get(scaler.method, ""),
            "lower": lower,
            "upper": upper,
            "blank": scaler.fill,
        }
    )


def describe_encoder(encoder: Encoder) -> pd.DataFrame:
    """Describe the columns that stand for one clinical column."""
    if isinstance(encoder, NumberEncoder):
        table = describe_scaler({"": encoder.scaler}, None)
    else:
        table = pd.DataFrame({"kind": "indicator", "blank": encoder.codes[-1]})
        if len(labels := encoder.spellings) > 1:
            ends = zip(encoder.names, labels[1:], strict=True)
            steps = [name[: -len(level)].endswith(">=") for name, level in ends]
            table["kind"] = np.where(steps, "step", "indicator")
            table["level"], table["reference"] = labels[1:], np.where(steps, labels[:-1], labels[0])
            table["codes"] = [
                dict(zip(labels, c.tolist(), strict=True)) for c in encoder.codes[:-1].T
            ]
    return table if encoder.informative else table.assign(kind="unused")


def joined(parts: list[pd.DataFrame], n_strata: int) -> pd.DataFrame:
    """Stack the descriptions, with a row for each column of strata."""
    strata = [pd.DataFrame({"kind": ["stratum"] * n_strata})] if n_strata else []
    return pd.concat([*parts, *strata], ignore_index=True).reindex(columns=_COLUMNS)


def _before(scaler: NumericScaler) -> str:
    if len(scaler.rank_values):
        return "rank within patient"
    return "arcsinh of depth-corrected counts" if len(scaler.reference) else scaler.log or ""
