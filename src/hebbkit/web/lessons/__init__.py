"""The lab's lessons. Each declares its controls and presets, and turns settings into a scene."""

from collections.abc import Mapping

from hebbkit.rules import Rule
from hebbkit.web.lessons import associator, hopfield, noise, supervised, unsupervised
from hebbkit.web.lessons.lesson import Lesson
from hebbkit.web.lessons.playground import Dataset, create_playground


def create_lessons(
    custom_rules: Mapping[str, Rule] | None = None, dataset: Dataset | None = None
) -> list[Lesson]:
    """Return all lessons. The last is the playground, which offers the user's rules and data."""
    return [
        supervised.PERCEPTRON,
        supervised.DELTA,
        supervised.WIDROW_HOFF,
        unsupervised.HEBB,
        associator.ASSOCIATOR,
        unsupervised.INSTAR_OUTSTAR,
        unsupervised.COMPETITION,
        unsupervised.MAP,
        supervised.LVQ,
        hopfield.HOPFIELD,
        noise.NOISE_CANCELLING,
        create_playground(custom_rules or {}, dataset),
    ]
