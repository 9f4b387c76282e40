"""Random checkpoints keep the values that NumPy gives through random chains of conversions."""

import json
import os
import re

import numpy as np
import pytest
from containers import save_gguf
from layers import MAKERS, in_gguf, tiled
from ml_dtypes import float8_e4m3fn, float8_e5m2
from support import Gguf, load_safetensors, report, save_safetensors

SEEDS = range(int(os.environ.get("TOGGUF_SEEDS", "40")))
IN_GGUF = [
    "int8-rows",
    "int8-tiles",
    "int8-regular",
    "int8-sylvester",
    "int8-partial-tiles",
    "w4a4",
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


class Checkpoint:
    """Layers in random formats: `stored` is what the file holds, and `values` what that means."""

    def __init__(self, rng):
        self.rng, self.stored, self.values = rng, {}, {}
        self.is_gguf = rng.random() < 0.2
        self.block_size = [pick(rng, [1, 24, 128]), pick(rng, [20, 64, 128])]

    def maker(self):
        rng = self.rng
        if self.is_gguf:
            return MAKERS[pick(rng, IN_GGUF)][1]
        tile = [int(rng.integers(1, 70)), pick(rng, [8, 32, 64, int(rng.integers(2, 150))])]
        rotation = {"convrot": True, "convrot_groupsize": pick(rng, [4, 8, 16, 32])}
        dtype = pick(rng, [np.int8, float8_e4m3fn, float8_e5m2])
        makers = [
            tiled(dtype, tile, block_size=tile, **pick(rng, [{}, rotation])),
            tiled(dtype, (tile[1], tile[1]), group_size=tile[1]),
            tiled(float8_e4m3fn, self.block_size, "weight_scale_inv"),
        ]
        fixed = [maker for kind, (_, maker) in MAKERS.items() if kind != "fine-grained"]
        return pick(rng, pick(rng, [makers, fixed]))

    def add_layer(self, stem, rows=None, columns=None):
        rows = rows or 2 * int(self.rng.integers(1, 110))
        tensors, values = self.maker()(self.rng, (rows, columns or self.width()))
        self.stored |= {f"{stem}.{name}": tensor for name, tensor in tensors.items()}
        self.values[stem + ".weight"] = values

    def add_vector(self, name, length):
        self.stored[name] = self.values[name] = self.rng.normal(0, 1, length).astype(np.float32)

    def width(self):
        return 32 * int(self.rng.integers(1, 20))

    def save(self, folder, prefix):
        tensors = {prefix + name: tensor for name, tensor in self.stored.items()}
        if self.is_gguf:
            return save_gguf(folder / "model.gguf", *in_gguf(tensors), label="unknown")
        config = {"quantization_config": {"weight_block_size": self.block_size}}
        (folder / "config.json").write_text(json.dumps(config))
        order = self.rng.permutation(list(tensors))
        return save_safetensors(folder / "model.safetensors", {str(n): tensors[n] for n in order})


# Each model fills a checkpoint. It returns a prefix for the names, the options that its GGUF files
# may be written with, and what the first of them must hold.


def unknown_denoiser(model):
    for block in range(4):
        model.add_layer(f"blocks.{block}.fc")
        model.add_vector(f"blocks.{block}.fc.bias", len(model.values[f"blocks.{block}.fc.weight"]))
    return pick(model.rng, ["", "model.diffusion_model."]), [[]], model.values


def attention(model, stem):
    width, head = model.width(), pick(model.rng, [2, 4, 6])
    for part, rows in ("q", 32 * head), ("k", 8 * head), ("v", 8 * head):
        model.add_layer(f"{stem}self_attn.{part}_proj", rows, width)
    model.add_vector(stem + "post_attention_layernorm.weight", width)


def llama(model):
    attention(model, "model.layers.0.")
    options = [[], [], ["--arch", "llm"], ["--set", "general.architecture=str:mistral3"]]
    return pick(model.rng, ["", "language_model."]), options, model.values


def gemma3(model):
    stem = "model.layers.0."
    attention(model, stem)
    model.add_vector(stem + "self_attn.q_norm.weight", 8)
    model.add_vector(stem + "post_feedforward_layernorm.weight", 8)
    names = {f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"}
    names["self_attn.q_norm"] = "attn_q_norm"
    names["post_attention_layernorm"] = "post_attention_norm"
    names["post_feedforward_layernorm"] = "post_ffw_norm"
    expected = {
        f"blk.0.{new}.weight": model.values[f"{stem}{old}.weight"] + ("norm" in new)
        for old, new in names.items()
    }
    return "", [[], ["--set", "general.architecture=str:other"]], expected


def read_gguf(path, is_interleaved):
    """The values as a loader gets them, which undoes the interleaving for 32 and 8 heads."""
    tensors = {name: tensor.values for name, tensor in Gguf(path).tensors.items()}
    for name, values in tensors.items():
        if is_interleaved and (part := re.search(r"\.([qk])_proj", name)):
            pairs = values.reshape(32 if part[1] == "q" else 8, -1, 2, values.shape[1])
            tensors[name] = pairs.swapaxes(1, 2).reshape(values.shape)
    return tensors


@pytest.mark.parametrize("seed", SEEDS)
def test_values_survive_any_chain_of_conversions(seed, tmp_path):
    rng = np.random.default_rng(seed)
    model = Checkpoint(rng)
    make = [unknown_denoiser, llama, gemma3][seed % 3]
    prefix, choices, expected = make(model)
    path = model.save(tmp_path, prefix)
    tolerance = 1e-5
    for step in range(3):
        source, to_gguf = path, step == 0 or rng.random() < 0.6
        path = tmp_path / f"{step}.{'gguf' if to_gguf else 'safetensors'}"
        type_name = pick(rng, ["f32", "f32", "q8_0"]) if to_gguf else "f32"
        options = pick(rng, choices) if to_gguf else []
        report("convert", source, "-o", path, "-t", type_name, *options)
        # Q8_0 rounds to 1/254 of a block's peak, and BF16, its fallback, to 1/256 of a value.
        tolerance += 0.005 if type_name == "q8_0" else 0
        is_interleaved = make is llama and "llm" not in options
        got = read_gguf(path, is_interleaved) if to_gguf else load_safetensors(path)
        assert got.keys() == expected.keys()
        for name, values in expected.items():
            assert got[name].shape == values.shape, (step, name)
            limit = tolerance * np.abs(values).max(-1, keepdims=True)
            assert (np.abs(got[name] - values) <= limit).all(), (step, name)
