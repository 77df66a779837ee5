"""Migration of `Memory` from format version 1."""

from collections.abc import Callable

from hebbkit.model import State

# Version-1 keys of "contents", and their keys under "learned". "network" was always None.
LEARNED_KEYS = {
    "shape": "pattern_shape",
    "response_shape": "response_shape",
    "weights": "weights",
    "values": "distinct_values",
    "recent": "recent_patterns",
    "count": "pattern_count",
    "summary": "summary",
}


def migrate_memory(state: State) -> State:
    """Convert the version-1 state of a `Memory`."""
    contents, learned = state["contents"], None
    if contents is not None:
        learned = {new_key: contents[old_key] for old_key, new_key in LEARNED_KEYS.items()}
        learned["bipolar_associator"] = None  # so that it recalls as it did in version 1
    return {"rule": state["rule"], "decay": state["decay"], "learned": learned}


MIGRATIONS: dict[str, Callable[[State], State]] = {"Memory": migrate_memory}
