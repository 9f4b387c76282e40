"""ComfyUI's int8 and fp8 layers as NumPy makes and reads them."""

import json
import struct
from dataclasses import dataclass

import numpy as np
from layers import unrotate
from ml_dtypes import float8_e4m3fn
from support import load_safetensors, togguf

TYPES = ["int8", "int8-convrot", "fp8"]


@dataclass
class Layer:
    codes: np.ndarray
    scale: np.ndarray
    config: dict

    @property
    def values(self):
        values = self.codes.astype(np.float64) * self.scale
        group = self.config.get("convrot_groupsize")
        return unrotate(values, group) if group else values


def layer_of(tensors, name):
    config = tensors[name.removesuffix("weight") + "comfy_quant"]
    return Layer(tensors[name], tensors[name + "_scale"], json.loads(config.tobytes()))


def quantized_names(tensors):
    return {name.replace("comfy_quant", "weight") for name in tensors if "comfy_quant" in name}


def quantize(values, type_name, group=256):
    """By the largest magnitude, as ComfyUI's own tools do."""
    values = np.asarray(values, np.float32)
    if type_name == "fp8":
        scale = np.abs(values).max() / np.float32(448)
        codes = np.clip(values / scale, -448, 448).astype(float8_e4m3fn)
        return Layer(codes, np.array(scale), {"format": "float8_e4m3fn"})
    config = {"format": "int8_tensorwise"}
    if type_name == "int8-convrot":
        values = unrotate(values, group).astype(np.float32)
        config |= {"convrot": True, "convrot_groupsize": group}
    scale = np.abs(values).max(axis=1, keepdims=True) / np.float32(127)
    return Layer(np.rint(values / scale).astype(np.int8), scale, config)


def assert_same_layer(layer, expected):
    assert layer.config == expected.config
    assert (layer.codes.dtype, layer.scale.dtype) == (expected.codes.dtype, np.float32)
    assert layer.scale.shape == expected.scale.shape
    assert layer.scale.tobytes() == expected.scale.tobytes()
    assert layer.codes.tobytes() == expected.codes.tobytes()


def assert_quantized(layer, values, type_name, group=256):
    expected = quantize(values, type_name, group)
    if type_name != "int8-convrot":
        assert_same_layer(layer, expected)
        return
    # NumPy adds up the rotation in another order, which may move a value across a tie.
    assert layer.config == expected.config
    np.testing.assert_allclose(layer.scale, expected.scale, rtol=1e-6)
    change = np.abs(layer.codes.astype(int) - expected.codes)
    assert change.max() <= 1 and change.mean() < 1e-3


def header_of(path):
    content = path.read_bytes()
    return json.loads(content[8 : 8 + struct.unpack_from("<Q", content)[0]])


def convert(source, type_name, *options):
    """Converts and verifies beside the source, and returns the output's tensors."""
    output = source.with_name("out.safetensors")
    togguf("convert", source, "-t", type_name, "-o", output, "--force", "--verify", *options)
    return load_safetensors(output)
