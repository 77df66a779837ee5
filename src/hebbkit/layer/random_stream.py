"""Random numbers as a function of an immutable state, which a transaction can roll back."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

type RandomState = Mapping[str, Any]


class RandomStream:
    """A generator, and the state that it is known to be in. Setting a state is slow."""

    def __init__(self, generator: np.random.Generator) -> None:
        self.generator, self.state = generator, generator.bit_generator.state

    def advance[T](
        self, state: RandomState, function: Callable[[np.random.Generator], T]
    ) -> tuple[T, RandomState]:
        """Call `function` with a generator in `state`, and return its result and the new state."""
        if state is not self.state:
            self.generator.bit_generator.state = state
        self.state = {}  # unknown, if the function raises
        result = function(self.generator)
        self.state = self.generator.bit_generator.state
        return result, self.state
