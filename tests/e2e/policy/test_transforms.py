"""Interleaved rows and an added 1 are recorded in the file, and never applied or undone twice."""

import json

import numpy as np
import pytest
import released as r
from containers import save_gguf
from planning import convert, refusal, saved
from reading import decode
from support import Gguf, notice_codes, report, togguf, weights

LLAMA = {name: values.astype(np.float32) for name, values in r.floats(r.LLAMA).items()}
GEMMA3 = r.floats(r.GEMMA3) | {"spiece_model": r.SENTENCEPIECE}
HEADS = {r.Q: 32, r.K: 8}
Q, K = "blk.0.attn_q.weight", "blk.0.attn_k.weight"


def interleaved(values, heads):
    return values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def label(name):
    return "--set", f"general.architecture=str:{name}"


def record(file, kind):
    prefix = f"togguf.{kind}."
    return {k.removeprefix(prefix): v for k, v in file.metadata.items() if k.startswith(prefix)}


def assert_llama(file, is_interleaved, prefix=""):
    for name, heads in HEADS.items():
        expected = interleaved(LLAMA[name], heads) if is_interleaved else LLAMA[name]
        assert np.array_equal(file.tensors[prefix + name].values, expected)
    listed = {prefix + r.Q: "32", prefix + r.K: "8"} if is_interleaved else {}
    assert record(file, "interleaved") == listed and "togguf.transforms" in file.metadata


@pytest.mark.parametrize(
    ("options", "is_interleaved", "mismatch"),
    [
        ((), True, False),
        (label("mistral3"), True, False),
        (label("qwen3"), True, True),
        (("--arch", "llm"), False, False),
        (("--arch", "llm", *label("llama")), False, True),
        (("--arch", "generic", *label("llama")), False, True),
    ],
)
@pytest.mark.parametrize("source", [LLAMA, r.FOLDER / "0.1.0-llama.gguf"], ids=["new", "released"])
def test_rows_follow_the_record_and_not_the_label(
    source, options, is_interleaved, mismatch, tmp_path
):
    planned, file = convert(tmp_path, source, *options, name="first.gguf")
    first = tmp_path / "first.gguf"
    assert_llama(file, is_interleaved)
    assert ("label-mismatch" in planned.codes) == mismatch
    assert ("label-mismatch" in notice_codes(report("verify", first, status=None))) == mismatch

    assert_llama(convert(tmp_path, first, "--strict")[1], True)
    assert_llama(convert(tmp_path, first, "--arch", "llm", "--strict")[1], False)
    togguf("convert", first, "-o", tmp_path / "back.safetensors", "--strict")
    assert_llama(convert(tmp_path, tmp_path / "back.safetensors")[1], True)
    assert np.array_equal(decode(first)[0][r.Q], LLAMA[r.Q])


def test_released_file_under_another_label_is_read_by_its_family(tmp_path):
    content = (r.FOLDER / "0.1.0-llama.gguf").read_bytes()
    start = content.index(b"general.architecture")
    source = tmp_path / "relabelled.gguf"
    source.write_bytes(content[:start] + content[start:].replace(b"llama", b"qwen3", 1))
    assert Gguf(source).metadata["general.architecture"] == "qwen3"
    assert_llama(convert(tmp_path, source, "--strict")[1], True)


def test_encoder_in_a_whole_checkpoint(tmp_path):
    prefix = "text_encoders.llm."
    source = r.FOLDER / "0.1.0-flux-sdcpp.gguf"
    options = "--runtime", "sdcpp", "--arch", "llm"
    assert_llama(convert(tmp_path, source, *options, name="plain.gguf")[1], False, prefix)
    assert_llama(convert(tmp_path, tmp_path / "plain.gguf", *options[:2])[1], True, prefix)
    assert_llama(convert(tmp_path, source, "--component", "text-encoder")[1], True)


def llama_cpp_file(folder, architecture, counts, rows=24):
    shapes = {Q: (rows, 4), K: (16, 4), "blk.0.attn_q.bias": (rows,)}
    trained = {name: values.astype(np.float32) for name, values in r.floats(shapes).items()}
    heads = counts or (32, 8)
    stored = {
        name: interleaved(values, heads[name == K]) if rows % heads[0] == 0 else values
        for name, values in trained.items()
    }
    others = {"token_embd.weight": weights(3, 4, 4), "blk.0.attn_norm.weight": weights(4, 4)}
    keys = ("attention.head_count", "attention.head_count_kv", "block_count")
    metadata = counts and {
        f"{architecture}.{k}": v for k, v in zip(keys, (*counts, 1), strict=True)
    }
    return save_gguf(folder / "in.gguf", stored | others, metadata, architecture), trained, stored


