"""`hebbkit exercise`."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option
lazy import pandas as pd

from hebbkit.cli.common import Seed
from hebbkit.cli.console import print_text
from hebbkit.cli.documents import DOCUMENT_SUFFIXES, Format, format_document, write_text
from hebbkit.cli.exercise_options import RuleArgument, load_stepwise_rule
from hebbkit.cli.loading import load_activation
from hebbkit.errors import InputError
lazy from hebbkit.exercises.exercise import Exercise
lazy from hebbkit.exercises.generation import create_answer_key, create_question, generate_exercises
lazy from hebbkit.io.tables import write_table
lazy from hebbkit.tracing.blocks import Heading
lazy from hebbkit.tracing.document import Document


class DocumentFormat(StrEnum):
    TABLE = Format.TABLE
    MARKDOWN = Format.MARKDOWN
    LATEX = Format.LATEX
    HTML = Format.HTML


def write_exercises(
    rule: RuleArgument,
    *,
    count: Annotated[int, Option(help="The number of variants.")],
    output: Annotated[Path, Option("--output", "-o", help="A new or empty directory.")],
    seed: Seed = None,
    activation: Annotated[str | None, Option(help="If not the rule's usual one.")] = None,
    n_inputs: Annotated[int, Option(help="Inputs of each sample.")] = 2,
    n_samples: Annotated[int, Option(help="Samples of each variant.")] = 4,
    n_units: Annotated[
        int | None, Option(help="By default 1, or 2 if the rule needs several.")
    ] = None,
    epochs: Annotated[int, Option(help="Passes over the samples.")] = 1,
    document_format: Annotated[
        DocumentFormat, Option("--format", help="The format of questions and worked solutions.")
    ] = DocumentFormat.MARKDOWN,
) -> None:
    """Generate distinct variants of an exercise, with their answer keys.

    questions/ gets each variant's text, data and blank answer sheet. keys/ gets its answers and
    worked solution, and commands.txt, which has the `hebbkit grade` command of each variant.

    \b
    Example:
      hebbkit exercise perceptron --count 30 --seed 1 -o homework
    """
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise InputError(f"{output} already exists", advice="name a new or empty directory")
    exercises = generate_exercises(
        load_stepwise_rule(rule),
        count,
        activation=load_activation(activation) if activation else None,
        n_inputs=n_inputs,
        n_samples=n_samples,
        n_units=n_units,
        epochs=epochs,
        random_state=seed,
    )
    output_format = Format(document_format)
    suffix = next(key for key, value in DOCUMENT_SUFFIXES.items() if value == output_format)
    questions, keys = output / "questions", output / "keys"
    for directory in questions, keys:
        directory.mkdir(parents=True)
    commands = ["# To grade a variant, replace its key by students' files or their directory."]
    for number, exercise in enumerate(exercises, 1):
        name, key = f"{number:0{max(2, len(str(count)))}}", create_answer_key(exercise)
        question = create_question(exercise, f"Exercise {name}")
        solution = Document([Heading(f"Solution {name}"), *exercise.solution.explain(6).blocks])
        write_text(format_document(question, output_format), questions / f"{name}{suffix}")
        write_text(format_document(solution, output_format), keys / f"{name}{suffix}")
        data_path, key_path = questions / f"{name}-data.csv", keys / f"{name}.csv"
        write_table(pd.concat([exercise.X, exercise.targets], axis=1), data_path)
        write_table(
            key.filter(["step", "unit"]).reindex(columns=key.columns),
            questions / f"{name}-answers.csv",
        )
        write_table(key, key_path)
        arguments = [rule, str(data_path), str(key_path), *_format_options(exercise, activation)]
        commands.append(shlex.join(["hebbkit", "grade", *arguments]))
    write_text("\n".join(commands) + "\n", keys / "commands.txt")
    print_text(f"Wrote {count} variants to {questions}, and their keys to {keys}.")


def _format_options(exercise: Exercise, activation: str | None) -> list[str]:
    """Return the options that specify a generated exercise to `hebbkit grade`."""
    layer = exercise.layer
    values = {
        "weights": ";".join(",".join(f"{weight:g}" for weight in row) for row in layer.weights),
        "bias": None if layer.bias is None else ",".join(f"{bias:g}" for bias in layer.bias),
        "learning-rate": f"{layer.learning_rate:g}",
        "activation": activation,
        "epochs": exercise.epochs if exercise.epochs > 1 else None,
        "round": exercise.decimals,
    }
    targets = [f"--target={name}" for name in getattr(exercise.targets, "columns", ())]
    return targets + [f"--{name}={value}" for name, value in values.items() if value is not None]
