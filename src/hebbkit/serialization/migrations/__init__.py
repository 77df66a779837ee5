"""Migrations of decoded model state from earlier format versions.

Each module maps class names to functions that convert version-1 state to the current keys.
"""

from hebbkit.model import State
from hebbkit.serialization.migrations import estimators, filters, layer, memory

MIGRATIONS = layer.MIGRATIONS | estimators.MIGRATIONS | filters.MIGRATIONS | memory.MIGRATIONS


def migrate_state(class_name: str, state: State, version: int) -> State:
    """Return `state` in the current format. Models nested in it are already migrated and built."""
    return MIGRATIONS[class_name](state) if version == 1 else state
