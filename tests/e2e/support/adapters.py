"""Makes the layers of adapters, and merges them with numpy in float64.

A layer is a dict from suffix to tensor. Each maker returns one, and the update that it stands for.
"""

import numpy as np
from support import load_safetensors, report, save_safetensors


def normal(rng, *shape):
    return (rng.standard_normal(shape) * 0.1).astype(np.float32)


def flat(tensor):
    return np.asarray(tensor, np.float64).reshape(len(tensor), -1)


def tucker(core, left, right):
    return np.einsum("ij...,in,jk->nk...", np.float64(core), flat(left), flat(right))


def lora(rng, shape, rank=3, alpha=2.0, up="lora_up.weight", down="lora_down.weight"):
    layer = {up: normal(rng, shape[0], rank), down: normal(rng, rank, *shape[1:])}
    update = (flat(layer[up]) @ flat(layer[down])).reshape(shape)
    if alpha is None:
        return layer, update
    return layer | {"alpha": np.float32(alpha)}, update * alpha / rank


def peft(rng, shape, rank=3):
    """Without an alpha."""
    return lora(rng, shape, rank, None, "lora_B.weight", "lora_A.weight")


def lora_with_core(rng, shape):
    up, down = normal(rng, shape[0], 2, 1, 1), normal(rng, 2, shape[1], 1, 1)
    core = normal(rng, 2, 2, *shape[2:]) * 10
    layer = {"lora_up.weight": up, "lora_down.weight": down, "lora_mid.weight": core}
    return layer, tucker(core, flat(up).T, down)


def lycoris_product(rng, name, shape, core=None):
    if core is None:
        left, right = normal(rng, shape[0], 2), normal(rng, 2, int(np.prod(shape[1:])))
        return {f"{name}_a": left, f"{name}_b": right}, (flat(left) @ right).reshape(shape)
    layer = {f"{name}_a": normal(rng, 2, shape[0]), f"{name}_b": normal(rng, 2, shape[1])}
    layer[core] = normal(rng, 2, 2, *shape[2:]) * 10
    return layer, tucker(layer[core], layer[f"{name}_a"], layer[f"{name}_b"])


def loha(rng, shape, cores=False):
    first, one = lycoris_product(rng, "hada_w1", shape, "hada_t1" if cores else None)
    second, other = lycoris_product(rng, "hada_w2", shape, "hada_t2" if cores else None)
    return first | second | {"alpha": np.float32(100)}, one * other * 50


def lokr(rng, shape, outer=(2, 2), factored=(), core=None):
    """`factored` names those of w1 and w2 that are products."""
    shapes = {"w1": outer, "w2": (shape[0] // outer[0], shape[1] // outer[1], *shape[2:])}
    layer, factors = {"alpha": np.float32(7)}, []
    for name, extents in shapes.items():
        if name in factored:
            tensors, factor = lycoris_product(
                rng, f"lokr_{name}", extents, core if name == "w2" else None
            )
        else:
            factor = normal(rng, *extents)
            tensors = {f"lokr_{name}": factor}
        layer |= tensors
        factors.append(flat(factor))
    return layer, np.kron(*factors).reshape(shape) * (3.5 if factored else 1)


def difference(rng, shape):
    update = normal(rng, *shape)
    return {"diff": update}, update


def magnitudes(rng, shape, kind):
    """DoRA's tensor, of the kind "rows", "columns" or "peft"."""
    ones = (1,) * (len(shape) - 2)
    extents = {"rows": (shape[0], 1, *ones), "columns": (1, shape[1], *ones), "peft": shape[:1]}
    suffix = "lora_magnitude_vector" if kind == "peft" else "dora_scale"
    return {suffix: rng.uniform(0.5, 1.5, extents[kind]).astype(np.float32)}


def merged(weight, layer, update, strength=1.0):
    weight = np.asarray(weight, np.float64)
    updated, others = weight + update, tuple(range(1, weight.ndim))
    if "lora_magnitude_vector" in layer:
        norms = np.sqrt((updated**2).sum(others, keepdims=True))
        updated = updated * layer["lora_magnitude_vector"].reshape(norms.shape) / (norms + 2**-23)
    elif "dora_scale" in layer:
        by_row = len(layer["dora_scale"]) == len(weight)
        squares, axes = (weight**2, others) if by_row else (updated**2, (0, *others[1:]))
        norms = np.sqrt(squares.sum(axes, keepdims=True))
        updated = updated * layer["dora_scale"] / (norms + 2**-23)
    return weight + strength * (updated - weight)


def keyed(layers):
    """The tensors of an adapter, from its layers by stem."""
    return {f"{stem}.{k}": tensor for stem, layer in layers.items() for k, tensor in layer.items()}


def save_adapter(path, layers, metadata=None):
    return save_safetensors(path, keyed(layers), metadata)


def merge(folder, source, *adapters, options=(), **more):
    """Converts to F32 safetensors. Returns the tensors and the report."""
    output = folder / "merged.safetensors"
    arguments = [f"--lora={adapter}" for adapter in adapters]
    document = report("convert", source, *arguments, "-tf32", "-fo", output, *options, **more)
    return load_safetensors(output), document


def assert_close(values, expected, name=""):
    assert values.shape == expected.shape, name
    assert np.abs(values - expected).max() <= 1e-5 * np.abs(expected).max(), name


def assert_merged(tensors, base, changed):
    """Every tensor that is not among `changed` must be exactly the base's."""
    assert set(tensors) == set(base)
    for name, values in tensors.items():
        if name in changed:
            assert_close(values, changed[name], name)
        else:
            assert np.array_equal(values, np.float32(base[name])), name
