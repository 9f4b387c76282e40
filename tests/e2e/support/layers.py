"""Layers in every quantized format, with random codes and the values that they stand for.

Each maker takes a random generator and the true shape, [N, K] or [E, N, K]. It returns the layer's
tensors, named without the layer's prefix, and the values as NumPy computes them.
"""

import json

import numpy as np
from ml_dtypes import bfloat16, float4_e2m1fn, float8_e4m3fn, float8_e5m2
from support import json_blob

F32 = np.float32


def unrotate(values, group):
    """Multiplies by ConvRot's matrix, built in full."""
    regular = group.bit_length() % 2 == 1
    factor = 1 - 2 * np.eye(4)[::-1] if regular else np.array([[1, 1], [1, -1]])
    matrix = np.ones((1, 1))
    while len(matrix) < group:
        matrix = np.kron(matrix, factor)
    return (values.reshape(-1, group) @ matrix / np.sqrt(group)).reshape(values.shape)


def scales(rng, *shape):
    return rng.uniform(0.001, 0.02, shape).astype(F32)


def spread(grid, shape):
    """Repeats each value of a grid over its tile."""
    for axis, extent in enumerate(shape):
        grid = np.repeat(grid, extent // grid.shape[axis], axis)
    return grid.astype(F32)


def pack(nibbles, high_first=False):
    even, odd = nibbles[..., 0::2], nibbles[..., 1::2]
    return (even << 4 | odd if high_first else odd << 4 | even).astype(np.uint8)


def e2m1(nibbles):
    return nibbles.astype(np.uint8).view(float4_e2m1fn).astype(F32)


def config(**settings):
    return {"comfy_quant": json_blob(settings)}


def scaled(dtype, grid_shape, stored_shape=None, rotation=None):
    """int8 or fp8. `grid_shape(*shape)` gives the number of scales along each axis."""

    def make(rng, shape):
        codes = rng.integers(-128, 128, shape).astype(F32).astype(dtype)
        grid = scales(rng, *grid_shape(*shape))
        values = codes.astype(F32) * spread(grid, shape)
        stored = grid.reshape(stored_shape(*grid.shape)) if stored_shape else grid
        tensors = {"weight": codes, "weight_scale": stored}
        if not rotation:
            return tensors, values
        declaration = config(format="int8_tensorwise", convrot=True, convrot_groupsize=rotation)
        return tensors | declaration, unrotate(values, rotation)

    return make


def tiled(dtype, tile, sidecar="weight_scale", **settings):
    """int8 or fp8 in tiles of a fixed size, of which the last ones may be partial."""

    def make(rng, shape):
        codes = rng.integers(-128, 128, shape).astype(F32).astype(dtype)
        rows, columns = (np.arange(shape[axis]) // tile[axis] for axis in (-2, -1))
        grid = scales(rng, *shape[:-2], rows[-1] + 1, columns[-1] + 1)
        values = codes.astype(F32) * grid[..., rows[:, None], columns]
        if settings.get("convrot"):
            values = unrotate(values, settings["convrot_groupsize"])
        return {"weight": codes, sidecar: grid} | (config(**settings) if settings else {}), values

    return make


def swizzle(grid):
    *stack, rows, columns = grid.shape
    grid = np.pad(grid, [(0, 0)] * len(stack) + [(0, -rows % 128), (0, -columns % 4)])
    tiles = grid.reshape(-1, 4, 32, grid.shape[-1] // 4, 4)
    return tiles.transpose(0, 3, 2, 1, 4).reshape(grid.shape)


def padded(shape, block):
    return (*shape[:-2], *(extent + -extent % block for extent in shape[-2:]))


def groups(shape, size):
    return (*shape[:-1], shape[-1] // size)


def mxfp8(rng, shape):
    full = padded(shape, 32)
    codes = rng.normal(0, 50, full).astype(F32).astype(float8_e4m3fn)
    exponents = rng.integers(110, 125, groups(full, 32))
    values = codes.astype(F32) * spread(2.0 ** (exponents - 127), full)
    tensors = {"weight": codes, "weight_scale": swizzle(exponents.astype(np.uint8))}
    tensors |= config(format="mxfp8", orig_shape=shape)
    return tensors, values[..., : shape[-2], : shape[-1]]


def nvfp4(rng, shape):
    full = padded(shape, 16)
    nibbles = rng.integers(0, 16, full)
    grid = rng.uniform(1, 400, groups(full, 16)).astype(F32).astype(float8_e4m3fn)
    outer = scales(rng, *shape[:-2])
    smoothing = rng.uniform(0.5, 2, shape[-1]).astype(F32)
    values = e2m1(nibbles) * spread(outer[..., None, None] * grid.astype(F32), full)
    tensors = {
        "weight": pack(nibbles, high_first=True),
        "weight_scale": swizzle(grid.view(np.uint8)).view(float8_e4m3fn),
        "weight_scale_2": outer,
        "pre_quant_scale": smoothing,
    }
    tensors |= config(format="nvfp4", orig_shape=shape)
    return tensors, values[..., : shape[-2], : shape[-1]] * smoothing


def mxfp4(rng, shape):
    nibbles = rng.integers(0, 16, shape)
    exponents = rng.integers(115, 130, groups(shape, 32))
    tensors = {"weight": pack(nibbles), "weight_scale": exponents.astype(np.uint8)}
    return tensors | config(format="mxfp4"), e2m1(nibbles) * spread(2.0 ** (exponents - 127), shape)


def w4a4(rng, shape):
    codes = rng.integers(-8, 8, shape)
    rows = scales(rng, *shape[:-1])
    tensors = {"weight": pack(codes & 15).view(np.int8), "weight_scale": rows}
    tensors |= config(format="convrot_w4a4", convrot_groupsize=16)
    return tensors, unrotate(codes.astype(F32) * rows[..., None], 16)


def scale_to_int8(rng, levels):
    relative = rng.uniform(1, 20, groups(levels.shape, 16)).astype(F32).astype(float8_e4m3fn)
    rows = scales(rng, *levels.shape[:-1])
    lifted = np.clip(np.rint(levels.astype(F32) * spread(relative, levels.shape)), -127, 127)
    return {"weight_s_rel": relative, "weight_s_channel": rows}, lifted * rows[..., None]


def w4a8(rng, shape):
    nibbles = rng.integers(0, 16, shape)
    codebook = np.sort(rng.uniform(-8, 8, 16)).astype(F32)
    correction = scales(rng, *groups(shape, 16))
    tensors, values = scale_to_int8(rng, codebook[nibbles])
    tensors["weight"] = pack(nibbles).view(np.int8)
    tensors["weight_codebook"] = codebook
    tensors["weight_correction"] = correction.swapaxes(-1, -2)
    tensors |= config(format="asym_w4a8_int8", convrot_groupsize=16)
    return tensors, unrotate(values + spread(correction, shape), 16)


def bit_plane(fields, width):
    """Fields of `width` bits, the lowest column in the lowest bits of each byte."""
    bits = (fields[..., None] >> np.arange(width) & 1).astype(np.uint8)
    return np.packbits(bits.reshape(*fields.shape[:-1], -1), -1, bitorder="little")


def two_planes(low, top):
    """W3A8, W5A8 or W6A8, by the widths of the two parts of a code."""

    def make(rng, shape):
        bits = low + top
        codes = rng.integers(0, 2**bits, shape)
        levels = np.arange(2**bits) - 2 ** (bits - 1)
        if bits == 3:
            levels = np.sort(rng.uniform(-8, 8, 8)).astype(F32)
        tensors, values = scale_to_int8(rng, levels[codes])
        planes = [bit_plane(codes, low), bit_plane(codes >> low, top)]
        tensors["weight"] = np.concatenate(planes, -1).view(np.int8)
        if bits == 3:
            tensors["weight_codebook"] = levels
        return tensors | config(format=f"w{bits}a8_int8", convrot_groupsize=16), unrotate(
            values, 16
        )

    return make


def awq(rng, shape):
    nibbles = rng.integers(0, 16, shape)
    grid, zeros = (scales(rng, *groups(shape, 32)).astype(bfloat16) for _ in range(2))
    tensors = {
        "weight": pack(nibbles).view(np.int8),
        "weight_scale": grid.swapaxes(-1, -2),
        "weight_zeros": zeros.swapaxes(-1, -2),
    }
    values = (nibbles - 8).astype(F32) * spread(grid, shape) + spread(zeros, shape)
    return tensors | config(format="awq_w4a16", group_size=32), values


def bitsandbytes(kind, nested):
    def make(rng, shape):
        count = int(np.prod(shape))
        blocks = -(-count // 64)
        nibbles = rng.integers(0, 16, count + count % 2)
        levels = rng.uniform(-1, 1, 16).astype(F32)
        state = dict(quant_type=kind, blocksize=64, shape=shape)
        absmax = scales(rng, blocks)
        tensors = {"weight.absmax": absmax}
        if nested:
            codes = rng.integers(0, 256, blocks).astype(np.uint8)
            table, outer = rng.uniform(-1, 1, 256).astype(F32), scales(rng, -(-blocks // 256))
            absmax = table[codes] * np.repeat(outer, 256)[:blocks] + F32(0.25)
            state |= dict(nested_blocksize=256, nested_offset=0.25)
            tensors = {
                "weight.absmax": codes,
                "weight.nested_quant_map": table,
                "weight.nested_absmax": outer,
            }
        tensors["weight"] = pack(nibbles, high_first=True)[:, None]
        tensors["weight.quant_map"] = levels
        tensors[f"weight.quant_state.bitsandbytes__{kind}"] = json_blob(state)
        return tensors, (levels[nibbles[:count]] * np.repeat(absmax, 64)[:count]).reshape(shape)

    return make


def one_scale(*shape):
    return (1,) * len(shape)


def row_scales(*shape):
    return (*shape[:-1], 1)


def tile_scales(*shape):
    return (*shape[:-2], shape[-2] // 2, shape[-1] // 32)


# Name: (the word that togguf reports as the source, maker). N must be even, K a multiple of 32.
MAKERS = {
    "int8-scalar": ("int8", scaled(np.int8, one_scale, lambda *grid: ())),
    "int8-rows": ("int8", scaled(np.int8, row_scales)),
    "int8-rows-flat": ("int8", scaled(np.int8, row_scales, lambda *grid: grid[:-1])),
    "int8-tiles": ("int8", scaled(np.int8, tile_scales)),
    "int8-regular": ("int8-convrot", scaled(np.int8, row_scales, rotation=16)),
    "int8-sylvester": ("int8-convrot", scaled(np.int8, tile_scales, rotation=32)),
    "int8-rotated-across-tiles": (
        "int8-convrot",
        scaled(np.int8, lambda *shape: groups(shape, 8), rotation=16),
    ),
    "e4m3-rows": ("fp8-scaled", scaled(float8_e4m3fn, row_scales)),
    "e5m2-blocks": (
        "fp8-scaled",
        scaled(float8_e5m2, lambda *shape: groups(shape, 16), lambda *grid: (*grid, 1)),
    ),
    "int8-partial-tiles": (
        "int8",
        tiled(np.int8, (64, 64), format="int8_blockwise", group_size=64),
    ),
    "e4m3-partial-tiles": ("fp8-scaled", tiled(float8_e4m3fn, (48, 20), block_size=[48, 20])),
    "fine-grained": ("fp8-scaled", tiled(float8_e4m3fn, (2, 32), "weight_scale_inv")),
    "mxfp8": ("mxfp8", mxfp8),
    "nvfp4": ("nvfp4", nvfp4),
    "mxfp4": ("mxfp4", mxfp4),
    "w4a4": ("w4a4-convrot", w4a4),
    "w4a8": ("w4a8-convrot", w4a8),
    "w3a8": ("w3a8-convrot", two_planes(2, 1)),
    "w5a8": ("w5a8-convrot", two_planes(4, 1)),
    "w6a8": ("w6a8-convrot", two_planes(4, 2)),
    "awq": ("awq", awq),
    "nf4-nested": ("nf4", bitsandbytes("nf4", nested=True)),
    "fp4": ("fp4", bitsandbytes("fp4", nested=False)),
}


def in_gguf(tensors):
    """int8 and W4A4 layers as Q8_CR and Q4_CR store them: the tensors, and the metadata."""
    kept, metadata = {}, {}
    for name, tensor in tensors.items():
        if not name.endswith("comfy_quant"):
            kept[name] = tensor
            continue
        weight = name.removesuffix("comfy_quant") + "weight"
        settings = json.loads(tensor.tobytes())
        if settings["format"] == "convrot_w4a4":
            rows, pairs = tensors[weight].shape[-2:]
            settings |= dict(format="int4_cr", backing="w4a4", orig_shape=[rows, 2 * pairs])
        else:
            settings["weight_rotated"] = settings.get("convrot", False)
        metadata["comfy.gguf.quant." + weight] = json.dumps(settings)
    return kept, metadata


def layer(kind, shape, stem="blocks.0.proj.", seed=0):
    """The tensors of a layer under their full names, and its values."""
    tensors, values = MAKERS[kind][1](np.random.default_rng(seed), shape)
    return {stem + name: tensor for name, tensor in tensors.items()}, values
