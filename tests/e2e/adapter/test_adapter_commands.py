"""What convert, verify, batch and inspect do with an adapter."""

import json

import adapters as a
import containers
import numpy as np
import planning
import pytest
from layers import unrotate
from planning import FLUX, PROJ, QKV
from support import (
    Gguf,
    load_safetensors,
    notice_codes,
    relative_rmse,
    report,
    save_safetensors,
    snapshot,
    togguf,
    weights,
)

STEM = "lora_unet_double_blocks_0_img_attn_proj"
SHAPE = FLUX[PROJ]


def pair(shape=SHAPE, seed=0, alpha=2.0):
    return a.lora(np.random.default_rng(seed), shape, alpha=alpha)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_safetensors("model.safetensors", planning.tensors(FLUX, np.float16))
    a.save_adapter("style.safetensors", {STEM: pair()[0]})


def convert(*options, source="model.safetensors", **more):
    return report("convert", source, *options, **more)


def message_of(document, code):
    (message,) = (notice["message"] for notice in document["notices"] if notice["code"] == code)
    return message


def test_the_plan_the_record_and_verification():
    lora = ["--lora", "style.safetensors:0.7"]
    text = togguf("convert", "model.safetensors", *lora, "-n").stdout
    assert "lora 1: style.safetensors at strength 0.7 changes 1 tensor\n" in text
    assert [line.split()[0] for line in text.splitlines() if "f16 + lora 1" in line] == [PROJ]

    document = convert(*lora, "-t", "auto,q8_0", "-o", "{type}.gguf", "--verify")
    assert document["notices"] == convert("-t", "auto,q8_0", "-n")["notices"]
    plain, quantized = (Gguf(output["path"]) for output in document["outputs"])
    expected = load_safetensors("model.safetensors")[PROJ] + 0.7 * pair()[1]
    assert plain.tensors[PROJ].type == "F16"
    assert relative_rmse(plain.tensors[PROJ].values, expected) < 5e-4
    assert relative_rmse(quantized.tensors[PROJ].values, expected) < 1e-2
    record = [{"name": "style.safetensors", "strength": 0.7}]
    assert json.loads(quantized.metadata["togguf.adapters"]) == record

    verify = ["verify", "Q8_0.gguf", "--source", "model.safetensors"]
    assert "adapter-mismatch" not in notice_codes(report(*verify, *lora))
    for wrong in [], ["--lora", "style.safetensors"]:
        assert {"differs", "adapter-mismatch"} <= set(
            notice_codes(report(*verify, *wrong, status=3))
        )
    assert "--source" in togguf("verify", "Q8_0.gguf", *lora, status=2).stderr

    # The record grows with each conversion.
    convert("--lora", "style.safetensors:-1", "-o", "again.safetensors", source="Q8_0.gguf")
    listed = json.loads(report("inspect", "again.safetensors")["metadata"]["togguf.adapters"])
    assert listed == [*record, {"name": "style.safetensors", "strength": -1}]


@pytest.mark.parametrize(
    "value, path, strength",
    [
        ("C:\\x.safetensors", "C:\\x.safetensors", 1),
        ("C:\\x.safetensors:-1e-1", "C:\\x.safetensors", -0.1),
        ("v:2:1", "v:2", 1),
        ("v:nan", "v:nan", 1),
    ],
)
def test_the_strength_is_what_follows_the_last_colon(value, path, strength):
    a.save_adapter(path, {STEM: pair()[0]})
    (adapter,) = convert("--lora", value, "-n")["adapters"]
    assert (adapter["path"], adapter["strength"]) == (path, strength)


def changed(**tensors):
    layer = pair()[0] | {name.replace("_weight", ".weight"): t for name, t in tensors.items()}
    return {STEM: {suffix: tensor for suffix, tensor in layer.items() if tensor is not None}}


