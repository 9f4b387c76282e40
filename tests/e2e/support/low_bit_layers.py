"""ComfyUI's low-bit layers as NumPy reads them."""

import json

import numpy as np
from layers import e2m1, spread, unrotate
from ml_dtypes import float8_e4m3fn

ROTATED = [f"{name}-convrot" for name in ("w6a8", "w5a8", "w4a8", "w3a8", "w4a4")]
TYPES = [*ROTATED, "nvfp4", "mxfp8"]


def fields(packed, width):
    bits = np.unpackbits(packed.view(np.uint8), -1, bitorder="little")
    return bits.reshape(len(packed), -1, width) @ (1 << np.arange(width))


def unswizzle(scales, rows, across):
    row, column = np.ogrid[:rows, :across]
    tile = row // 128 * (scales.shape[1] // 4) + column // 4
    return scales.ravel()[tile * 512 + row % 32 * 16 + row % 128 // 32 * 4 + column % 4]


def grouped_values(own):
    relative = own["weight_s_rel"].astype(np.float32)
    columns = 16 * relative.shape[1]
    bits = 8 * own["weight"].shape[1] // columns
    low = 2 if bits == 3 else 4
    codes = fields(own["weight"][:, : columns * low // 8].copy(), low)
    if bits > low:
        codes += fields(own["weight"][:, columns * low // 8 :].copy(), bits - low) << low
    levels = own["weight_codebook"][codes] if bits <= 4 else np.float32(codes - 2 ** (bits - 1))
    lifted = np.clip(np.rint(levels * spread(relative, codes.shape)), -127, 127)
    return lifted * own["weight_s_channel"][:, None].astype(np.float64)


def parts_of(tensors, name):
    stem = name.removesuffix("weight")
    return {key.removeprefix(stem): t for key, t in tensors.items() if key.startswith(stem)}


def values_of(tensors, name):
    own = parts_of(tensors, name)
    config, weight = json.loads(own["comfy_quant"].tobytes()), own["weight"]
    if config["format"] == "mxfp8":
        exponents = unswizzle(own["weight_scale"], len(weight), weight.shape[1] // 32)
        return weight.astype(np.float64) * np.repeat(2.0 ** (exponents - 127.0), 32, 1)
    if config["format"] == "nvfp4":
        nibbles = np.stack([weight >> 4, weight & 15], -1).reshape(len(weight), -1)
        scales = unswizzle(
            own["weight_scale"].view(float8_e4m3fn), len(weight), weight.shape[1] // 8
        )
        return e2m1(nibbles) * spread(scales, nibbles.shape) * np.float64(own["weight_scale_2"])
    if config["format"] == "convrot_w4a4":
        rotated = ((fields(weight, 4) ^ 8) - 8) * own["weight_scale"][:, None]
    elif config["format"] == "int8_tensorwise":
        rotated = weight * own["weight_scale"].astype(np.float64)
    else:
        rotated = grouped_values(own)
    return unrotate(rotated, config["convrot_groupsize"])
