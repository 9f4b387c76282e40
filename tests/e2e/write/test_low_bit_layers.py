"""The values of ComfyUI's low-bit layers. tests/loaders/check_kitchen.py compares its library."""

import numpy as np
import pytest
from containers import save_old_imatrix
from layers import layer, unrotate
from low_bit_layers import ROTATED, TYPES, parts_of, values_of
from scaled_layers import convert, header_of
from support import notice_codes, relative_rmse, report, save_safetensors, togguf, weights

NAME = "blocks.0.proj.weight"
# The relative RMSE of Gaussian values. The spec of each format gives about these.
ERRORS = dict(zip(TYPES, [0.021, 0.041, 0.073, 0.15, 0.115, 0.085, 0.027], strict=True))
WEIGHED = [*ROTATED, "int8-convrot", "nvfp4"]


def gaussian(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(0, 0.02, (rows, columns)).astype(np.float32)


def saved(folder, values):
    return save_safetensors(folder / "m.safetensors", {NAME: values})


@pytest.mark.parametrize("shape", [(160, 1280), (96, 320), (64, 19200)])
@pytest.mark.parametrize("type_name", TYPES)
def test_the_error_is_that_of_the_format(tmp_path, type_name, shape):
    values = gaussian(*shape)
    source = saved(tmp_path, values)
    errors = [
        relative_rmse(values_of(convert(source, type_name, "--effort", effort), NAME), values)
        for effort in ("fast", "normal", "best")
    ]
    assert 0.85 * ERRORS[type_name] < errors[1] < ERRORS[type_name]
    assert errors[2] <= 1.001 * errors[1] <= 1.002 * errors[0]


def uneven_values(seed):
    """Rows and groups of very different sizes, outliers, constants and zeros."""
    rng = np.random.default_rng(seed)
    values = rng.standard_t(2, (64, 1024)) * np.exp(rng.normal(0, 3, (64, 1)))
    values *= np.repeat(np.exp(rng.normal(0, 2, (64, 4))), 256, 1)
    values[0], values[1], values[2, :256], values[3] = 0, 1, 0, np.eye(1, 1024)
    values[4] = unrotate(np.eye(1, 1024, 7), 256) + 1e-3 * rng.normal(size=1024)
    return values.astype(np.float32)


def uneven_importance(seed, columns):
    rng = np.random.default_rng(seed)
    kinds = [
        np.exp(rng.normal(0, 4, columns)),
        rng.integers(0, 2, columns) * 1e9,
        np.arange(columns) % 256 > 0,
        np.arange(columns) % 300 == 0,
    ]
    return kinds[seed % len(kinds)].astype(np.float32)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("type_name", [*TYPES, "int8-convrot"])
def test_hard_values_and_importance_pass_verification(tmp_path, type_name, seed):
    values = uneven_values(seed) * np.float32([1, 1e-20, 1e20, 1][seed])
    imatrix = save_old_imatrix(tmp_path / "i.dat", {NAME: uneven_importance(seed, 1024)})
    for options in [], ["--imatrix", imatrix]:
        found = values_of(convert(saved(tmp_path, values), type_name, *options), NAME)
        assert not found[0].any() and relative_rmse(found, np.float64(values)) < 0.6


@pytest.mark.parametrize("columns", [1024, 320])
@pytest.mark.parametrize("type_name", WEIGHED)
def test_importance_lowers_the_error_that_it_weighs(tmp_path, type_name, columns):
    values, importance = (
        gaussian(128, columns),
        np.exp(np.random.default_rng(1).normal(0, 1.2, columns)),
    )
    source = saved(tmp_path, values)
    imatrix = save_old_imatrix(tmp_path / "i.dat", {NAME: importance})
    plain, weighed = (
        np.sum(importance * (values_of(convert(source, type_name, *options), NAME) - values) ** 2)
        for options in ([], ["--imatrix", imatrix])
    )
    # With Gaussian errors, the least that any feedback leaves is the ratio of these two means.
    least = np.exp(np.log(importance).mean()) / importance.mean()
    assert weighed / plain < (0.85 if type_name in ("nvfp4", "w4a4-convrot") else 1.25 * least)


@pytest.mark.parametrize("type_name", [*TYPES, "int8-convrot"])
def test_threads_kernels_and_other_outputs_change_no_byte(tmp_path, type_name):
    source = saved(tmp_path, np.tile(uneven_values(0), (4, 1)))
    imatrix = save_old_imatrix(tmp_path / "i.dat", {NAME: uneven_importance(0, 1024)})
    output = tmp_path / f"m-{type_name.upper()}.safetensors"
    for options in ["-f"], ["-f", "--imatrix", imatrix]:
        togguf("convert", source, "-t", type_name, "-j1", *options, env={"TOGGUF_ISA": "portable"})
        alone = output.read_bytes()
        togguf("convert", source, "-t", f"w4a8-convrot,{type_name},nvfp4", "-j3", *options)
        assert output.read_bytes() == alone


@pytest.mark.parametrize("feedback", [False, True])
@pytest.mark.parametrize("type_name", [*TYPES, "int8-convrot"])
def test_verify_finds_one_damaged_group(tmp_path, type_name, feedback):
    source, file = saved(tmp_path, gaussian(256, 1024)), tmp_path / "out.safetensors"
    imatrix = save_old_imatrix(tmp_path / "i.dat", {NAME: uneven_importance(0, 1024)})
    convert(source, type_name, *(["--imatrix", imatrix] if feedback else []))
    togguf("verify", file, "--source", source)
    content = bytearray(file.read_bytes())
    entry = header_of(file)[NAME]
    start = 8 + int.from_bytes(content[:8], "little") + entry["data_offsets"][0]
    start += 77 * entry["shape"][1] + 32
    size = {"w3a8-convrot": 4, "mxfp8": 16, "int8-convrot": 16}.get(type_name, 8)
    content[start : start + size] = bytes(byte ^ 0xAA for byte in content[start : start + size])
    file.write_bytes(content)
    document = report("verify", file, "--source", source, status=3)
    assert {"differs", "non-finite"} & set(notice_codes(document))


@pytest.mark.parametrize("type_name", TYPES)
def test_a_layer_in_its_own_format_is_copied(tmp_path, type_name):
    first = convert(saved(tmp_path, gaussian(288, 1280)), type_name)
    source = (tmp_path / "out.safetensors").rename(tmp_path / "first.safetensors")
    second = convert(source, type_name, "--effort", "fast")
    assert {k: v.tobytes() for k, v in second.items()} == {k: v.tobytes() for k, v in first.items()}
    assert "requantized" not in notice_codes(report("convert", source, "-t", type_name, "-n"))


@pytest.mark.parametrize("kind", ["w3a8", "w5a8", "w6a8", "w4a4"])
def test_another_producers_layer_keeps_its_codebook_and_its_rotation(tmp_path, kind):
    tensors, values = layer(kind, (64, 256))
    written = convert(save_safetensors(tmp_path / "m.safetensors", tensors), f"{kind}-convrot")
    np.testing.assert_allclose(values_of(written, NAME), values, atol=1e-5)
    for key, tensor in parts_of(tensors, NAME).items():
        assert key == "comfy_quant" or parts_of(written, NAME)[key].tobytes() == tensor.tobytes()


def test_fused_layers_keep_their_codes(tmp_path):
    parts = [layer("w6a8", (64, 256), f"blocks.0.{name}.", seed) for seed, name in enumerate("qkv")]
    source = save_safetensors(tmp_path / "m.safetensors", parts[0][0] | parts[1][0] | parts[2][0])
    (tmp_path / "p.json").write_text("""{"version": 1, "families": {"name": "a",
        "detect": "blocks.0.q.weight",
        "rename": {"from": ["blocks.#.q", "blocks.#.k", "blocks.#.v"], "to": "blocks.#.proj"}}}""")
    written = convert(source, "w6a8-convrot", "--policy", tmp_path / "p.json")
    expected = np.concatenate([values for _, values in parts])
    np.testing.assert_allclose(values_of(written, NAME), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["int8-regular", "w4a8", "nvfp4", "nf4-nested"])
def test_other_sources_are_quantized_again(tmp_path, kind):
    tensors, values = layer(kind, (64, 256))
    source = save_safetensors(tmp_path / "m.safetensors", tensors)
    assert relative_rmse(values_of(convert(source, "w4a8-convrot"), NAME), values) < 0.08
    assert "requantized" in notice_codes(report("convert", source, "-t", "w4a8-convrot", "-n"))


@pytest.mark.parametrize("type_name", TYPES)
def test_a_weak_adapter_survives_in_a_source_of_the_same_format(tmp_path, type_name):
    base = values_of(convert(saved(tmp_path, gaussian(512, 1024)), type_name), NAME)
    source = (tmp_path / "out.safetensors").rename(tmp_path / "base.safetensors")
    up, down = weights(1, 512, 4), weights(2, 4, 1024)
    up *= np.float32(0.1 * ERRORS[type_name] * base.std() / (up @ down).std() * 3)
    factors = {"blocks.0.proj.lora_up.weight": up, "blocks.0.proj.lora_down.weight": down}
    adapter = save_safetensors(tmp_path / "lora.safetensors", factors)
    change = values_of(convert(source, type_name, "--lora", adapter), NAME) - base
    assert 0.7 < np.sum(change * (up @ down)) / np.sum((up @ down) ** 2) < 1.3


@pytest.mark.parametrize("type_name", TYPES)
def test_values_that_are_not_finite(tmp_path, type_name):
    values = gaussian(64, 256)
    values[3, 5] = np.nan
    source = saved(tmp_path, values)
    assert report("convert", source, "-t", type_name, status=1)["error"]["code"] == "non-finite"
    found = values_of(convert(source, type_name, "--non-finite", "zero"), NAME)
    assert relative_rmse(found, np.nan_to_num(values)) < 1.1 * ERRORS[type_name]
