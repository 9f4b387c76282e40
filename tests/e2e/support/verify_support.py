"""Small models for the tests of `verify`, and helpers that damage a file and list its faults."""

import gguf
from planning import REST_OF_FLUX
from support import report, weights

QKV = "double_blocks.0.img_attn.qkv.weight"
FLUX = {
    **{name: weights(0, *shape) for name, shape in REST_OF_FLUX.items()},
    "img_in.weight": weights(1, 256, 64),
    "double_blocks.0.img_attn.proj.weight": weights(2, 256, 256),
    "double_blocks.0.img_attn.proj.bias": weights(3, 256),
    QKV: weights(4, 768, 256),
}
T5 = {
    "shared.weight": weights(5, 64, 256),
    "encoder.block.0.layer.0.SelfAttention.k.weight": weights(6, 256, 256),
    "encoder.block.0.layer.1.DenseReluDense.wo.weight": weights(7, 256, 256),
    "encoder.final_layer_norm.weight": weights(8, 256),
}


def stored_data(path, name):
    """The tensor's data, mapped so that changing it changes the file."""
    return next(t.data for t in gguf.GGUFReader(path, "r+").tensors if t.name == name)


def faults(path, *options):
    """Expects verification to fail, and returns the first message of each kind of fault."""
    document = report("verify", path, *options, status=3)
    assert document["ok"] is False
    errors = [notice for notice in document["notices"] if notice["level"] == "error"]
    return {notice["code"]: notice["message"] for notice in reversed(errors)}
