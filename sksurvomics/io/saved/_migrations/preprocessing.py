"""From format 1 to format 2: the scalers and selectors."""

from collections.abc import Callable
from typing import Any

State = dict[str, Any]

TYPES = {
    "preprocessing._clinical": "CategoryEncoder NumberEncoder",
    "preprocessing._numeric": "NumericScaler",
    "preprocessing.cox_screen": "CoxScreen",
    "preprocessing.presence_flags": "PresenceFlags",
    "preprocessing.select_views": "SelectViews",
    "preprocessing.view_scaler": "ViewScaler",
}
RENAMED: dict[str, str] = {}


def _category_encoder(state: State) -> None:
    # 0.1.0 stored no order, and gave every unseen label the training mean.
    order = state.pop("scale", None)
    state.update(order=order or [], graded=order == [])


STEPS: dict[str, Callable[[State], None]] = {"CategoryEncoder": _category_encoder}
