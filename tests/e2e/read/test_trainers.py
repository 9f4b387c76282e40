"""Checkpoints as trainers leave them: nested pickles, wrappers, EMA copies and adapters."""

import json
import re
import zipfile
from collections import deque

import numpy as np
import pytest
from containers import Call, Global, dense, save_gguf, save_torch, state_dict
from layers import layer, unrotate
from reading import assert_refused, decode
from support import report, save_safetensors, weights

LAYERS = [f"blocks.{block}.{name}" for block in range(2) for name in ("qkv", "out", "mlp")]
MODEL = {f"{name}.weight": weights(seed, 8, 16) for seed, name in enumerate(["stem", *LAYERS])}
MODEL["stem.bias"] = weights(9, 8)
AVERAGE = {name: values / 2 for name, values in MODEL.items()}
STATE, EMA_STATE = state_dict(MODEL), state_dict(AVERAGE, "ema ")
EXTRA = dense("extra", weights(10, 4, 4))


def prefixed(prefix, tensors):
    return {prefix + name: values for name, values in tensors.items()}


def assert_holds(tensors, expected):
    assert tensors.keys() == expected.keys()
    assert all(np.array_equal(tensors[name], expected[name]) for name in expected)


def notices(document, code):
    return [notice for notice in document["notices"] if notice["code"] == code]


def dropped(document):
    return {item["name"] for item in document["dropped"]}


@pytest.fixture(params=["safetensors", "pytorch"])
def save(request, tmp_path):
    if request.param == "pytorch":
        return lambda tensors: save_torch(tmp_path / "m.pt", state_dict(tensors))
    return lambda tensors: save_safetensors(tmp_path / "m.safetensors", tensors)


def with_attribute(tensor, **attributes):
    rebuild = Global("torch._utils", "_rebuild_parameter_with_state")
    return Call(rebuild, (tensor, True, {}, attributes))


