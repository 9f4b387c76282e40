"""Small text encoders and denoisers under the names of other layouts."""

import struct

import numpy as np
from planning import tensors


def linears(*names, rows=8, columns=32):
    shapes = {f"{name}.weight": (rows, columns) for name in names}
    return shapes | {f"{name}.bias": (rows,) for name in names}


def swapped(values):
    return np.concatenate(np.split(values, 2)[::-1])


DOUBLE, SINGLE = "transformer_blocks.0.", "single_transformer_blocks.0."

SD3_LAYERS = {
    "x_embedder.proj": ["pos_embed.proj"],
    "final_layer.adaLN_modulation.1": [swapped, "norm_out.linear"],
    "joint_blocks.0.x_block.attn.qkv": [f"{DOUBLE}attn.to_{part}" for part in "qkv"],
    "joint_blocks.0.x_block.attn2.qkv": [f"{DOUBLE}attn2.to_{part}" for part in "qkv"],
    "joint_blocks.0.context_block.attn.qkv": [f"{DOUBLE}attn.add_{part}_proj" for part in "qkv"],
    "joint_blocks.0.context_block.adaLN_modulation.1": [DOUBLE + "norm1_context.linear"],
    "joint_blocks.1.x_block.adaLN_modulation.1": ["transformer_blocks.1.norm1.linear"],
    "joint_blocks.1.context_block.adaLN_modulation.1": [
        swapped,
        "transformer_blocks.1.norm1_context.linear",
    ],
}


def sources_of(layers, **shape):
    names = [name for sources in layers.values() for name in sources if not callable(name)]
    # Sorted, as in a real file: k comes before q.
    return tensors(dict(sorted(linears(*names, **shape).items())))


LAYER = "model.layers.0."

Q, K, V = (f"{LAYER}self_attn.{part}_proj.weight" for part in "qkv")

LLAMA = {
    "model.embed_tokens.weight": (16, 256),
    LAYER + "post_attention_layernorm.weight": (256,),
    Q: (256, 256),
    K: (64, 256),
    V: (64, 256),
}

Q_NORM = {LAYER + "self_attn.q_norm.weight": (8,)}

GEMMA = LLAMA | {LAYER + "post_feedforward_layernorm.weight": (256,), "model.norm.weight": (256,)}


def sentencepiece(pieces):
    """The protocol buffer of (text, score, kind) pieces, followed by a field of another kind."""
    content = b""
    for text, score, kind in pieces:
        piece = b"\x0a%c%s\x15" % (len(text.encode()), text.encode()) + struct.pack("<f", score)
        piece += b"\x18%c" % kind if kind != 1 else b""
        content += b"\x0a%c%s" % (len(piece), piece)
    return np.frombuffer(content + b"\x12\x02\x18\x02", np.uint8)
