"""A neural estimator's state as arrays and plain containers, so that saving needs no pickle."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch
from skorch.history import History

from sksurvomics.nn._device import seeded

_CPU = torch.device("cpu")


def plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """Copy a mapping, with each labelled matrix as a mapping of its rows."""
    return {k: v.to_dict("index") if isinstance(v, pd.DataFrame) else v for k, v in values.items()}


def pack(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Replace ``net_`` and ``history_`` by their numbers."""
    state = dict(attributes)
    if (net := state.pop("net_", None)) is not None:
        weights, history = net.module_.state_dict(), state.pop("history_")
        state["_network"] = {
            "weights": {name: values.cpu().numpy() for name, values in weights.items()},
            "history": {name: values.to_numpy() for name, values in history.items()},
        }
    return plain(state)


def unpack(cls: type, state: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes of an estimator of class ``cls``, with its network on the CPU."""
    attributes = dict(state)
    if (network := attributes.pop("_network", None)) is None:
        return attributes
    # set_params may have changed the architecture since the fit.
    builder: Any = object.__new__(cls)
    vars(builder).update(attributes, **attributes["_built_with"])
    with seeded(0, _CPU):
        module = builder._build_module().float()
    module.load_state_dict({k: torch.tensor(v) for k, v in network["weights"].items()})
    net, history = (
        builder._make_net(module.eval(), _CPU).initialize(),
        pd.DataFrame(network["history"]),
    )
    net.history = History(history.to_dict("records"))
    return attributes | {"net_": net, "history_": history}
