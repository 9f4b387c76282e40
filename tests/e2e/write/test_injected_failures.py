"""With a failure at one allocation, read or write after another, a conversion fails cleanly."""

import adapters
import numpy as np
import pytest
from faults import fail_each_call, run_faulty
from support import SANITIZED, corpus, json_blob, save_safetensors, snapshot, togguf, weights

# Thousands of allocations in the middle are cJSON's, parsing the built-in families. Those are
# sampled, and this many calls at each end are all tried.
EVERY_CALL_AT_ENDS = 0 if SANITIZED else 300


def small_model(folder):
    codes = np.random.default_rng(0).integers(-128, 128, (64, 256), np.int8)
    scales = np.full((64, 1), 1e-3, np.float32)
    return save_safetensors(
        folder / "model.safetensors",
        {
            "blocks.0.plain.weight": codes,
            "blocks.0.plain.weight_scale": scales,
            "blocks.0.rotated.weight": codes,
            "blocks.0.rotated.weight_scale": scales,
            "blocks.0.rotated.comfy_quant": json_blob(
                {"format": "int8_tensorwise", "convrot": True}
            ),
            "blocks.0.too_large.weight": weights(1, 64, 256, scale=1e9),
            "blocks.0.norm.weight": weights(2, 5),
        },
    )


@pytest.mark.parametrize("kind", ["allocation", "read", "write"])
def test_a_conversion_that_plans_again(tmp_path, kind):
    fail_each_call(kind, tmp_path, small_model(tmp_path), "-t", "q8_0", at_ends=EVERY_CALL_AT_ENDS)


@pytest.mark.parametrize("kind", ["allocation", "read"])
def test_a_conversion_that_is_verified(tmp_path, kind):
    fail_each_call(kind, tmp_path, small_model(tmp_path), "-t", "q4_k", "--verify", most_runs=100)


@pytest.mark.parametrize("kind", ["allocation", "read"])
@pytest.mark.parametrize("name", ["torch_views.pt", "sharded.safetensors.index.json"])
def test_other_containers(tmp_path, name, kind):
    fail_each_call(kind, tmp_path, corpus("vectors", name), most_runs=60)


def test_a_failed_rename_keeps_every_finished_file(tmp_path):
    command = ["convert", small_model(tmp_path), "-t", "q8_0,q4_0", "-j1", "-o"]
    _, _, counts = run_faulty("", *command, f"{tmp_path}/whole/")
    whole = snapshot(tmp_path / "whole")
    # Each output ends with a rename and a sync of its folder.
    status, errors, _ = run_faulty(f"write:{counts['write'] - 3}", *command, f"{tmp_path}/out/")
    kept = "model-Q8_0.gguf.togguf-finished"
    assert status == 1 and "No space" in errors and kept in errors
    whole[kept] = whole.pop("model-Q8_0.gguf")
    assert snapshot(tmp_path / "out") == whole
    togguf("batch", *command[1:], tmp_path / "out")
    assert (tmp_path / "out" / kept).read_bytes() == whole[kept]


def test_the_folder_is_synced_after_the_rename(tmp_path):
    command = ["convert", small_model(tmp_path), "-j1", "-o"]
    _, _, counts = run_faulty("", *command, f"{tmp_path}/whole/")
    status, errors, _ = run_faulty(f"write:{counts['write']}", *command, f"{tmp_path}/out/")
    assert status == 1 and "folder" in errors and "synced" in errors
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "whole")


def test_short_reads_and_writes_are_continued(tmp_path):
    source = small_model(tmp_path)
    togguf("convert", source, "-o", f"{tmp_path}/whole/")
    status, errors, _ = run_faulty("short:1000", "convert", source, "-o", f"{tmp_path}/short/")
    assert status == 0, errors
    assert snapshot(tmp_path / "short") == snapshot(tmp_path / "whole")


@pytest.mark.parametrize("kind", ["allocation", "read"])
def test_a_conversion_that_merges_an_adapter(tmp_path, kind):
    rng, shape = np.random.default_rng(0), (64, 256)
    layers = {
        "blocks.0.plain": adapters.lokr(rng, shape, factored=["w2"])[0],
        "blocks.0.rotated": adapters.lora(rng, shape)[0] | adapters.magnitudes(rng, shape, "peft"),
    }
    options = ["-t", "q8_0", "--lora", adapters.save_adapter(tmp_path / "adapter", layers)]
    ends = EVERY_CALL_AT_ENDS // 10 if kind == "allocation" else 0
    fail_each_call(kind, tmp_path, small_model(tmp_path), *options, most_runs=20, at_ends=ends)
