"""The LVQ algorithms: their activations, parameters and automatic rates."""

from typing import NamedTuple

from hebbkit import activations, schedules, validation
from hebbkit.activations import Activation
from hebbkit.errors import InputError
from hebbkit.schedules import Schedule

DEFAULT_SETTINGS = {"window": 0.3, "epsilon": 0.2}
SAFEGUARDS = {"restraint": 1.25, "max_distance_ratio": 2.0}  # under the automatic rate
ANNEALING_RATIO = 50  # of the initial automatic rate to the final one
FINAL_STREAM_RATE, STREAM_STEPS_PER_PROTOTYPE, WINDOWED_STREAM_STEPS = 5e-4, 1500, 30_000


class Variant(NamedTuple):
    """An LVQ algorithm.

    Attributes:
        activation: Selects the prototypes that a sample attracts and repels.
        initial_rate: The start of the automatic rate.
        max_rate_sum: The limit on the sum of the automatic rates over a run, per prototype. More
            would only add noise, or let a windowed variant repel prototypes without bound.
        setting_names: The keys of `DEFAULT_SETTINGS` that it uses.
    """

    activation: Activation
    initial_rate: float
    max_rate_sum: float
    setting_names: tuple[str, ...] = ()

    def create_activation(self, settings: dict[str, float], *, is_safeguarded: bool) -> Activation:
        """Return the activation for `settings`, or raise `InputError` if one has no effect."""
        for name, value in settings.items():
            is_default = validation.check_real(value, name, 0, 1) == DEFAULT_SETTINGS[name]
            if not is_default and name not in self.setting_names:
                users = [key for key, variant in VARIANTS.items() if name in variant.setting_names]
                raise InputError(
                    f"{name}={value} has no effect unless variant is {' or '.join(users)}",
                    parameter=name,
                )
        used_settings = {name: settings[name] for name in self.setting_names}
        return self.activation(**used_settings, **(SAFEGUARDS if is_safeguarded else {}))

    def create_rate_schedule(
        self, prototype_count: int, step_count: int, mean_weight: float = 1.0
    ) -> Schedule:
        """Return the automatic rate, which falls linearly over `step_count` steps."""
        max_rate = 2 * self.max_rate_sum * prototype_count / (step_count * mean_weight)
        rate = min(self.initial_rate, max_rate)
        return schedules.linear(rate, rate / ANNEALING_RATIO, step_count)

    def create_stream_schedule(self, prototype_count: int) -> Schedule:
        """Return the automatic rate of `partial_fit`. It starts high, to correct a poor start."""
        if "window" in self.setting_names:
            return self.create_rate_schedule(prototype_count, WINDOWED_STREAM_STEPS)
        step_count = STREAM_STEPS_PER_PROTOTYPE * prototype_count
        return schedules.exponential(self.initial_rate, FINAL_STREAM_RATE, step_count)


VARIANTS = {
    "lvq1": Variant(activations.lvq.lvq1, 0.03, 10.0),
    "lvq2.1": Variant(activations.lvq.lvq3(epsilon=0.0), 0.03, 2.0, ("window",)),
    "lvq3": Variant(activations.lvq.lvq3, 0.03, 2.0, ("window", "epsilon")),
    "glvq": Variant(activations.lvq.glvq, 0.1, 20.0),
}
