"""`togguf diff`. The files to compare are written by gguf-py and numpy."""

import gguf
import numpy as np
import pytest
from containers import quantized, save_gguf
from faults import run_faulty
from language_models import SIZES, save_folder, tensors_of
from layout_models import SD3_LAYERS, sources_of, swapped
from support import relative_rmse, report, save_safetensors, togguf, weights
from verify_support import FLUX, QKV, T5


@pytest.fixture
def a(tmp_path):
    return save_safetensors(tmp_path / "a.safetensors", FLUX)


def differing(document):
    return [tensor["name"] for tensor in document["tensors"] if not tensor["ok"]]


def assert_same_tensors(document, count):
    assert not differing(document) and len(document["tensors"]) == count
    assert document["only_in_a"] == document["only_in_b"] == []


def test_order_and_prefixes_are_no_difference(tmp_path, a):
    prefixed = {f"model.diffusion_model.{name}": FLUX[name] for name in reversed(FLUX)}
    b = save_safetensors(tmp_path / "b.safetensors", prefixed)
    for pair in ((a, b), (b, a)):
        document = report("diff", *pair)
        assert document["same"] and document["keys"] == []
        assert_same_tensors(document, len(FLUX))
    assert "same keys and values" in togguf("diff", a, b).stdout


def test_errors_match_numpy_and_come_worst_first(tmp_path, a):
    types = {QKV: "Q8_0", "img_in.weight": "Q4_0"}
    stored = {name: quantized(FLUX[name], kind) for name, kind in types.items()}
    b = save_gguf(tmp_path / "b.gguf", FLUX | stored)
    document = report("diff", a, b, "-j", 1, status=3)
    assert differing(document) == ["img_in.weight", QKV]
    for tensor in document["tensors"][:2]:
        blocks, kind = stored[tensor["name"]]
        values, source = gguf.dequantize(blocks, kind), FLUX[tensor["name"]]
        assert (tensor["type_a"], tensor["type"]) == ("F32", kind.name)
        assert tensor["relative_rmse"] == pytest.approx(relative_rmse(values, source), rel=1e-4)
        assert tensor["max_abs_error"] == pytest.approx(abs(values - source).max(), rel=1e-4)
    assert report("diff", a, b, "-j", 3, status=3) == document
    assert "Q4_0" in togguf("diff", a, b, status=3).stdout


def test_keys_and_lone_tensors_are_listed(tmp_path):
    a = save_gguf(tmp_path / "a.gguf", FLUX | {"x": weights(1, 4)}, {"k.same": 1, "k.n": 1})
    keys = {"k.same": 1, "k.n": 2, "k.new": "text"}
    b = save_gguf(tmp_path / "b.gguf", FLUX | {"y": weights(1, 4)}, keys)
    document = report("diff", a, b, status=3)
    assert document["keys"] == [{"key": "k.n", "a": 1, "b": 2}, {"key": "k.new", "b": "text"}]
    assert (document["only_in_a"], document["only_in_b"]) == (["x"], ["y"])
    assert not differing(document)


BASE = weights(3, 4, 8)
WITH_NAN = np.where(BASE.max() == BASE, np.float32("nan"), BASE)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (BASE, np.nextafter(BASE, 1, dtype=np.float32), False),
        (BASE, BASE.reshape(8, 4), False),
        (BASE, BASE[:2], False),
        (BASE, WITH_NAN, False),
        (WITH_NAN, BASE, False),
        (WITH_NAN, WITH_NAN, True),
        (0 * BASE, BASE, False),
        (BASE.astype("e"), BASE.astype("e").astype("f"), True),
        (np.array([2**40]), np.array([2**40 + 1]), False),
        (np.array([2**30], np.uint32), np.array([2**30 + 1], np.uint32), False),
        (np.array([2**40], np.uint64), np.array([2**40 + 1], np.uint64), False),
        (np.array([2**40]), np.array([2**40]), True),
        (np.zeros(0, "f"), np.zeros(0, "f"), True),
    ],
)
def test_any_change_of_a_tensor_counts(tmp_path, first, second, same):
    a = save_safetensors(tmp_path / "a.safetensors", FLUX | {"x": first})
    b = save_safetensors(tmp_path / "b.safetensors", FLUX | {"x": second})
    assert differing(report("diff", a, b, status=0 if same else 3)) == ([] if same else ["x"])


def test_diffusers_layout_is_followed_through_fusions_and_swaps(tmp_path):
    model, original = sources_of(SD3_LAYERS), {}
    for layer, sources in SD3_LAYERS.items():
        for leaf in ("weight", "bias"):
            joined = np.concatenate([model[f"{x}.{leaf}"] for x in sources if not callable(x)])
            original[f"{layer}.{leaf}"] = swapped(joined) if swapped in sources else joined
    a = save_safetensors(tmp_path / "a.safetensors", model)
    b = save_safetensors(tmp_path / "b.safetensors", original)
    for pair in ((a, b), (b, a)):
        assert_same_tensors(report("diff", *pair), len(original))


def test_llama_cpps_names_of_t5_are_followed(tmp_path):
    a = save_safetensors(tmp_path / "a.safetensors", T5)
    names = ["token_embd", "enc.blk.0.attn_k", "enc.blk.0.ffn_down", "enc.output_norm"]
    renamed = {f"{name}.weight": x for name, x in zip(names, T5.values(), strict=True)}
    b = save_gguf(tmp_path / "b.gguf", renamed, label="t5encoder")
    for pair in ((a, b), (b, a)):
        assert_same_tensors(report("diff", *pair, status=3), len(T5))


def test_llama_cpps_interleaved_heads_are_followed(tmp_path):
    model, theirs = tensors_of("llama"), {}
    heads = {"q": SIZES["num_attention_heads"], "k": SIZES["num_key_value_heads"]}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, SIZES["num_hidden_layers"])
    for name, values in model.items():
        if count := heads.get(name.split(".")[-2].removesuffix("_proj")):
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2)
        theirs[names.get_name(name, (".weight",))] = values.reshape(model[name].shape).astype("f")
    keys = {
        "llama.block_count": SIZES["num_hidden_layers"],
        "llama.attention.head_count": heads["q"],
        "llama.attention.head_count_kv": heads["k"],
    }
    a, b = (
        save_folder(tmp_path / "a", "llama"),
        save_gguf(tmp_path / "b.gguf", theirs, keys, "llama"),
    )
    for pair in ((a, b), (b, a)):
        assert_same_tensors(report("diff", *pair, status=3), len(model))


def test_bad_usage_and_input_are_no_difference(tmp_path, a):
    assert "two models" in togguf("diff", a, status=2).stderr
    assert "absent.gguf" in togguf("diff", a, tmp_path / "absent.gguf", status=1).stderr


@pytest.mark.parametrize("kind", ["allocation", "read"])
def test_a_read_or_memory_failure_is_no_difference(tmp_path, kind):
    a = save_safetensors(tmp_path / "a.safetensors", sources_of(SD3_LAYERS))
    b = tmp_path / "b.gguf"
    togguf("convert", a, "-o", b, "--allow", "incomplete-model")
    command = ("diff", a, b, "--json", "-j1")
    status, errors, counts = run_faulty("", *command)
    assert status == 3 and counts[kind] > 0, errors
    for call in range(counts[kind], 0, -(counts[kind] // 25 + 1)):
        status, errors, after = run_faulty(f"{kind}:{call}", *command)
        assert (status, after["leaked"]) == (1, 0), f"{kind} {call}: {errors}"
