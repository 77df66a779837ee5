import io
import json
import pickle
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sample_models import X

import hebbkit as hk
from hebbkit.serialization import ModelFormatError, archive

V1_DIRECTORY = Path(__file__).parent / "fixtures" / "v1"


@pytest.fixture
def model_path(tmp_path):
    hk.save(hk.Layer("oja", 2, random_state=0).learn(X), tmp_path / "model")
    return tmp_path / "model"


def edit_member(path, suffix, edit, compression=zipfile.ZIP_STORED):
    """Apply `edit` to the bytes of the first member whose name ends with `suffix`."""
    with zipfile.ZipFile(path) as original:
        members = {name: original.read(name) for name in original.namelist()}
    name = next(name for name in members if name.endswith(suffix))
    members[name] = edit(members[name])
    with zipfile.ZipFile(path, "w", compression) as edited:
        for name, content in members.items():
            edited.writestr(name, content)


def test_a_truncated_file(model_path):
    content = model_path.read_bytes()
    for length in range(2, len(content), 97):
        model_path.write_bytes(content[:length])
        with pytest.raises(ModelFormatError, match="cut short"):
            hk.load(model_path)


def test_a_flipped_bit_in_the_weights(model_path):
    content = bytearray(model_path.read_bytes())
    content[content.index(hk.load(model_path).weights.tobytes())] ^= 1
    model_path.write_bytes(content)
    with pytest.raises(ModelFormatError, match=r"damaged.*CRC"):
        hk.load(model_path)


def test_files_of_other_formats(tmp_path):
    np.savez(tmp_path / "arrays.npz", X=X)
    (tmp_path / "pickle").write_bytes(pickle.dumps(X))
    (tmp_path / "empty").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(ModelFormatError, match="it is not a hebbkit model"):
            hk.load(path)


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        pytest.param(b'"version": 2', b'"version": 3', "version 3.*upgrade hebbkit", id="newer"),
        pytest.param(b'"version": 2', b'"version": 0', "format version is 0", id="no version"),
        pytest.param(b'"oja"', b'"future"', "no rule 'future': upgrade", id="unknown rule"),
        pytest.param(b'"Layer"', b'"read_table"', "damaged", id="unregistered class"),
        pytest.param(b'"n_units": 2', b'"n_units": 3', "damaged", id="wrong shape"),
        pytest.param(rb'(\{"array": "[^"]*"\})', rb"[\1, \1]", "KeyError", id="repeated array"),
        pytest.param(b'"n_units": 2', b'"n_units": ' + b"[" * 10**5, "damaged", id="deep nesting"),
    ],
)
def test_an_edited_manifest(model_path, pattern, replacement, message):
    edit_member(model_path, "hebbkit.json", lambda text: re.sub(pattern, replacement, text))
    with pytest.raises(ModelFormatError, match=message) as caught:
        hk.load(model_path)
    assert "\n" not in str(caught.value)


def test_a_random_state_position_out_of_bounds(model_path):
    hk.save(hk.SOM(random_state=np.random.RandomState(0)), model_path)
    edit_member(model_path, "hebbkit.json", lambda text: text.replace(b'"pos": 624', b'"pos": 625'))
    with pytest.raises(ModelFormatError, match="position is out of range"):
        hk.load(model_path)


@pytest.mark.parametrize(
    ("fixture_name", "key", "value"),
    [
        ("LVQ", "feature_names_in_", {"objects": [[3], ["a", "b", []]]}),
        ("RuleClassifier-table", "preparation_", True),
        ("RuleClassifier", "_off", None),
        ("RuleRegressor", "_is_flat", []),
        ("SOM", "_layer", 1),
    ],
)
def test_a_version_1_field_of_the_wrong_type(model_path, fixture_name, key, value):
    def set_field(text):
        manifest = json.loads(text)
        manifest["model"]["model"][1][key] = value
        return json.dumps(manifest)

    shutil.copyfile(V1_DIRECTORY / f"{fixture_name}.npz", model_path)
    edit_member(model_path, "hebbkit.json", set_field)
    with pytest.raises(ModelFormatError, match="damaged"):
        hk.load(model_path)


@pytest.mark.parametrize(
    ("dtype", "shape", "message"),
    [("<f8", (10**6, 10**6), "does not match its shape"), ("|O", (2, 3), "dtype object")],
)
def test_array_headers_are_validated_before_allocation(model_path, dtype, shape, message):
    header = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    archive.npy.write_array_header_1_0(header, fields)
    edit_member(model_path, "weights.npy", lambda _: header.getvalue() + bytes(48))
    with pytest.raises(ModelFormatError, match=message):
        hk.load(model_path)


def test_the_uncompressed_size_is_limited(model_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_ARRAY_BYTES", 2**20)
    edit_member(model_path, "weights.npy", lambda _: bytes(2**22), zipfile.ZIP_DEFLATED)
    with pytest.raises(ModelFormatError, match="array data is 4 MiB, over the limit of 1 MiB"):
        hk.load(model_path)
    with pytest.raises(hk.InputError, match="over the limit"):
        hk.save(hk.Layer("hebb", weights=np.ones((400, 400))), model_path)
