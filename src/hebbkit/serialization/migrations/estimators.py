"""Version-1 migrations of the estimators, whose state was `vars(self)`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hebbkit import validation
from hebbkit.linalg.least_squares import LeastSquaresSummary
from hebbkit.model import State

# The parameters in version 1, where they shared one namespace with all other attributes.
COMMON_PARAMS = "learning_rate epochs shuffle random_state dtype verbose"
LINEAR_PARAMS = "rule decay ridge average standardize"
FITTED_ATTRIBUTES = (
    "n_features_in_ feature_names_in_ preparation_ converged_ history_ n_epochs_ classes_"
)


def _migrate_estimator(
    own_params: str, migrate_fitted: Callable[[State], State], state: State
) -> State:
    params = {name: state[name] for name in f"{COMMON_PARAMS} {own_params}".split()}
    reserved_names = {*params, *FITTED_ATTRIBUTES.split()}
    return {
        "params": params,
        "output_config": state.get("_sklearn_output_config"),
        "user_attributes": {
            name: value
            for name, value in state.items()
            if not name.startswith("_") and name not in reserved_names
        },
        "fitted": _migrate_common(state) | migrate_fitted(state) if "history_" in state else None,
    }


def _migrate_common(state: State) -> State:
    return {
        "feature_count": state["n_features_in_"],
        "feature_names": state.get("feature_names_in_"),
        "preparation": state.get("preparation_"),
        "converged": state.get("converged_"),
        "history": state["history_"],
        "applied_params": {},
        "scaler": _migrate_scaler(state, "_moments", True, state["_standardizes"]),
        "solver": {"kind": "online", "layer": state.get("_layer")},
    }


def _migrate_scaler(state: State, key: str, with_mean: bool, with_std: bool) -> State:
    """Version 1 summed about the first training row. Move the sums to the mean, and drop it."""
    moments = validation.as_float_array(state[key], key, (7, state[key].shape[1]))
    origin, weight_sum, origin_sum, _, mean, variance, inverse_std = moments
    return {
        "with_mean": with_mean,
        "with_std": with_std,
        "is_frozen": state["_is_scaling_fixed"],
        "weight_sum": weight_sum,
        "mean": mean,
        "deviation_sum": origin_sum - weight_sum * (mean - origin),
        "squared_sum": weight_sum * variance,
        "zero_sum": np.zeros_like(mean),
        "robust_scaling": None,
        "min_density": 0.0,
        "variance": variance,
        "inverse_std": np.where(weight_sum > 0, inverse_std, 1.0),
    }


def _migrate_linear(state: State) -> State:
    is_scaled = state["_standardizes"] and not state["_is_closed_form"]
    scaler = _migrate_scaler(state, "_moments", is_scaled, is_scaled)
    fitted: State = {
        "scaler": scaler if is_scaled else scaler | {"is_frozen": True},
        "weight_sum": max(float(scaler["weight_sum"][0]), 1.0),
        "ridge": state["ridge"] if state["_is_closed_form"] else 0.0,
        "max_sample_weight": 1.0,
        "drift_score": 0.0,
    }
    if state["_is_closed_form"]:
        summary = LeastSquaresSummary(**state["_summary"]).mix_rows()
        fitted["solver"] = {
            "kind": "pseudoinverse",
            "ridge": state["ridge"],
            "weight_sum": summary.total_weight,
            "mean": summary.mean,
            "factor": summary.factor,
        }
    return fitted


def _migrate_classifier(state: State) -> State:
    return _migrate_linear(state) | {
        "classes": state["classes_"],
        "negative_target": state["_off"],
        "decision_threshold": state["_threshold"],
    }


def _migrate_regressor(state: State) -> State:
    fitted = _migrate_linear(state)
    is_scaled = fitted["scaler"]["with_std"]
    target_scaler = _migrate_scaler(state, "_target_moments", is_scaled, is_scaled)
    return fitted | {
        "target_scaler": target_scaler,
        "target_1d": state["_is_flat"],
        "recent_target": np.zeros(len(target_scaler["mean"])),
    }


def _migrate_transformer(state: State) -> State:
    layer = state["_layer"]
    if layer.rule.form != "sanger":
        return {}
    arrays = {"rotation": state["_turn"], "variances": state["_variances"]}
    return {"solver": {"kind": "sanger", "layer": layer} | arrays}


def _migrate_som(state: State) -> State:
    return {"mean_sample_weight": state["_usual_weight"]}


def _migrate_lvq(state: State) -> State:
    return {
        "classes": state["classes_"],
        "prototype_class_indices": state["_owners"],
        "initialized_counts": state["_n_placed"],
        "weight_statistics": {
            "class_totals": np.zeros(len(state["classes_"])),
            "weight_sum": 0.0,
            "squared_weight_sum": 0.0,
        },
    }


MIGRATIONS: dict[str, Callable[[State], State]] = {
    "RuleClassifier": partial(
        _migrate_estimator, f"{LINEAR_PARAMS} activation", _migrate_classifier
    ),
    "RuleRegressor": partial(_migrate_estimator, LINEAR_PARAMS, _migrate_regressor),
    "RuleTransformer": partial(
        _migrate_estimator,
        "rule n_components activation decay normalize_weights",
        _migrate_transformer,
    ),
    "SOM": partial(
        _migrate_estimator,
        "shape mode radius neighborhood topology toroidal init standardize",
        _migrate_som,
    ),
    "LVQ": partial(
        _migrate_estimator,
        "prototypes_per_class variant init window epsilon standardize",
        _migrate_lvq,
    ),
}
