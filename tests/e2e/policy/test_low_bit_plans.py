"""Which layers get ComfyUI's low-bit formats, and which a wider one."""

import make_checkpoint
import pytest
from low_bit_layers import TYPES
from planning import FLUX, T5, plan, tensors
from support import report, togguf

QKV = "double_blocks.0.img_attn.qkv.weight"


def planned_type(tmp_path, name, shape, *options):
    model = tensors({"blocks.0.a.weight": (256, 256), name: shape})
    return plan(tmp_path, model, *options).types[name]


@pytest.mark.parametrize(
    ("type_name", "shape", "expected"),
    [
        ("w4a8-convrot", (70, 320), "W4A8-CONVROT"),
        ("w4a8-convrot", (64, 96), "I8"),
        ("w4a4-convrot", (64, 65536 + 256), "I8"),
        ("nvfp4", (80, 80), "NVFP4"),
        ("nvfp4", (72, 256), "F8_E4M3"),
        ("mxfp8", (80, 256), "F8_E4M3"),
    ],
)
def test_a_shape_that_does_not_fit_takes_eight_bits(tmp_path, type_name, shape, expected):
    assert planned_type(tmp_path, "blocks.1.a.weight", shape, "-t", type_name) == expected


@pytest.mark.parametrize(
    "name", ["blocks.1.transformer_blocks.0.attn2.to_k.weight", "txt_in.weight"]
)
def test_a_width_that_comfyui_reads_is_never_packed(tmp_path, name):
    options = ["-t", "w4a8-convrot", "--tensor-type", "weight=w4a8-convrot"]
    assert planned_type(tmp_path, name, (256, 256), *options) in ("I8", "BF16")


def test_hazard_layers_get_no_inputs_of_four_bits(tmp_path):
    policy = tmp_path / "p.json"
    policy.write_text('{"version": 1, "families": {"name": "flux1", "hazards": "*.qkv.weight"}}')
    found = [
        plan(tmp_path, tensors(FLUX), "-t", name, "--policy", policy).types[QKV]
        for name in ("w4a4-convrot", "nvfp4", "w4a8-convrot")
    ]
    assert found == ["I8", "F8_E4M3", "W4A8-CONVROT"]


def test_a_text_encoder_goes_below_eight_bits_only_by_its_own_option(tmp_path):
    assert "W4A8-CONVROT" not in plan(tmp_path, tensors(T5), "-t", "w4a8-convrot").types.values()
    planned = plan(tmp_path, tensors(T5), "-t", "int8", "--text-encoder-type", "w4a8-convrot")
    assert "W4A8-CONVROT" in planned.types.values() and "text-encoder-low-bits" in planned.codes
    assert planned.types["shared.weight"] != "W4A8-CONVROT"


@pytest.mark.parametrize("type_name", TYPES)
def test_the_user_is_told_what_loads_it(tmp_path, type_name):
    message = plan(tmp_path, tensors(FLUX), "-t", type_name).notice("format-needs")["message"]
    assert type_name.upper() in message and "ComfyUI" in message and "RTX" in message
    for options in ["--runtime", "sdcpp"], ["-o", tmp_path / "x.gguf"]:
        error = report(
            "convert", tmp_path / "model.safetensors", "-t", type_name, *options, status=2
        )
        assert type_name in error["error"]["message"]


def test_a_budget_mixes_the_formats(tmp_path):
    source = make_checkpoint.write_checkpoint(tmp_path / "m.safetensors", make_checkpoint.sample())
    output, seen = tmp_path / "out.safetensors", set()
    options = ["convert", source, "-o", output, "--component", "denoiser", "-f"]
    least = report(*options, "-n", "-t", "w3a8-convrot")["outputs"][0]["bytes"]
    for share in 1.05, 1.4, 1.7, 2.2, 9:
        (written,) = report(*options, "--verify", "--max-size", int(least * share))["outputs"]
        assert output.stat().st_size == written["bytes"] <= least * share
        assert share == 9 or written["bytes"] > 0.93 * least * share
        seen |= {tensor["type"] for tensor in written["tensors"]}
    assert seen >= {"W3A8-CONVROT", "W4A8-CONVROT", "W6A8-CONVROT", "I8"}
    assert "nothing fits" in togguf(*options, "--max-size", least // 2, status=1).stderr


def test_a_batch_writes_them_and_then_skips_them(tmp_path):
    source = make_checkpoint.write_checkpoint(tmp_path / "m.safetensors", make_checkpoint.sample())
    options = ["-o", tmp_path / "out", "-t", "w4a8-convrot,nvfp4,q4_k", "--imatrix", "auto"]
    runs = [report("batch", source, *options, "--verify")["jobs"][0] for _ in range(2)]
    assert [job["status"] for job in runs] == ["converted", "skipped"]
    for output in runs[0]["outputs"]:
        assert any(tensor.get("importance") == "estimated" for tensor in output["tensors"])