@pytest.mark.parametrize("architecture", ["llama", "mistral3"])
def test_llama_cpp_file_is_interleaved_for_the_heads_in_its_metadata(architecture, tmp_path):
    source, trained, stored = llama_cpp_file(tmp_path, architecture, (3, 2))
    planned, file = convert(tmp_path, source, "--arch", "llm")
    assert file.metadata["general.architecture"] == architecture
    assert not {"label-mismatch", "assumed-transform"} & set(planned.codes)
    assert all(np.array_equal(file.tensors[name].values, stored[name]) for name in stored)
    for gguf in source, tmp_path / "out.gguf":
        togguf("convert", gguf, "-o", tmp_path / "back.safetensors", "--force", "--strict")
        _, file = convert(tmp_path, tmp_path / "back.safetensors", name="again.gguf")
        assert file.metadata["general.architecture"] == "qwen3"
        assert all(np.array_equal(file.tensors[name].values, trained[name]) for name in trained)


def test_llama_cpp_file_of_another_architecture_is_not_interleaved(tmp_path):
    source, _, stored = llama_cpp_file(tmp_path, "qwen3", (3, 2))
    assert np.array_equal(decode(source)[0][Q], stored[Q])


def test_a_label_alone_gives_a_warning_or_a_refusal(tmp_path):
    source, trained, _ = llama_cpp_file(tmp_path, "llama", None, rows=128)
    tensors, document = decode(source)
    assert np.array_equal(tensors[Q], trained[Q])
    assert notice_codes(document).count("assumed-transform") == 1

    stored = LLAMA | {name: interleaved(LLAMA[name], heads) for name, heads in HEADS.items()}
    source = save_gguf(tmp_path / "foreign.gguf", stored, label="llama")
    tensors, document = decode(source)
    assert np.array_equal(tensors[r.Q], LLAMA[r.Q]) and "assumed-transform" in notice_codes(
        document
    )

    source, _, _ = llama_cpp_file(tmp_path, "llama", None)
    assert "32 attention heads" in refusal(tmp_path, source)["message"]


@pytest.mark.parametrize("value", ["many", "1.5", "-8", "3"])
def test_a_damaged_record_is_refused(value, tmp_path):
    metadata = {"togguf.transforms": "listed", "togguf.interleaved." + r.Q: value}
    error = refusal(tmp_path, save_gguf(tmp_path / "in.gguf", LLAMA, metadata, "llama"))
    assert error["code"] == "malformed" and r.Q in error["message"]


def test_a_record_of_a_renamed_tensor_warns(tmp_path):
    metadata = {"togguf.transforms": "listed", "togguf.interleaved.old.weight": "32"}
    source = save_gguf(tmp_path / "in.gguf", LLAMA, metadata, "llama")
    assert "assumed-transform" in notice_codes(decode(source)[1])


@pytest.mark.parametrize("source", [GEMMA3, r.FOLDER / "0.1.0-gemma3.gguf"], ids=["new", "old"])
def test_gemma_3_has_1_added_exactly_once(source, tmp_path):
    norms = {"output_norm.weight", "blk.0.post_ffw_norm.weight", "blk.0.attn_q_norm.weight"}
    convert(tmp_path, source, name="first.gguf")
    togguf("convert", tmp_path / "first.gguf", "-o", tmp_path / "back.safetensors")
    for options in (), ("--arch", "llm"), label("qwen3"):
        planned, file = convert(tmp_path, tmp_path / "back.safetensors", *options)
        expected = GEMMA3["model.norm.weight"].astype(np.float32) + 1
        assert np.array_equal(file.tensors["output_norm.weight"].values, expected)
        assert record(file, "added") == dict.fromkeys(norms, "1")
        assert ("label-mismatch" in planned.codes) == bool(options)


def test_the_label_gemma3_on_untouched_norms_warns(tmp_path):
    assert "label-mismatch" in convert(tmp_path, GEMMA3, "--arch", "llm", *label("gemma3"))[0].codes


def test_a_policy_that_adds_without_renaming_adds_once(tmp_path):
    rule = {"from": "norm", "to": "norm", "add": 0.1}
    family = {"name": "own", "extends": "generic", "detect": ["norm.weight"], "rename": [rule]}
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({"version": 1, "families": [family]}))
    norm = weights(0, 8)
    expected = norm + np.float32(0.1)
    convert(tmp_path, saved(tmp_path, {"norm.weight": norm}), "--policy", policy, name="new.gguf")
    save_gguf(tmp_path / "old.gguf", {"norm.weight": expected}, {"togguf.family": "own"})
    for name in "new.gguf", "old.gguf", "model.safetensors":
        _, file = convert(tmp_path, tmp_path / name, "--policy", policy)
        assert np.array_equal(file.tensors["norm.weight"].values, expected)
