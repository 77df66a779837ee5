"""The migration of `AdaptiveFilter` from format version 1.

Version 1 kept running statistics in one array, `stats`, and an algorithm is recognized by its keys.
Statistics that version 1 lacked start at 0.
"""

from collections.abc import Callable

import numpy as np

from hebbkit.model import State
lazy from hebbkit.filters import AdaptiveFilter

PREEMPHASIS_FIELDS = "reference_power reference_lag_product desired_power desired_lag_product"
NLMS_FIELDS = f"""{PREEMPHASIS_FIELDS} noise_power target_power peak_energy active_filter_lengths
    error_power reference_energy path_gain reference_to_noise_ratio output_error_product"""
RLS_FIELDS = """peak_energy noise_power target_power background_power log_error_ratio
    process_noise_scale"""


def migrate_adaptive_filter(state: State) -> State:
    defaults = AdaptiveFilter(**state["settings"]).get_state()
    algorithm = state["algorithm"]
    is_block_nlms = "power" in algorithm  # which kept the peak of both signals itself
    # With running means of 0, the centered signals continue from the raw ones.
    reference, desired = state["x"], state["d"]
    return defaults | {
        "channel_count": state["channels"],
        "step_count": state["steps"],
        "desired_peak": algorithm["peak"] if is_block_nlms else state["peak"],
        "total_energies": None,
        "running_means": np.zeros(np.shape(reference)[-1] + 1),
        "delay_line": {
            "reference": reference,
            "desired": desired,
            "centered_reference": reference,
            "centered_desired": desired,
        },
        "algorithm": _migrate_algorithm(algorithm, defaults["algorithm"]),
    }


def _migrate_algorithm(old: State, defaults: State) -> State:
    if "layer" in old:
        return old
    if "partitions" in old:
        new, statistics = _migrate_partitioned_filter(old)
    elif "inverse" not in old:
        new, statistics = {"weights": old["weights"]}, _name_values(NLMS_FIELDS, old["stats"])
    else:
        new = {
            "weights": old["weights"],
            "inverse_correlation": old["inverse"],
            "pending_gain": old["pending"],
        }
        if "scout" not in old:
            return new | {"scalars": old["stats"]}
        new["background_filter"] = _migrate_algorithm(old["scout"], defaults["background_filter"])
        statistics = _name_values(RLS_FIELDS, old["stats"])
    if "weight_trend" in defaults:
        weights = np.ravel(old["weights" if "weights" in old else "partitions"])
        new["weight_trend"] = np.stack([weights, np.zeros_like(weights)])
    return new | {"statistics": defaults["statistics"] | statistics}


def _migrate_partitioned_filter(old: State) -> tuple[State, dict[str, float]]:
    if "scout" not in old:
        return {"partitions": old["partitions"], "reference_power": old["power"]}, {}
    background_taps = old["scout"]["partitions"]
    spectra = np.fft.rfft(background_taps, 2 * np.shape(background_taps)[-1])
    arrays = {
        "partitions": old["partitions"],
        "error_covariance": old["misfit"],
        "noise_power": old["noise"],
        "background_spectra": np.stack([spectra.real, spectra.imag], axis=-1),
        "background_power": old["scout"]["power"],
    }
    return arrays, _name_values(PREEMPHASIS_FIELDS, old["moments"]) | {
        "peak_energy": old["peak"],
        "process_noise_scale": old["doubt"],
        "log_error_ratio": old["lead"],
    }


def _name_values(names: str, values: np.ndarray) -> dict[str, float]:
    return dict(zip(names.split(), values, strict=True))


MIGRATIONS: dict[str, Callable[[State], State]] = {"AdaptiveFilter": migrate_adaptive_filter}
