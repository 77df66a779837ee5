"""The per-epoch training log."""

from hebbkit import validation
from hebbkit.estimators.inputs import check_type
from hebbkit.model import Checkpoint

type Metrics = dict[str, float]


class History(list[Metrics]):
    """One entry for each epoch. Training only appends, so a checkpoint is just a length."""

    __slots__ = ()

    def append_epoch(self, metrics: Metrics) -> None:
        """Append `metrics` under the next epoch number, counted from 1."""
        self.append({"epoch": self[-1]["epoch"] + 1 if self else 1, **metrics})

    def create_checkpoint(self) -> Checkpoint[History]:
        length = len(self)
        return lambda: History(self[:length])

    @classmethod
    def from_entries(cls, entries: list[Metrics]) -> History:
        """Return a validated copy of saved entries."""
        for entry in check_type(entries, "history", list):
            validation.check_integer(check_type(entry, "a history entry", dict)["epoch"], "epoch")
        return cls(map(dict, entries))
