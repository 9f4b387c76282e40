"""Shards, model folders and diffusers pipelines."""

import json

import numpy as np
import pytest
from containers import dense, save_torch
from layers import layer
from reading import assert_refused, decode
from support import notice_codes, report, save_safetensors, weights

TENSORS, EXPECTED = layer("int8-regular", (4, 32))
WEIGHT = "blocks.0.proj.weight"
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 990345061\n"


def save_shards(folder, names, index="model.safetensors.index.json"):
    """Puts the weight, its scale and its config each in a file of its own."""
    weight_map = dict(zip(TENSORS, names, strict=True))
    for name, file_name in weight_map.items():
        save_safetensors(folder / file_name, {name: TENSORS[name]})
    if index:
        (folder / index).write_text(json.dumps({"weight_map": weight_map}))
    return [folder / name for name in names]


def numbered(first=1, total=3, pattern="model-{:05}-of-{:05}.safetensors"):
    return [pattern.format(number, total) for number in range(first, first + 3)]


def assert_whole(source):
    tensors, _ = decode(source)
    assert tensors.keys() == {WEIGHT}
    np.testing.assert_allclose(tensors[WEIGHT], EXPECTED, atol=1e-5)


@pytest.mark.parametrize(
    ("names", "index"),
    [
        (numbered(), "model.safetensors.index.json"),
        (numbered(), None),
        (numbered(first=0, total=2), None),
        (numbered(pattern="model-{}-of-{}.fp16.sft"), None),
        (["codes.safetensors", "scales.safetensors", "rest.safetensors"], "m.index.json"),
    ],
    ids=["indexed", "numbered", "from-zero", "variant", "unnumbered"],
)
def test_shards_open_by_any_name(names, index, tmp_path):
    save_shards(tmp_path, names, index)
    for source in (tmp_path, tmp_path / names[1], *([tmp_path / index] if index else [])):
        assert_whole(source)


@pytest.mark.parametrize("index", ["model.safetensors.index.json", None])
def test_missing_shard_is_named(index, tmp_path):
    shards = save_shards(tmp_path, numbered(), index)
    shards[2].unlink()
    for source in (tmp_path, shards[0]):
        assert_refused(source, "truncated", shards[2].name, "2 of 3")


def test_shards_that_disagree(tmp_path):
    shards = save_shards(tmp_path, numbered())
    save_safetensors(shards[2], {"other": weights(0, 2)})
    assert_refused(tmp_path, "malformed", "comfy_quant", shards[2].name)
    save_safetensors(shards[2], TENSORS)
    assert_refused(tmp_path, "malformed", WEIGHT, shards[0].name)


@pytest.mark.parametrize("absolute", [False, True])
def test_index_reads_nothing_outside_its_folder(absolute, tmp_path):
    outside = save_safetensors(tmp_path / "outside.safetensors", {"a": weights(0, 2)})
    index = tmp_path / "model" / "model.safetensors.index.json"
    index.parent.mkdir()
    target = str(outside) if absolute else "../outside.safetensors"
    index.write_text(json.dumps({"weight_map": {"a": target}}))
    assert_refused(index, "malformed", "folder")


def test_snapshot_of_links_to_blobs(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "0123"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    save_shards(snapshot, numbered())
    for number, path in enumerate(sorted(snapshot.iterdir())):
        path.rename(blobs / str(number))
        path.symlink_to(f"../../blobs/{number}")
    assert_whole(snapshot)
    assert_whole(snapshot / numbered()[2])
    assert_refused(tmp_path, "not-a-model", "snapshots")


def test_folder_with_several_weight_files_opens_the_preferred_one(tmp_path):
    names = ["model.safetensors", "model.fp16.safetensors", "pytorch_model.bin", "merged.sft"]
    for rank, name in enumerate(names):
        values = np.full(2, rank, np.float32)
        if name.endswith(".bin"):
            save_torch(tmp_path / name, {"a": dense("0", values)})
        else:
            save_safetensors(tmp_path / name, {"a": values})
    save_torch(tmp_path / "training_args.bin", {"seed": 1})
    (tmp_path / "model.bf16.safetensors").write_text(LFS_POINTER)
    for rank, name in enumerate(names[:-1]):
        tensors, document = decode(tmp_path)
        assert tensors["a"][0] == rank and "weights-chosen" in notice_codes(document)
        (tmp_path / name).unlink()
    assert_refused(tmp_path, "not-a-model", "Git LFS")


def test_folder_that_is_not_one_model(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert_refused(tmp_path, "not-a-model", "holds no")
    (tmp_path / "inner").mkdir()
    for name in ("cats.safetensors", "dogs.safetensors"):
        save_safetensors(tmp_path / "inner" / name, TENSORS)
    assert_refused(tmp_path, "not-a-model", tmp_path / "inner")
    assert_refused(tmp_path / "inner", "not-a-model", "cats", "dogs")


def test_pipeline_components_take_their_prefixes(tmp_path):
    clip = "text_model.final_layer_norm.weight"
    t5 = "encoder.block.0.layer.0.SelfAttention.k.weight"
    llm = "model.layers.0.post_attention_layernorm.weight"
    components = {
        "text_encoder": ("text_encoders.clip_l.transformer.", clip, 768),
        "text_encoder_2": ("text_encoders.clip_g.transformer.", clip, 1280),
        "text_encoder_3": ("text_encoders.t5xxl.transformer.", t5, 8),
        "text_encoder_4": ("text_encoders.llm.", llm, 8),
        "text_encoder_5": ("text_encoders.text_encoder_5.transformer.", "new.weight", 8),
        "vae": ("vae.", "decoder.conv_in.weight", 8),
    }
    for subfolder, (_, name, width) in components.items():
        (tmp_path / subfolder).mkdir()
        save_safetensors(tmp_path / subfolder / "model.safetensors", {name: weights(0, width)})
    for subfolder in ("transformer", "tokenizer"):
        (tmp_path / subfolder).mkdir()
    codes = {name: tensor for name, tensor in TENSORS.items() if "comfy" not in name}
    table = {"layers": {"blocks.0.proj": {"convrot": True, "convrot_groupsize": 16}}}
    path = tmp_path / "transformer" / "diffusion_pytorch_model.safetensors"
    save_safetensors(path, codes, {"_quantization_metadata": json.dumps(table)})
    (tmp_path / "model_index.json").write_text("{}")

    document = report("convert", tmp_path, "--dry-run")
    planned = {item["name"]: item["source"] for item in document["outputs"][0]["tensors"]}
    expected = {prefix + name: "f32" for prefix, name, _ in components.values()}
    assert planned == expected | {"model.diffusion_model." + WEIGHT: "int8-convrot"}
