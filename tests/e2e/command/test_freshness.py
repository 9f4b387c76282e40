"""Which outputs `togguf batch` takes to be up to date, and how it judges those."""

import json
import os
import shutil

import numpy as np
import pytest
from containers import dense, save_old_imatrix, save_torch
from layers import MAKERS, layer
from planning import T5, tensors
from support import ROOT, Gguf, report, save_safetensors, snapshot, togguf, weights

WEIGHT = "blocks.0.w.weight"
MODEL = "m.safetensors"


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def batch(*options, source=MODEL, status=0):
    (job,) = report("batch", source, "-o", "out", *options, status=status)["jobs"]
    return job


def outcome(*options, **keywords):
    return batch(*options, **keywords)["status"]


def save_model(path=MODEL, seed=0, **changes):
    return save_safetensors(path, {WEIGHT: weights(seed, 1024, 256, **changes)})


def flip_bit(path, offset):
    """Changes a file in place, and leaves its size and its modification time as they were."""
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
        (byte,) = file.read(1)
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def copy_anew(folder):
    """As restoring a cache does."""
    os.rename(folder, "cache")
    shutil.copytree("cache", folder, copy_function=shutil.copyfile)
    shutil.rmtree("cache")


def test_any_bit_of_any_tensor_counts(tmp_path):
    rng = np.random.default_rng(0)
    model = {f"blocks.{i}.w.weight": weights(i, int(rng.integers(1, 300)), 1056) for i in range(5)}
    model["blocks.4.w.bias"] = weights(5, 3)
    save_safetensors(MODEL, model)
    assert outcome("-t", "f32") == "converted"
    end = 0
    for name, values in reversed(model.items()):
        end -= values.nbytes
        for index in {0, int(rng.integers(values.size)), values.size - 1}:
            flip_bit(MODEL, end + 4 * index)
            values.reshape(-1).view(np.uint32)[index] ^= 1
            copy_anew("out")
            assert outcome("-t", "f32") == "converted"
            assert np.array_equal(Gguf("out/m-F32.gguf").tensors[name].values, values)
    assert outcome("-t", "f32") == "skipped"


@pytest.mark.parametrize("kind", ["int8-rows-flat", "nvfp4"])
def test_a_scale_counts(kind):
    model, _ = layer(kind, (1024, 512))
    save_safetensors(MODEL, model)
    batch("-t", "q8_0")
    name = "blocks.0.proj.weight_scale"
    model[name] = model[name].copy()
    model[name].reshape(-1).view(np.uint8)[-4] ^= 1
    save_safetensors(MODEL, model)
    assert outcome("-t", "q8_0") == "converted"


def test_a_pytorch_file_counts(tmp_path):
    values = weights(0, 1024, 256)
    for expected in ("converted", "converted"):
        values[700, 3] += 1
        save_torch(tmp_path / "m.pt", {WEIGHT: dense("0", values)})
        assert [outcome(source="m.pt"), outcome(source="m.pt")] == [expected, "skipped"]


def test_times_and_links_do_not_count(tmp_path):
    save_model()
    batch()
    written = os.stat("out/m-BF16.gguf")
    os.rename(MODEL, "first")
    os.symlink(shutil.copyfile("first", "downloaded again"), MODEL)
    os.utime("out/m-BF16.gguf", (1, 1))
    assert outcome() == "skipped" and os.stat("out/m-BF16.gguf").st_ino == written.st_ino
    copy_anew("out")
    assert outcome() == outcome("--dry-run") == "skipped"


def test_a_link_to_an_older_file_is_noticed():
    flip_bit(save_model("older"), -5000)
    save_model("newer")
    for target in ("newer", "older"):
        os.symlink(target, "link")
        os.replace("link", MODEL)
        assert outcome("--dry-run") == outcome() == "converted"
        os.chmod("out/m-BF16.gguf", 0o444)


@pytest.mark.parametrize("change", ["option", "force", "cut output", "longer output", "header"])
def test_other_reasons_to_convert_again(tmp_path, change):
    save_model()
    batch("-t", "q4_0")
    output = tmp_path / "out/m-Q4_0.gguf"
    first = output.read_bytes()
    damaged = {
        "cut output": first[:-32],
        "longer output": first + bytes(32),
        "header": first.replace(b".w.weight", b".x.weight"),
    }
    output.write_bytes(damaged.get(change, first))
    more = {"option": ["--effort", "fast"], "force": ["-f"]}.get(change, [])
    assert outcome("-t", "q4_0", *more) == "converted"
    assert (output.read_bytes() != first) == (change == "option")


def test_a_policy_counts_by_what_it_says(tmp_path):
    gain = weights(0, 64)
    save_safetensors(MODEL, {WEIGHT: weights(1, 64, 64), "norm.weight": gain})

    def with_policy(addend, encoding="utf-8", **more):
        rename = [{"from": "norm", "to": "norm", "add": addend}]
        family = {"name": "mine", "label": "flux", "detect": "norm.weight", "rename": rename}
        text = json.dumps({"version": 1, "families": [family | more]}, indent=len(encoding))
        (tmp_path / "policy.json").write_text(text, encoding)
        return outcome("--policy", "policy.json", "-t", "f32")

    assert [with_policy(1), with_policy(2)] == ["converted"] * 2
    assert np.array_equal(Gguf("out/m-F32.gguf").tensors["norm.weight"].values, gain + 2)
    assert with_policy(2, "utf-16", comment="the same") == "skipped"


