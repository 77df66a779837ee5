"""Fuzz the model loader: PYTHONPATH=tests python tests/fuzz/models.py [SECONDS] [SEED].

A corrupted file must raise a one-line `ModelFormatError`, or load as a model that either works or
raises `ValueError` when it is used.
"""

import copy
import io
import json
import random
import sys
import tempfile
import time
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
from sample_models import FACTORIES, compute_results, resume_training

import hebbkit as hk
from hebbkit.serialization import ModelFormatError
from hebbkit.serialization.archive import MANIFEST_NAME

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "serialization" / "fixtures"
JSON_REPLACEMENTS = [
    *(None, True, -1, 0, 1, 7, 10**12, 2**200, 0.5, 1e308, "", "auto", [], [[1, 2]], {}),
    *({"float": "nan"}, {"dict": {}}, {"tuple": [1, 2]}, {"objects": [[1], [None]]}),
]
ARRAY_MUTATIONS = [
    lambda array: array[:0],
    lambda array: array[..., :-1],
    lambda array: array[None],
    lambda array: array.T,
    lambda array: np.concatenate([array, array]),
    lambda array: array.astype(str),
    lambda array: array.astype(array.dtype.newbyteorder()),
    lambda array: np.full(array.shape, np.nan),
    lambda array: np.full(array.shape, -(10**9)),
]


def iterate_entries(node):
    """Yield (container, key) for every entry below a JSON value."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from iterate_entries(node[key])


def mutate_manifest(text, rng):
    manifest = json.loads(text)
    container, key = rng.choice(list(iterate_entries(manifest)))
    if rng.random() < 0.2:
        del container[key]
        return json.dumps(manifest), f"deleted {key}"
    container[key] = copy.deepcopy(rng.choice(JSON_REPLACEMENTS))
    return json.dumps(manifest), f"{key} = {container[key]!r:.30}"


def mutate_file(content, rng):
    """Return the file with one mutation, and a description of that mutation."""
    if rng.random() < 0.15:
        start = rng.randrange(len(content))
        end = start + rng.choice([1, 2, 2, 99])
        return content[:start] + rng.randbytes(2) + content[end:], f"byte {start}"
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = description = MANIFEST_NAME if rng.random() < 0.7 else rng.choice(list(members))
    if name == MANIFEST_NAME:
        members[name], description = mutate_manifest(members[name], rng)
    else:
        array, buffer = np.atleast_1d(np.load(io.BytesIO(members[name]))), io.BytesIO()
        np.save(buffer, rng.choice(ARRAY_MUTATIONS)(array))
        members[name] = buffer.getvalue()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, member_content in members.items():
            archive.writestr(name, member_content)
    return buffer.getvalue(), description


def classify_outcome(path, model_name):
    try:
        model = hk.load(path)
    except ModelFormatError as error:
        return f"FAILURE {model_name}: {error!r}" if "\n" in str(error) else "rejected by load"
    try:
        compute_results(model)
        compute_results(resume_training(model))
    except ValueError:
        return "rejected in use"
    except Exception as error:
        return f"FAILURE {model_name}: {type(error).__name__}: {str(error)[:70]}"
    return "accepted"


def main(duration_seconds=60, seed=0):
    warnings.simplefilter("ignore")
    rng, outcome_counts, example_mutations = random.Random(seed), Counter(), {}
    corpus = {
        f"{path.parent.name}/{path.stem}": path.read_bytes()
        for path in sorted(FIXTURE_DIRECTORY.glob("v*/*.npz"))
    }
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.npz")
        for name, create_model in FACTORIES.items():
            hk.save(create_model(), path)
            corpus[name] = path.read_bytes()
        deadline = time.monotonic() + duration_seconds
        while time.monotonic() < deadline:
            name = rng.choice(list(corpus))
            content, description = mutate_file(corpus[name], rng)
            path.write_bytes(content)
            outcome = classify_outcome(path, name)
            outcome_counts[outcome] += 1
            example_mutations[outcome] = description
    for outcome, count in sorted(outcome_counts.items()):
        print(f"{count:7} {outcome} (example: {example_mutations[outcome]})")
    return any(outcome.startswith("FAILURE") for outcome in outcome_counts)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
