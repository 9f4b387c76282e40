"""`togguf edit` changes the named keys and no other byte."""

import os
import struct

import gguf
import numpy as np
import pytest
from containers import save_gguf
from faults import run_faulty
from support import Gguf, notice_codes, report, save_safetensors, snapshot, togguf, weights

KEYS = {"general.name": "old", "workflow": "{}", "llama.context_length": 2048, "last": [1, 2]}


def write_with_gguf_py(path, keys, alignment=None, tensors=2):
    writer = gguf.GGUFWriter(path, "llama")
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, value in keys.items():
        kind = gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, gguf.GGUFValueType.UINT64 if type(value) is int else kind)
    for i in range(tensors):
        writer.add_tensor(f"z{tensors - i}", weights(i, 3, 7))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    if tensors:
        writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture
def model(tmp_path):
    return write_with_gguf_py(tmp_path / "m.gguf", KEYS)


@pytest.mark.parametrize("alignment, tensors", [(None, 2), (8, 2), (4096, 2), (None, 0)])
def test_the_result_is_the_file_that_gguf_py_writes(tmp_path, alignment, tensors):
    path = write_with_gguf_py(tmp_path / "m.gguf", KEYS, alignment, tensors)
    options = ["--set=general.name=str:" + "n" * 5000, "--unset=workflow"]
    options += ['--set=general.tags=json:["a"]', f"--set=llama.context_length=uint:{2**33}"]
    document = report("edit", path, *options, "--set=last=json:[1,2]")
    keys = KEYS | {"general.name": "n" * 5000, "llama.context_length": 2**33, "general.tags": ["a"]}
    del keys["workflow"]
    expected = write_with_gguf_py(tmp_path / "expected.gguf", keys, alignment, tensors)
    assert path.read_bytes() == expected.read_bytes()
    assert (document["added"], document["removed"]) == (["general.tags"], ["workflow"])
    assert document["changed"] == ["general.name", "llama.context_length"]
    assert document["bytes"] == expected.stat().st_size and not document["notices"]


def string(text):
    return struct.pack("<Q", len(text)) + text


def pair(key, kind, value):
    return string(key) + struct.pack("<I", kind) + value


def assemble(pairs, version=3):
    """A file with a tensor of an unknown type, a gap before its data, and bytes after it."""
    header = b"GGUF" + struct.pack("<IQQ", version, 1, len(pairs)) + b"".join(pairs)
    header += string(b"caf\xe9") + struct.pack("<I5QIQ", 5, 7, 1, 1, 1, 3, 211, 64)
    return header + bytes(-len(header) % 32) + bytes(range(200))


def test_what_togguf_cannot_convert_is_copied(tmp_path):
    token = string(b"\xff" * 120)
    pairs = [
        pair(b"not \xff utf-8", 8, string(b"a\0b\xfe")),
        pair(b"nested", 9, struct.pack("<IQ", 9, 2) + (struct.pack("<IQ", 8, 1) + token) * 2),
        pair(b"tokenizer.ggml.tokens", 9, struct.pack("<IQ", 8, 300_000) + token * 300_000),
        pair(b"nan", 6, b"\x01\0\xc0\x7f"),
    ]
    path = tmp_path / "m.gguf"
    path.write_bytes(assemble([pair(b"gone", 0, b"\1"), *pairs], version=2))
    togguf("edit", path, "--unset=gone", "--set=new=i8:-1")
    assert path.read_bytes() == assemble([*pairs, pair(b"new", 1, b"\xff")], version=2)


def test_in_place_it_keeps_the_permissions(model):
    for mode in 0o600, 0o444, 0o775:
        model.chmod(mode)
        togguf("edit", model, f"--set=mode=uint:{mode}")
        assert (model.stat().st_mode & 0o777, Gguf(model).metadata["mode"]) == (mode, mode)
    assert os.listdir(model.parent) == ["m.gguf"]


def test_nothing_is_written_for_a_dry_run_or_for_no_change(model):
    before = model.stat().st_ino, model.read_bytes()
    assert report("edit", model, "--unset=workflow", "-n")["removed"] == ["workflow"]
    document = report("edit", model, "--set=general.name=str:old", "--unset=absent")
    assert not document["written"]
    assert notice_codes(document) == ["no-such-key", "private-metadata"]
    assert (model.stat().st_ino, model.read_bytes()) == before