ONLY_CLIP = {"lora_te1_text_model_encoder_layers_0_mlp_fc1": pair()[0]}
REFUSED = {
    "another model": ({"lora_unet_blocks_0_ffn_0": pair()[0]}, "lora_unet_blocks_0_ffn_0"),
    "only its encoder fits": (ONLY_CLIP | {"lora_unet_a": pair()[0]}, "outside the text encoders"),
    "columns": ({STEM: pair((64, 128))[0]}, "[64, 128]"),
    "rows of a slice": ({"transformer_blocks.0.attn.to_k": pair((32, 256))[0]}, "[32, 256]"),
    "ranks": (changed(lora_up_weight=weights(0, 64, 4)), "does not fit"),
    "half a pair": (changed(lora_up_weight=None), "missing"),
    "untrained": (changed(lora_up_weight=np.zeros((64, 3), np.float32)), "change nothing"),
    "alpha 0": (changed(alpha=np.float32(0)), "change nothing"),
    "NaN": (changed(lora_up_weight=np.full((64, 3), np.nan, np.float32)), "NaN"),
    "integers": (changed(lora_up_weight=np.ones((64, 3), np.int8)), "I8"),
    "1-D DoRA": (changed(dora_scale=weights(0, 64)), "one dimension"),
    "shrinking": ({STEM: pair((64, 8))[0] | {"reshape_weight": np.array([64, 8])}}, "would pad"),
    "OFT": ({STEM: {"oft_blocks": weights(0, 4, 4, 4)}}, "uses OFT"),
    "BOFT": ({STEM: {"oft_blocks": weights(0, 2, 4, 4, 4)}}, "uses BOFT"),
    "GLoRA": ({STEM: {"a1.weight": weights(0, 4, 4)}}, "uses GLoRA"),
    "a model": ({"a": {"weight": weights(0, 4, 4)}}, "not an adapter"),
}


@pytest.mark.parametrize("layers, word", REFUSED.values(), ids=REFUSED)
def test_refused_before_any_work(layers, word):
    clip = planning.tensors(planning.CLIP, prefix="text_encoders.clip_l.transformer.")
    save_safetensors("all", planning.tensors(FLUX, prefix=planning.DENOISER) | clip)
    a.save_adapter("bad.safetensors", layers)
    message = convert("--lora", "bad.safetensors", "-n", source="all", status=1)["error"]["message"]
    assert message.startswith("bad.safetensors: ") and word in message


def test_leftovers_are_counted_and_named(tmp_path):
    a.save_adapter("both.safetensors", {STEM: pair()[0]} | ONLY_CLIP)
    message = message_of(convert("--lora", "both.safetensors", "-n"), "adapter-leftovers")
    assert "3 tensors ('lora_te1_" in message and "text encoder" in message
    before = snapshot(tmp_path)
    convert("--lora", "both.safetensors", "--strict", status=3)
    convert("--lora", "style.safetensors", "-fo", "style.safetensors", status=1)
    assert snapshot(tmp_path) == before


def decoded_layer(tensors, name):
    values = np.float32(tensors[name]) * tensors[f"{name}_scale"]
    config = json.loads(tensors[name.replace("weight", "comfy_quant")].tobytes())
    return unrotate(values, config["convrot_groupsize"]) if config.get("convrot") else values


@pytest.mark.parametrize("kind, limit", [("int8", 0.02), ("int8-convrot", 0.02), ("fp8", 0.04)])
def test_comfyui_formats_keep_untouched_codes_and_a_weak_change(kind, limit):
    convert("-t", kind, "-o", "base.safetensors")
    base = load_safetensors("base.safetensors")
    options = ["-t", kind, "-fo", "out.safetensors", "--verify"]
    document = convert("--lora", "style.safetensors", *options, source="base.safetensors")
    assert "adapter-dithered" not in notice_codes(document)
    result = load_safetensors("out.safetensors")
    assert relative_rmse(decoded_layer(result, PROJ), decoded_layer(base, PROJ) + pair()[1]) < limit
    assert result[QKV].tobytes() == base[QKV].tobytes()

    weak = ["--lora", "style.safetensors:0.002"]
    assert "adapter-dithered" in notice_codes(convert(*weak, *options, source="base.safetensors"))
    result = load_safetensors("out.safetensors")
    assert np.mean(result[PROJ].view(np.uint8) == base[PROJ].view(np.uint8)) > 0.9
    assert "adapter-dithered" not in notice_codes(convert(*weak, *options))


