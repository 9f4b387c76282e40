"""The arithmetic of merging, against numpy."""

import json
import re

import adapters as a
import containers
import layers
import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import Gguf, load_safetensors, notice_codes, report, save_safetensors, togguf, weights

FORMS = {
    "lora": a.lora,
    "high-rank": lambda rng, shape: a.lora(rng, shape, rank=70),
    "loha": a.loha,
    "lokr": a.lokr,
    "lokr-w1": lambda rng, shape: a.lokr(rng, shape, factored=["w1"]),
    "lokr-both": lambda rng, shape: a.lokr(rng, shape, factored=["w1", "w2"]),
    "lokr-narrow": lambda rng, shape: a.lokr(rng, shape, outer=(shape[0] // 2, shape[1] // 2)),
}
WITH_CORES = {
    "mid": a.lora_with_core,
    "loha-cores": lambda rng, shape: a.loha(rng, shape, cores=True),
    "lokr-core": lambda rng, shape: a.lokr(rng, shape, factored=["w2"], core="lokr_t2"),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def every_form(rng, shape, forms, doras):
    base, adapter, expected = {}, {}, {}
    for form, make in forms.items():
        for dora in doras:
            stem = f"blocks.{len(base)}.{form}"
            base[f"{stem}.weight"] = weight = weights(len(base), *shape)
            layer, update = make(rng, shape)
            adapter[stem] = layer | (a.magnitudes(rng, shape, dora) if dora else {})
            expected[f"{stem}.weight"] = a.merged(weight, adapter[stem], update, -0.6)
    return base, adapter, expected


# Chunks end inside a row, a row is longer than a chunk, and a chunk has more rows than one product.
@pytest.mark.parametrize(
    "shape, doras",
    [
        ((38, 22, 3, 3), [None, "rows", "columns", "peft"]),
        ((70, 1002), [None, "rows", "columns", "peft"]),
        ((2, 140_002), [None]),
        ((6, 65_540), ["columns", "peft"]),
        ((40_000, 2), [None]),
    ],
    ids=str,
)
def test_every_form(shape, doras, rng, tmp_path):
    forms = FORMS | (WITH_CORES if len(shape) == 4 else {})
    if max(shape) > 10_000:
        forms = {
            name: forms[name]
            for name in (["lora", "loha", "lokr-both"] if None in doras else ["lora"])
        }
    base, adapter, expected = every_form(rng, shape, forms, doras)
    source = save_safetensors(tmp_path / "base", base)
    tensors, _ = a.merge(tmp_path, source, f"{a.save_adapter(tmp_path / 'a', adapter)}:-0.6")
    a.assert_merged(tensors, base, expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_factors_of_narrower_floats(dtype, rng, tmp_path):
    base, adapter, expected = {}, {}, {}
    for rows in range(1, 9):
        layer = {name: tensor.astype(dtype) for name, tensor in a.peft(rng, (rows, 85))[0].items()}
        adapter[f"a{rows}"], base[f"a{rows}.weight"] = layer, weights(0, rows, 85)
        update = a.flat(layer["lora_B.weight"]) @ a.flat(layer["lora_A.weight"])
        expected[f"a{rows}.weight"] = base[f"a{rows}.weight"] + update
    source = save_safetensors(tmp_path / "base", base)
    path = a.save_adapter(tmp_path / "a", adapter)
    tensors, _ = a.merge(tmp_path, source, path)
    a.assert_merged(tensors, base, expected)
    a.assert_merged(a.merge(tmp_path, source, path, env={"TOGGUF_ISA": "portable"})[0], tensors, {})


def test_same_bytes_on_every_instruction_set_and_thread_count(rng, tmp_path):
    forms = {name: FORMS[name] for name in ("lora", "loha", "lokr-both")}
    base, adapter, _ = every_form(rng, (140, 1002), forms, [None, "columns", "peft"])
    source, path = (
        save_safetensors(tmp_path / "base", base),
        a.save_adapter(tmp_path / "a", adapter),
    )
    results = set()
    for threads, isa in (1, ""), (5, ""), (2, "portable"):
        a.merge(tmp_path, source, path, options=["-j", threads], env={"TOGGUF_ISA": isa})
        results.add((tmp_path / "merged.safetensors").read_bytes())
    assert len(results) == 1


def test_every_spelling_of_a_pair(rng, tmp_path):
    spellings = [
        *((f".lora_B{end}", f".lora_A{end}") for end in ("", ".default.weight", ".mine.weight")),
        *(
            (f"{m}up.weight", f"{m}down.weight")
            for m in (".lora.", "_lora.", ".lora_linear_layer.")
        ),
    ]
    base, keys, expected = {}, {}, {}
    for i, (up, down) in enumerate(spellings):
        base[f"blocks.{i}.to_q.weight"] = weight = weights(i, 8, 12)
        layer, update = a.lora(rng, (8, 12), alpha=None, up=up, down=down)
        keys |= {f"blocks.{i}.to_q{suffix}": tensor for suffix, tensor in layer.items()}
        expected[f"blocks.{i}.to_q.weight"] = weight + update
    source = save_safetensors(tmp_path / "base", base)
    for adapter in (
        save_safetensors(tmp_path / "a.safetensors", keys),
        containers.save_torch(tmp_path / "a.pt", containers.state_dict(keys)),
        containers.save_torch(tmp_path / "a.ckpt", {"state_dict": containers.state_dict(keys)}),
    ):
        tensors, document = a.merge(tmp_path, source, adapter)
        a.assert_merged(tensors, base, expected)
        assert "adapter-leftovers" not in notice_codes(document)


@pytest.mark.parametrize("kind", ["int8-regular", "nvfp4", "gguf"])
def test_a_stack_that_replaces_grows_and_rescales_a_quantized_base(kind, rng, tmp_path):
    shape, grown = (300, 256), (305, 301)
    if kind == "gguf":
        stored = {"blocks.0.proj.weight": containers.quantized(weights(0, *shape), "Q4_1")}
        source = containers.save_gguf(tmp_path / "base", stored | {"b.bias": weights(1, 4)})
        weight = Gguf(source).tensors["blocks.0.proj.weight"].values
    else:
        stored, weight = layers.layer(kind, shape)
        source = save_safetensors(tmp_path / "base", stored | {"b.bias": weights(1, 4)})
    first, first_update = a.lora(rng, shape)
    first |= a.magnitudes(rng, shape, "rows")
    second, second_update = a.lora(rng, grown)
    second |= {"reshape_weight": np.array(grown)}
    third, third_update = a.loha(rng, grown)
    third |= a.magnitudes(rng, grown, "columns")
    bias, shift = a.normal(rng, 4), a.normal(rng, 4)
    files = [
        ({"blocks.0.proj": first}, 0.5),
        ({"lora_unet_blocks_0_proj": second, "b.bias": {"set_weight": bias}}, -2),
        ({"diffusion_model.blocks.0.proj": third, "b": {"diff_b": shift}}, 0.25),
    ]
    stack = [f"{a.save_adapter(tmp_path / str(i), f)}:{s}" for i, (f, s) in enumerate(files)]
    weight = np.pad(a.merged(weight, first, first_update, 0.5), [(0, 5), (0, 45)])
    weight = a.merged(a.merged(weight, second, second_update, -2), third, third_update, 0.25)
    tensors, _ = a.merge(tmp_path, source, *stack)
    a.assert_close(tensors["blocks.0.proj.weight"], weight)
    a.assert_close(tensors["b.bias"], bias + 0.25 * shift)


def test_strength_zero_still_replaces_and_grows(rng, tmp_path):
    base = {f"{name}.weight": weights(0, 4, 3, 2, 2) for name in "abc"}
    grown = a.lora(rng, (4, 5, 2, 2))[0] | {"reshape_weight": np.array([4, 5, 2, 2])}
    new = a.normal(rng, 4, 3, 2, 2)
    adapter = {"a": a.lora(rng, (4, 3, 2, 2))[0], "b": grown, "c": {"set_weight": new}}
    source = save_safetensors(tmp_path / "base", base)
    tensors, document = a.merge(tmp_path, source, f"{a.save_adapter(tmp_path / 'a', adapter)}:0")
    padded = np.pad(base["b.weight"], [(0, 0), (0, 2), (0, 0), (0, 0)])
    a.assert_merged(tensors, base, {"b.weight": padded, "c.weight": new})
    assert document["outputs"][0]["tensors"][0]["action"] == "copy"


def save_peft(folder, adapter, **config):
    folder.mkdir(exist_ok=True)
    layers = {f"base_model.model.{stem}": layer for stem, layer in adapter.items()}
    a.save_adapter(folder / "adapter_model.safetensors", layers)
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA"} | config))
    return folder


@pytest.mark.parametrize("rslora", [False, True])
def test_peft_alphas_follow_pythons_regular_expressions(rslora, rng, tmp_path):
    keys = [
        "k_proj",
        "^blocks.1.q_proj",
        r"blocks\.(2|1[0-1])\.q_proj$",
        r"^.*\.\d+\.o_?proj",
        "^q_proj|blocks.[3-4].+",
    ]
    patterns = {key: 10 + i for i, key in enumerate(keys)}
    names = ["k_proj", "add_k_proj", "q_proj", "oproj"]
    stems = [f"blocks.{i}.{name}" for i in (1, 2, 3, 11, 12) for name in names]
    base, adapter, expected = {}, {}, {}
    for stem in stems:
        base |= {f"{stem}.weight": weights(0, 4, 6), f"{stem}.bias": weights(1, 4)}
        layer, update = a.peft(rng, (4, 6))
        adapter[stem] = layer | {"lora_B.bias": a.normal(rng, 4)}
        alpha = next((patterns[key] for key in keys if re.match(rf"(.*\.)?({key})$", stem)), 5)
        scale = 0.5 * alpha / (3**0.5 if rslora else 3)
        expected[f"{stem}.weight"] = base[f"{stem}.weight"] + scale * update
        expected[f"{stem}.bias"] = base[f"{stem}.bias"] + scale * adapter[stem]["lora_B.bias"]
    config = dict(lora_alpha=5, alpha_pattern=patterns, use_rslora=rslora, lora_bias=True)
    folder = save_peft(tmp_path / "tuned", adapter, **config)
    tensors, document = a.merge(tmp_path, save_safetensors(tmp_path / "b", base), f"{folder}/:.5")
    a.assert_merged(tensors, base, expected)
    assert "adapter-scale" in notice_codes(document) and document["adapters"][0]["name"] == "tuned"


def test_peft_embedding_with_its_saved_table(rng, tmp_path):
    base = {"embed.weight": weights(0, 40, 8)}
    saved, left, right = weights(1, 40, 8), a.normal(rng, 2, 40), a.normal(rng, 8, 2)
    layer = {"base_layer.weight": saved, "lora_embedding_A": left, "lora_embedding_B": right}
    folder = save_peft(tmp_path / "tuned", {"embed": layer}, lora_alpha=6)
    tensors, _ = a.merge(tmp_path, save_safetensors(tmp_path / "base", base), folder)
    a.assert_merged(tensors, base, {"embed.weight": saved + 3 * (right @ left).T})
    assert report("convert", folder, "-n", status=1)["error"]["code"] == "not-a-model"


@pytest.mark.parametrize(
    "config, word",
    [
        ({"peft_type": "IA3"}, "IA3"),
        ({"init_lora_weights": "corda"}, "corda"),
        ({"fan_in_fan_out": True}, "fan_in_fan_out"),
        ({"init_lora_weights": "pissa_niter_4"}, "pissa"),
        ({"alpha_pattern": {"(?!x)a": 1}}, "(?!x)a"),
        ({"alpha_pattern": {"a+": 1}}, "a+"),
        ({"lora_alpha": "8"}, "lora_alpha"),
    ],
)
def test_peft_config_that_is_refused(config, word, rng, tmp_path):
    folder = save_peft(tmp_path / "p", {"a": a.peft(rng, (4, 6))[0]}, **{"lora_alpha": 1} | config)
    source = save_safetensors(tmp_path / "base", {"a.weight": weights(0, 4, 6)})
    message = togguf("convert", source, "--lora", folder, status=1).stderr
    assert "adapter_config.json" in message and word in message


@pytest.mark.parametrize("scale_from", ["config", "header", "alpha"])
def test_an_adapter_inside_a_model_is_merged(scale_from, rng, tmp_path):
    base = {"a.weight": weights(0, 32, 32), "a.bias": weights(1, 32), "b.weight": weights(2, 8, 32)}
    layer, update = a.lora(rng, (32, 32), 2, 6, "lora_B.default.weight", "lora_A.default.weight")
    config = json.dumps({"lora_alpha": 6})
    if scale_from == "alpha":
        saved = base | a.keyed({"lora_unet_a": layer})
    else:
        del layer["alpha"]
        saved = {name.replace("a.", "a.base_layer."): tensor for name, tensor in base.items()}
        saved = {f"base_model.model.{k}": v for k, v in (saved | a.keyed({"a": layer})).items()}
    metadata = {"lora_adapter_metadata": config} if scale_from == "header" else None
    source = save_safetensors(tmp_path / "model.safetensors", saved, metadata)
    if scale_from == "config":
        assert "adapter_config.json" in togguf("convert", source, status=1).stderr
        (tmp_path / "adapter_config.json").write_text(config)
    more, more_update = a.lora(rng, (32, 32))
    tensors, document = a.merge(tmp_path, source, a.save_adapter(tmp_path / "more", {"a": more}))
    a.assert_merged(tensors, base, {"a.weight": base["a.weight"] + update + more_update})
    assert "adapter-inside" in notice_codes(document)
    togguf("convert", source, "-o", tmp_path / "out.gguf")
    assert report("verify", tmp_path / "out.gguf", "--source", source)["ok"]


def test_diff_m_changes_a_blocks_modulation(rng, tmp_path):
    base = {"blocks.0.modulation": weights(0, 1, 6, 8), "blocks.0.q.weight": weights(1, 8, 8)}
    change = a.normal(rng, 1, 6, 8)
    adapter = a.save_adapter(tmp_path / "a", {"diffusion_model.blocks.0": {"diff_m": change}})
    merged, _ = a.merge(tmp_path, save_safetensors(tmp_path / "base", base), f"{adapter}:0.5")
    a.assert_merged(merged, base, {"blocks.0.modulation": base["blocks.0.modulation"] + change / 2})


@pytest.mark.parametrize("rows", [8, 12])
def test_pefts_magnitude_scales_the_columns_of_an_embedding(rng, tmp_path, rows):
    base = {"embed_tokens.weight": weights(0, rows, 8)}
    down, up, magnitude = a.normal(rng, 3, rows), a.normal(rng, 8, 3), 1 + a.normal(rng, 8)
    layer = {"lora_embedding_A": down, "lora_embedding_B": up, "lora_magnitude_vector": magnitude}
    folder = save_peft(tmp_path / "p", {"embed_tokens": layer}, lora_alpha=3, use_dora=True)
    merged, _ = a.merge(tmp_path, save_safetensors(tmp_path / "base", base), folder)
    updated = base["embed_tokens.weight"] + np.float64(up @ down).T
    a.assert_close(
        merged["embed_tokens.weight"], updated * magnitude / np.linalg.norm(updated, axis=0)
    )


def test_a_weak_adapter_survives_in_bf16_with_the_same_bytes_on_any_threads(rng, tmp_path):
    base = weights(0, 512, 512).astype(bfloat16)
    layer, update = a.lora(rng, base.shape)
    source = save_safetensors(tmp_path / "base", {"blocks.0.a.weight": base})
    adapter = a.save_adapter(tmp_path / "a", {"blocks.0.a": layer})
    outputs = [tmp_path / f"{threads}.safetensors" for threads in (1, 3)]
    for output in outputs:
        togguf(
            "convert",
            source,
            "--lora",
            f"{adapter}:0.001",
            "-j",
            output.stem,
            "-o",
            output,
            "--verify",
        )
    assert outputs[0].read_bytes() == outputs[1].read_bytes()
    change = np.float64(load_safetensors(outputs[0])["blocks.0.a.weight"]) - np.float64(base)
    assert 0.95 < (change * update).sum() / (0.001 * update**2).sum() < 1.05
