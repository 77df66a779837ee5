"""The migration of a `Layer` from format version 1."""

import numpy as np

from hebbkit import activations
from hebbkit.model import State

ARRAY_KEYS = {
    "weights": "weights",
    "lag": "average_offset",
    "bias": "bias",
    "bias_lag": "bias_average_offset",
    "squared_norm": "squared_norm",
    "reach": "norm_bound",
}
TOTAL_KEYS = {
    "peak_energy": "max_energy",
    "total_energy": "total_energy",
    "start_length": "initial_norm",
    "shared_reach": "shared_norm_bound",
    "average_mass": "averaging_weight_sum",
}


def migrate_layer(state: State) -> State:
    options, learned = state["options"], state["learned"]
    if learned is not None:
        activation = options["activation"]
        activation = activation[0] if isinstance(activation, tuple) else activation
        # Version 1 had one array for the state of any activation, and did not save the error.
        activation_names = dict(activations.get_activation(activation).state)
        learned = {
            **{new: learned[old] for old, new in ARRAY_KEYS.items()},
            **{new: learned[old].item() for old, new in TOTAL_KEYS.items()},
            "step_count": learned["steps"],
            "rule_state": dict(
                zip(dict(options["rule"].state), learned["rule_state"], strict=True)
            ),
            "activation_state": dict.fromkeys(activation_names, learned["win_share"]),
            "squared_error": np.zeros_like(learned["bias"]),
            "epoch_size": 0,
            "typical_energy": 0.0,
        }
    return {"options": options, "random_state": state["random"], "learned": learned}


MIGRATIONS = {"Layer": migrate_layer}