def test_a_change_below_a_gguf_grids_step_is_kept_on_average():
    convert("-t", "q4_0", "-o", "base.gguf")
    weak = ["--lora", "style.safetensors:0.05", "-fo", "out.gguf"]
    assert "adapter-dithered" in notice_codes(convert(*weak, "-t", "q4_0", source="base.gguf"))
    base, result, update = Gguf("base.gguf").tensors, Gguf("out.gguf").tensors, 0.05 * pair()[1]
    kept = ((result[PROJ].values - base[PROJ].values) * update).sum() / (update**2).sum()
    assert 0.8 < kept < 1.2 and result[QKV].bytes == base[QKV].bytes
    for wider in "auto", "q8_0":
        document = convert(*weak, "-t", wider, source="base.gguf")
        assert not {"adapter-dithered", "adapter-erased"} & set(notice_codes(document))


def test_batch_notices_a_changed_adapter(tmp_path):
    (tmp_path / "jobs").mkdir()
    a.save_adapter("second.safetensors", {STEM: pair(seed=1)[0]})

    def skipped(strength):
        own = {"lora": ["../style.safetensors", f"../second.safetensors:{strength}"]}
        listed = [own, {"output": "inherits.gguf"}, {"output": "none.gguf", "lora": []}]
        defaults = {"lora": "../style.safetensors:3", "type": "f32", "output": "out.gguf"}
        listed = [job | {"input": "../model.safetensors"} for job in listed]
        jobs = {"version": 1, "defaults": defaults, "jobs": listed}
        (tmp_path / "jobs/jobs.json").write_text(json.dumps(jobs))
        return report("batch", "--jobs", "jobs/jobs.json")["jobs"][0]["outputs"][0]["skipped"]

    assert [skipped(1), skipped(1), skipped(2), skipped(2)] == [False, True, False, True]
    layer = pair(seed=1)[0]
    layer["lora_down.weight"][2, 200] += 1
    a.save_adapter("second.safetensors", {STEM: layer})
    assert not skipped(2)
    update = pair()[1] + 2 * layer["lora_up.weight"] @ layer["lora_down.weight"] * 2 / 3
    base = np.float32(load_safetensors("model.safetensors")[PROJ])
    for name, change in ("out", update), ("inherits", 3 * pair()[1]), ("none", 0):
        a.assert_close(Gguf(f"jobs/{name}.gguf").tensors[PROJ].values, base + change)


def test_inspect_describes_an_adapter():
    rng = np.random.default_rng(0)
    layers = {STEM: pair()[0] | a.magnitudes(rng, SHAPE, "rows")} | ONLY_CLIP
    layers["lora_unet_img_in"] = a.loha(rng, (8, 8))[0] | {"diff_b": weights(0, 8)}
    a.save_adapter("mixed.safetensors", layers, {"ss_base_model_version": "flux1-dev"})
    assert report("inspect", "mixed.safetensors")["adapter"] == {
        "forms": ["lora", "dora", "loha", "difference"],
        "layers": 3,
        "text_encoder_layers": 1,
        "rank": 3,
        "lowest_rank": 2,
        "scale": 50,
        "lowest_scale": pytest.approx(2 / 3),
        "family": "flux1",
        "trained_on": "flux1-dev",
    }
    text = togguf("inspect", "mixed.safetensors").stdout
    assert "adapter for flux1" in text and "rank 2 to 3" in text
    a.save_adapter("oft.safetensors", REFUSED["OFT"][0])
    assert "uses OFT" in togguf("inspect", "oft.safetensors", status=1).stderr
    containers.save_gguf("a.gguf", {"a.weight.lora_a": weights(0, 2, 4)})
    assert "GGUF" in togguf("inspect", "a.gguf", status=1).stderr


@pytest.mark.parametrize(
    "stem, columns, family",
    [
        ("lora_unet_middle_block_1_transformer_blocks_0_attn2_to_k", 2048, "sdxl"),
        ("lora_unet_mid_block_attentions_0_transformer_blocks_0_attn2_to_k", 768, "sd1"),
        ("transformer.single_transformer_blocks.3.attn.to_qkv_mlp_proj", 8, "flux2"),
        ("diffusion_model.blocks.0.self_attn.q", 8, "wan"),
        ("transformer.transformer_blocks.0.img_mlp.net.2", 8, "qwen-image"),
        ("transformer.transformer_blocks.0.attn.to_q", 8, None),
        ("lora_unet_blocks_0_adaln_modulation_cross_attn_1", 8, None),
    ],
)
def test_inspect_tells_the_family_from_the_layers(stem, columns, family):
    a.save_adapter("a.safetensors", {stem: pair((8, columns))[0]})
    assert report("inspect", "a.safetensors")["adapter"]["family"] == family
