"""Console output: text, aligned tables and progress bars."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import Progress

from hebbkit.escaping import escape_terminal
lazy from hebbkit.tracing.tabulate import format_text_table


def print_text(text: str = "", *, stderr: bool = False) -> None:
    """Print `text` with its control characters escaped, to standard error if `stderr` is true.

    Once the reader has closed the pipe, text is discarded, so the command still writes its files.
    """
    stream = sys.stderr if stderr else sys.stdout
    try:
        print("\n".join(map(escape_terminal, text.split("\n"))), file=stream, flush=True)
    except BrokenPipeError:
        with open(os.devnull, "w") as null_device:
            os.dup2(null_device.fileno(), stream.fileno())


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], align: str = "", *, stderr: bool = False
) -> None:
    """Print aligned columns. `align` has "l" (the default) or "r" for each column."""
    print_text(format_text_table(header, rows, align), stderr=stderr)


@contextmanager
def show_progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`, which updates a progress bar if standard error is a terminal."""
    with Progress(
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        redirect_stdout=False,
        transient=True,
    ) as progress_bar:
        task = progress_bar.add_task(escape(escape_terminal(description)), total=total)
        yield partial(progress_bar.advance, task)
