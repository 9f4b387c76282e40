"""`inspect` shows what it can of a file that `convert` refuses, beside the same error."""

import pytest
from containers import save_gguf, save_torch, state_dict
from support import report, save_safetensors, togguf, weights

FLUX = {
    "img_in.weight": weights(0, 32, 64),
    "double_blocks.0.img_attn.proj.weight": weights(1, 32, 32),
}
METADATA = {"author": "a name"}


def inspect_refused(path, code, tensors):
    document = report("inspect", path, status=1)
    assert document["error"] == report("convert", path, "--dry-run", status=1)["error"]
    assert document["error"]["code"] == code
    shown = {tensor["name"]: tuple(tensor["shape"]) for tensor in document["tensors"]}
    assert shown == {name: values.shape for name, values in tensors.items()}
    printed = togguf("inspect", path, "-v", status=1)
    assert all(word in printed.stdout for word in [*tensors, *document["metadata"]])
    assert printed.stderr.splitlines()[-1].startswith("error: ")
    return document


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])
    return path


@pytest.mark.parametrize("save", [save_safetensors, save_gguf])
def test_truncated_data(save, tmp_path):
    path = cut(save(tmp_path / "m", FLUX, METADATA), 2000)
    document = inspect_refused(path, "truncated", FLUX)
    assert document["metadata"]["author"] == "a name" and document["bytes"] == 2000
    assert document["family"] == report("inspect", save(tmp_path / "whole", FLUX))["family"]


def test_truncated_pytorch_archive(tmp_path):
    inspect_refused(cut(save_torch(tmp_path / "m", state_dict(FLUX)), 2000), "truncated", FLUX)


def test_truncated_header_gives_the_error_alone(tmp_path):
    path = cut(save_safetensors(tmp_path / "m", FLUX), 40)
    assert report("inspect", path, status=1).keys() == {"schema", "error"}


def test_missing_and_truncated_shards(tmp_path):
    for number, name in enumerate(FLUX, 1):
        path = save_safetensors(tmp_path / f"m-{number}-of-3.safetensors", {name: FLUX[name]})
        cut(path, 500)
    assert len(inspect_refused(path, "truncated", FLUX)["files"]) == 2


def test_gguf_with_no_tensors(tmp_path):
    document = inspect_refused(save_gguf(tmp_path / "m", {}, METADATA), "not-a-model", {})
    assert document["metadata"]["author"] == "a name" and document["family"] is None


@pytest.mark.parametrize(
    ("names", "code"),
    [
        (["a.base_layer.weight", "a.lora_B.weight", "b.weight"], "unsupported"),
        (["a.qweight", "a.qzeros"], "unsupported"),
    ],
)
def test_adapters_and_unsupported_formats(names, code, tmp_path):
    tensors = dict.fromkeys(names, weights(0, 4, 4))
    document = inspect_refused(save_safetensors(tmp_path / "m", tensors, METADATA), code, tensors)
    assert document["metadata"] == METADATA