@pytest.mark.parametrize(
    ("more", "name"),
    [
        ({"head": {"dim": 4, "w": EXTRA}}, "head.w"),
        ({"heads": [1, EXTRA]}, "heads.1"),
        ({"heads": (None, [{"a": {7: EXTRA}}])}, "heads.1.0.a.7"),
        ({"head": Call(Global("nets", "Head"), (), {"w": EXTRA})}, "head.0.w"),
        ({"head": Call(Global("nets", "Pair"), (1, EXTRA))}, "head.1"),
        ({"queue": deque([EXTRA])}, "queue.0"),
        ({"table": np.ones((2, 2))}, "table"),
        ({"stem.bias": with_attribute(STATE["stem.bias"], scale=EXTRA)}, "stem.bias.scale"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("under", ["", "state_dict."])
def test_nested_tensor_is_named_in_a_warning(more, name, under, tmp_path):
    saved = {"state_dict": STATE | more} if under else STATE | more
    tensors, document = decode(save_torch(tmp_path / "m.pt", saved))
    assert_holds(tensors, MODEL)
    (notice,) = notices(document, "left-out")
    assert notice["level"] == "warning" and f"'{under}{name}'" in notice["message"]
    assert dropped(document) == {under + name}


OPTIMIZER = {"state": {0: {"exp_avg": EXTRA}}, "param_groups": []}


@pytest.mark.parametrize(
    ("saved", "left_out"),
    [
        ({"model": STATE, "opt": OPTIMIZER}, {"opt.state.0.exp_avg"}),
        ({"state_dict": STATE, "callbacks": {"best": EXTRA}}, {"callbacks.best"}),
        ({"run": {"model": STATE}, "step": EXTRA}, {"step"}),
        ({"state_dict": {"model": STATE}}, set()),
        ([STATE, OPTIMIZER, 3], {"1.state.0.exp_avg"}),
        ({"ema": EMA_STATE, "model": STATE}, set(prefixed("ema.", MODEL))),
        ({"params": STATE, "params_ema": EMA_STATE}, set(prefixed("params_ema.", MODEL))),
        ({"state_dict": STATE, "EMA": {"shadow": [EXTRA]}}, {"EMA.shadow.0"}),
        (STATE | {"ema": EMA_STATE}, set(prefixed("ema.", MODEL))),
    ],
)
def test_training_state_and_copies_get_a_note(saved, left_out, tmp_path):
    tensors, document = decode(save_torch(tmp_path / "m.pt", saved))
    assert_holds(tensors, MODEL)
    assert dropped(document) == left_out
    said = notices(document, "not-weights") + notices(document, "weights-chosen")
    assert [notice["level"] for notice in said] == ["note"] * bool(left_out)


def test_tree_of_tensors_is_named_by_its_keys(tmp_path):
    tied = {"weight": STATE["stem.weight"]}
    tree = {"embed": tied, "blocks": [{"w": EXTRA}, (0, STATE["stem.bias"])], "head": tied}
    tree["itself"] = tree
    saved = {"config": {"layers": 2}, "params": tree, "optimizer": OPTIMIZER}
    expected = dict.fromkeys(["embed.weight", "head.weight"], MODEL["stem.weight"])
    expected |= {"blocks.0.w": weights(10, 4, 4), "blocks.1.1": MODEL["stem.bias"]}
    assert_holds(decode(save_torch(tmp_path / "m.pt", saved))[0], expected)


@pytest.mark.parametrize(
    ("saved", "code", "word"),
    [
        ({"net": Call(Global("nets", "Net"), (), STATE)}, "unsupported", "stem.weight"),
        (OPTIMIZER, "not-a-model", "training state"),
        ({"g_ema": STATE, "critic": {"a.weight": EXTRA}}, "unsupported", "several sets"),
    ],
)
def test_pickle_without_one_set_of_weights(saved, code, word, tmp_path):
    assert_refused(save_torch(tmp_path / "m.pt", saved), code, word)


def test_tree_that_doubles_at_each_level_is_refused(tmp_path):
    tree = [EXTRA]
    for _ in range(40):
        tree = [tree, tree]
    assert_refused(save_torch(tmp_path / "m.pt", tree), "limit", "tensors")


@pytest.mark.parametrize("kind", ["awq", "w4a4", "nf4-nested"])
def test_deflated_layers_with_several_storages(kind, tmp_path):
    made = {f"{i}.weight": layer(kind, (320, 1024), f"{i}.", i) for i in range(2)}
    stored = {name: values for tensors, *_ in made.values() for name, values in tensors.items()}
    path = save_torch(tmp_path / "m.pt", state_dict(stored), compression=zipfile.ZIP_DEFLATED)
    tensors, _ = decode(path)
    for name, (_, expected, *_) in made.items():
        np.testing.assert_allclose(tensors[name], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("pattern", "wrapper"),
    [
        ("^", "_orig_mod."),
        ("^", "module."),
        ("^", "module._orig_mod.module."),
        (r"blocks\.\d\.", "_orig_mod."),
        (r"blocks\.1\.", "module."),
        (r"^|blocks\.\d\.", "_fsdp_wrapped_module._checkpoint_wrapped_module."),
        (r"qkv\.", "_fsdp_wrapped_module._fpw_module."),
    ],
)
@pytest.mark.parametrize("outer", ["", "student."])
def test_wrappers_are_removed(pattern, wrapper, outer, save):
    wrapped = {re.sub(pattern, r"\g<0>" + wrapper, name): MODEL[name] for name in MODEL}
    tensors, document = decode(save(prefixed(outer, wrapped)))
    assert_holds(tensors, prefixed(outer, MODEL))
    assert len(notices(document, "wrappers-removed")) == 1


@pytest.mark.parametrize(
    "names",
    [
        ["module.weight"],
        ["head.module.weight"],
        ["head.module.a.weight", "head.module.b.weight"],
        [f"blocks.0.module.{name}.weight" for name in "abc"],
        [f"stages.0.layers.1.module.{name}.weight" for name in "abc"],
        ["submodule.a.weight", "my_orig_mod.weight"],
        ["ema.qkv.weight", "blocks.0.ema.qkv.weight", "schema.stem.weight"],
        ["proj.lora_A.weight", "proj.lora_B.weight", "backbone.base_layer.weight"],
    ],
    ids=lambda names: names[0],
)
def test_real_layers_keep_their_names(names, save):
    model = MODEL | dict.fromkeys(names, weights(11, 8, 16))
    assert_holds(decode(save(model))[0], model)


def test_gguf_keeps_its_names(tmp_path):
    model = prefixed("_orig_mod.", MODEL)
    assert_holds(decode(save_gguf(tmp_path / "m.gguf", model))[0], model)


def test_wrapped_shards_are_found_through_their_index(tmp_path):
    wrapped = prefixed("module.", MODEL)
    files = {name: f"part{i % 2}.safetensors" for i, name in enumerate(wrapped)}
    for file in set(files.values()):
        save_safetensors(tmp_path / file, {n: wrapped[n] for n in wrapped if files[n] == file})
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    assert_holds(decode(tmp_path)[0], MODEL)


@pytest.mark.parametrize("declared", ["_orig_mod.fc", "fc"])
def test_table_of_quantized_layers_may_use_either_name(declared, tmp_path):
    codes = np.random.default_rng(0).integers(-127, 128, (4, 64), np.int8)
    stored = {"fc.weight": codes, "fc.weight_scale": np.full((4, 1), 0.5, np.float32)}
    config = {"format": "int8_tensorwise", "convrot": True, "convrot_groupsize": 16}
    metadata = {"_quantization_metadata": json.dumps({"layers": {declared: config}})}
    tensors, _ = decode(save_safetensors(tmp_path / "m", prefixed("_orig_mod.", stored), metadata))
    np.testing.assert_allclose(tensors["fc.weight"], unrotate(codes * 0.5, 16), atol=1e-4)


@pytest.mark.parametrize(
    ("trained", "average", "written"),
    [
        ("", "ema.", ""),
        ("net.", "net_ema.", "net."),
        ("module.", "ema.module.", ""),
        ("online_model.", "ema_model.", ""),
        ("unet._orig_mod.", "ema.shadow.", "unet."),
    ],
)
def test_ema_copy_is_left_out_and_the_file_verifies(trained, average, written, save, tmp_path):
    source = save(prefixed(average, AVERAGE) | prefixed(trained, MODEL))
    tensors, document = decode(source)
    assert_holds(tensors, prefixed(written, MODEL))
    assert dropped(document) == set(prefixed(average, AVERAGE))
    assert "EMA copy" in notices(document, "weights-chosen")[0]["message"]
    report("convert", source, "-o", tmp_path / "out.gguf")
    report("verify", tmp_path / "out.gguf", "--source", source)


@pytest.mark.parametrize(
    ("shapes", "word"),
    [
        ({"a.base_layer.weight": (8, 16), "a.lora_B.default.weight": (8, 2)}, "a.lora_B.default"),
        ({"a.base_layer.weight": (8, 16), "a.ia3_l.default": (8, 1)}, "a.ia3_l"),
        ({"stem.lora_A": (2, 16), "stem.lora_B": (8, 2)}, "stem.lora_B"),
        ({"diffusion_model.stem.lora_up.weight": (8, 2)}, "stem.lora_up"),
        ({"stem.lokr_w1": (2, 2), "stem.lokr_w2_a": (4, 1)}, "stem.lokr_w1"),
        ({"lora_unet_a.lora_down.weight": (2, 16), "lora_unet_a.lora_up.weight": (8, 2)}, "LoRA"),
        ({"a._fsdp_wrapped_module._flat_param": (64,)}, "FULL_STATE_DICT"),
        ({"_orig_mod.stem.weight": (8, 16)}, "_orig_mod.stem.weight"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unfinished_model_is_refused_by_name(shapes, word, save):
    more = {name: weights(0, *shape) for name, shape in shapes.items()}
    assert_refused(save(MODEL | more), "unsupported", word)