def test_an_output_leaves_the_input_alone(model, tmp_path):
    before = model.read_bytes()
    togguf("edit", model, "--unset=workflow", "-o", f"{tmp_path}/new/")
    assert "workflow" not in Gguf(tmp_path / "new/m.gguf").metadata
    togguf("edit", model, "--unset=last", "-o", tmp_path / "new/m.gguf", status=1)
    togguf("edit", model, "--unset=last", "-o", tmp_path / "new/m.gguf", "--force")
    assert "workflow" in Gguf(tmp_path / "new/m.gguf").metadata
    assert model.read_bytes() == before


@pytest.mark.parametrize(
    "line, status, remedy",
    [
        ("m.gguf", 2, "--set"),
        ("m.gguf --set general.alignment=u32:64", 2, "togguf convert"),
        ("m.gguf --unset general.alignment", 2, "misread"),
        ("m.gguf --set llama.context_length=int:-1", 2, "u64"),
        ("m.gguf --set llama.context_length=str:1 --strict", 3, "llama.context_length"),
        ("m.gguf --unset llama.* --strict", 3, "llama.context_length"),
        ("m.gguf --unset last -t q8_0", 2, "does not apply"),
        ("m.gguf --unset last -o link.gguf -f", 1, "leave out -o"),
        ("link.gguf --unset last", 1, "link"),
        ("cut.gguf --unset last", 1, "truncated"),
        ("m.safetensors --unset last", 1, "togguf convert"),
    ],
)
def test_a_refusal_changes_nothing(model, tmp_path, line, status, remedy):
    (tmp_path / "link.gguf").symlink_to("m.gguf")
    (tmp_path / "cut.gguf").write_bytes(model.read_bytes()[:-20])
    save_safetensors(tmp_path / "m.safetensors", {"a": np.zeros(4, np.float32)})
    before = snapshot(tmp_path)
    assert remedy in report("edit", *line.split(), cwd=tmp_path, status=status)["error"]["message"]
    assert snapshot(tmp_path) == before


def test_a_damaged_header_is_refused_or_carried_through(model):
    intact, rng, refused = model.read_bytes(), np.random.default_rng(0), 0
    for position in rng.choice(gguf.GGUFReader(model).data_offset - 32, 40, replace=False):
        damaged = bytearray(intact)
        damaged[position] ^= 1 << rng.integers(8)
        model.write_bytes(damaged)
        status = togguf("edit", model, "--set=new=str:" + "x" * 41, status=None).returncode
        assert status in (0, 1)
        refused += status
        if status == 0:
            assert len(model.read_bytes()) == len(damaged) + 64
            assert model.read_bytes().endswith(damaged[-96:])
        else:
            assert model.read_bytes() == damaged
    assert 0 < refused < 40


@pytest.mark.parametrize("kind", ["allocation", "read", "write"])
def test_a_failure_at_any_call_leaves_the_file_as_it_was(model, kind):
    command = ["edit", model, "--unset=workflow", '--set=a=json:["b"]', "--json"]
    before = snapshot(model.parent)
    _, _, counts = run_faulty("", *command)
    model.write_bytes(before["m.gguf"])
    # The last two writes are the rename and the folder's sync.
    calls = counts[kind] - 2 * (kind == "write")
    assert calls > 0
    for call in range(calls, 0, -(calls // 25 + 1)):
        status, errors, after = run_faulty(f"{kind}:{call}", *command)
        assert (status, after["leaked"], snapshot(model.parent)) == (1, 0, before), errors


def test_batch_does_not_undo_an_edit(tmp_path):
    tensors = {"blocks.0.w.weight": weights(0, 64, 64)}
    source = save_safetensors(tmp_path / "m.safetensors", tensors, {"comment": "draft"})
    batch = ["batch", source, "-o", tmp_path / "m.gguf", "--arch", "generic"]
    togguf(*batch)
    togguf("edit", tmp_path / "m.gguf", "--unset=comment")
    togguf("verify", tmp_path / "m.gguf", "--source", source)
    (job,) = report(*batch, status=1)["jobs"]
    assert "were edited" in job["error"]["message"]
    assert "comment" not in Gguf(tmp_path / "m.gguf").metadata
    (job,) = report(*batch, "--allow", "edited-output")["jobs"]
    assert job["status"] == "converted" and "edited-output" in notice_codes(job)


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="Python has no extended attributes here")
def test_an_edit_in_place_keeps_extended_attributes(tmp_path):
    path = save_gguf(tmp_path / "m.gguf", {"a.weight": weights(0, 4, 4)})
    os.setxattr(path, "user.xdg.tags", b"favourite")
    togguf("edit", path, "--set", "a=str:b")
    assert os.getxattr(path, "user.xdg.tags") == b"favourite"
