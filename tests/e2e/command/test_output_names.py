"""Default names: one for each result, with one type in it, and never in a cache."""

import os

import pytest
from planning import FLUX, VAE, tensors
from support import listing, report, save_safetensors, snapshot, togguf

SNAPSHOT = "hub/models--owner--Tuned-v2/snapshots/" + "5a" * 20


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, config=False, shapes=FLUX):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    if config:
        with open(os.path.join(os.path.dirname(path), "config.json"), "w") as file:
            file.write("{}")
    return save_safetensors(path, tensors(shapes))


def paths(source, *options, **more):
    document = report("convert", source, "--dry-run", *(options or ["-t", "q8_0"]), **more)
    return [output["path"] for output in document["outputs"]]


@pytest.mark.parametrize(
    ("file", "config", "given", "expected"),
    [
        (
            "Tuned/transformer/model.safetensors",
            True,
            "Tuned/transformer",
            "Tuned/Tuned-transformer",
        ),
        ("a/unet/diffusion_pytorch_model.fp16.safetensors", False, None, "a/unet/a-unet"),
        (
            "run/checkpoint-500/model.safetensors",
            True,
            None,
            "run/checkpoint-500/run-checkpoint-500",
        ),
        ("Tuned/model.safetensors", True, None, "Tuned/Tuned"),
        ("Downloads/model.safetensors", False, None, "Downloads/model"),
        ("m-F32.safetensors", False, None, "m"),
        ("t5xxl_fp16.safetensors", False, None, "t5xxl"),
        ("m.Q4_K_M.safetensors", False, None, "m"),
        ("m_fp8.safetensors", False, None, "m_fp8"),
        ("bf16.safetensors", False, None, "bf16"),
        (f"{SNAPSHOT}/model.safetensors", False, SNAPSHOT, "Tuned-v2"),
        (f"{SNAPSHOT}/vae/model.safetensors", False, None, "Tuned-v2-vae"),
        (f"{SNAPSHOT}/flux.safetensors", False, None, "flux"),
    ],
)
def test_default_name(file, config, given, expected):
    save(file, config)
    assert paths(given or file) == [f"{expected}-Q8_0.gguf"]


def test_a_template_keeps_the_type_of_the_stem():
    assert paths(save("m-F32.safetensors"), "-o", "{name}.gguf") == ["m-F32.gguf"]


def test_a_part_is_named_from_inside_its_folder():
    save("Tuned/transformer/model.safetensors", True)
    (path,) = paths(".", cwd="Tuned/transformer")
    assert os.path.basename(path) == "Tuned-transformer-Q8_0.gguf"


def test_nothing_is_written_into_a_cache(tmp_path):
    source = tmp_path / save(f"{SNAPSHOT}/model.safetensors")
    os.symlink(tmp_path / SNAPSHOT, "link")
    before = snapshot("hub")
    for options in ["-o", f"{SNAPSHOT}/new/"], ["-o", "link/m.gguf"]:
        assert "cache" in togguf("convert", source, *options, status=2).stderr
    assert "-o" in togguf("convert", source, status=2, cwd=SNAPSHOT).stderr
    togguf("convert", "link/model.safetensors")
    assert snapshot("hub") == before


@pytest.mark.parametrize(
    ("size", "label"),
    [
        ("7.5G", "7.5GB"),
        ("6GiB", "6GiB"),
        ("110K", "110kB"),
        ("4.295G", "4295MB"),
        ("99999", "99999B"),
    ],
)
def test_a_budget_is_named_by_its_size(size, label):
    assert paths(save("m.safetensors"), "--max-size", size) == [f"m-{label}.gguf"]


def test_type_can_be_repeated_and_spelled_freely():
    found = paths(save("m.safetensors"), "-t", "fp16", "-t", "q8-0,int8_convrot")
    assert found == ["m-F16.gguf", "m-Q8_0.gguf", "m-INT8-CONVROT.safetensors"]


def test_inputs_of_a_batch_that_differ_in_type_keep_it():
    sources = [save(f"in/{name}.safetensors") for name in ("m-F16", "m-F32", "n-F16")]
    togguf("batch", *sources, "-o", "out", "-t", "q8_0")
    assert listing("out") == ["m-F16-Q8_0.gguf", "m-F32-Q8_0.gguf", "n-Q8_0.gguf"]


@pytest.mark.parametrize("mix", ["auto", "q8_0"])
def test_a_vae_for_comfyui_is_safetensors(mix):
    source = save("ae.safetensors", shapes=VAE)
    assert paths(source, "--runtime", "comfyui", "-t", mix) == ["ae-BF16.safetensors"]
