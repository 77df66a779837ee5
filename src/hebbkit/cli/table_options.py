"""The options of `read_table`, declared once for every command that reads a table."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

type ReadOptions = dict[str, Any]  # keyword arguments of `read_table`

# Every option defaults to None, which leaves the choice to `read_table`.
TABLE_OPTIONS = {
    "separator": Annotated[str | None, Option(help="One character, tab or space.")],
    "decimal": Annotated[str | None, Option(help="The decimal mark: a point or a comma.")],
    "header": Annotated[bool | None, Option(help="Whether the first row holds column names.")],
    "encoding": Annotated[str | None, Option(help="Such as gbk or cp1252, if not UTF-8.")],
    "sheet": Annotated[str | None, Option(help="A workbook's sheet, by name or number.")],
    "variables": Annotated[str | None, Option(help="The arrays of a .mat or .npz file: X,y.")],
    "samples_in_columns": Annotated[
        bool | None, Option("--samples-in-columns", help="Each column of the file is a sample.")
    ],
    "skip_lines": Annotated[str | None, Option(help="Lines to skip, such as 1-3,7.")],
    "day_first": Annotated[
        bool | None,
        Option("--day-first/--month-first", help="The order in a date like 01/02/2024."),
    ],
    "text": Annotated[list[str] | None, Option(metavar="COL", help="A column to read as text.")],
    "numbers": Annotated[
        list[str] | None, Option(metavar="COL", help="A column that must be numeric.")
    ],
}


def add_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter `read_options` with `TABLE_OPTIONS`.

    The command receives the options that the user set, for `read_table(path, **read_options)`:

        @add_table_options
        def train_model(data: str, *, read_options: ReadOptions) -> None: ...
    """

    @functools.wraps(command)
    def run_command(**arguments: object) -> None:
        options = {name: arguments.pop(name) for name in TABLE_OPTIONS}
        read_options = {name: value for name, value in options.items() if value not in (None, [])}
        command(**arguments, read_options=read_options)

    parameters = dict(inspect.signature(command).parameters)
    del parameters["read_options"]
    for name, annotation in TABLE_OPTIONS.items():
        parameters[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )
    run_command.__signature__ = inspect.Signature([*parameters.values()])  # type: ignore[attr-defined]
    run_command.__annotations__ = {name: value.annotation for name, value in parameters.items()}
    return run_command