def test_a_companion_file_counts_once_it_appears(tmp_path):
    (tmp_path / "m").mkdir()
    save_safetensors("m/model.safetensors", tensors(T5 | {"shared.weight": (256384, 1)}))
    (tmp_path / "m/config.json").write_text("{}")
    options = ["-o", "out/m.gguf"]
    assert [outcome(*options, source="m") for _ in range(2)] == ["converted", "skipped"]
    # A SentencePiece model is a list of pieces, each with a text and a score.
    for text in (b"a", b"b"):
        (tmp_path / "m/spiece.model").write_bytes(b"\x0a\x08\x0a\x01" + text + b"\x15" + bytes(4))
        assert [outcome(*options, source="m") for _ in range(2)] == ["converted", "skipped"]


def test_an_importance_matrix_counts(tmp_path):
    save_model()
    entries = {"unused": np.ones(100_000), WEIGHT: np.ones(256)}
    for importance in (1, 100):
        entries[WEIGHT][-1] = importance
        save_old_imatrix(tmp_path / "imatrix.dat", entries)
        assert outcome("-t", "q4_k", "--imatrix", "imatrix.dat") == "converted"


def test_an_output_does_not_depend_on_what_is_made_with_it(tmp_path):
    model = {k: v for kind in MAKERS for k, v in layer(kind, (96, 1024), f"{kind}.")[0].items()}
    save_safetensors(MODEL, model | {WEIGHT: weights(0, 64, 256)})
    save_old_imatrix(tmp_path / "i.dat", {"unused": np.ones(100_000), WEIGHT: np.ones(256)})
    options = ["--imatrix", "i.dat", "-t"]
    togguf("convert", MODEL, "-o", "together/", "-j3", *options, "f16,q8_0,q4_k")
    for kind in ("f16", "q8_0", "q4_k"):
        togguf(
            "convert", MODEL, "-o", "out/", "-j1", *options, kind, env={"TOGGUF_ISA": "portable"}
        )
    assert snapshot("out") == snapshot("together")
    outputs = batch(*options, "q4_k,q5_0,f16")["outputs"]
    assert [output["skipped"] for output in outputs] == [True, False, True]


@pytest.mark.parametrize("options", [["-t", "q4_0"], ["--max-size", "745k"]], ids=str)
def test_a_widened_output_is_skipped_and_described_as_it_is(options):
    model = {f"blocks.{i}.w.weight": weights(i, 256, 256) for i in range(12)}
    save_safetensors(MODEL, model | {WEIGHT: weights(0, 256, 256, scale=1e9)})
    planned = batch(*options, "--dry-run")["outputs"][0]["bytes"]
    first, second = batch(*options), batch(*options)
    # Under a budget, widening one tensor lowers others, and the file ends up smaller than planned.
    assert np.sign(first["outputs"][0]["bytes"] - planned) == (1 if "-t" in options else -1)
    assert (first["status"], second["status"]) == ("converted", "skipped")
    assert second["outputs"] == [first["outputs"][0] | {"skipped": True}]
    assert second["notices"] == first["notices"]


def test_the_error_limit_judges_an_output_that_is_up_to_date():
    save_model()
    batch("-t", "q4_0")
    before = snapshot("out")
    assert batch("-t", "q4_0", "--max-error", "0.01", status=3)["error"]["code"] == "verify"
    passed = batch("-t", "q4_0", "--max-error", "0.2")
    assert (passed["status"], passed["verified"]) == ("skipped", True)
    assert snapshot("out") == before


def test_verify_finds_damage_in_an_output_that_is_up_to_date():
    save_model()
    batch("-t", "q8_0")
    with open("out/m-Q8_0.gguf", "r+b") as file:
        file.seek(-100_000, os.SEEK_END)
        file.write(bytes(50_000))
    assert "--force" in batch("-t", "q8_0", "--verify", status=3)["error"]["message"]
    assert outcome("-t", "q8_0", "--verify", "--force") == "converted"


def test_strict_judges_the_values_behind_an_output_that_is_up_to_date():
    values = weights(0, 64, 256)
    save_safetensors(MODEL, {WEIGHT: values})
    options = ["--arch", "generic", "--non-finite", "zero"]
    assert [outcome(*options, "--strict") for _ in range(2)] == ["converted", "skipped"]
    values[3, 5] = np.nan
    save_safetensors(MODEL, {WEIGHT: values})
    assert [outcome(*options) for _ in range(2)] == ["converted", "skipped"]
    assert "NaN" in batch(*options, "--strict", status=3)["error"]["message"]


def test_an_output_of_an_earlier_release_is_replaced_only_by_force(tmp_path):
    save_model()
    (tmp_path / "out").mkdir()
    shutil.copyfile(ROOT / "tests/released/0.1.0-wan.gguf", "out/m-BF16.gguf")
    (job,) = report("batch", "m.safetensors", "-o", "out", status=1)["jobs"]
    assert "--force" in job["error"]["message"]
    assert outcome("--force") == "converted" and list(Gguf("out/m-BF16.gguf").tensors) == [WEIGHT]
