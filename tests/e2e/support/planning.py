"""Small models for the tests of the policy, and helpers that plan and convert them."""

import zlib

import ml_dtypes
import numpy as np
from support import Gguf, json_blob, notice_codes, report, save_safetensors, weights

BF16 = ml_dtypes.bfloat16
DENOISER = "model.diffusion_model."


def tensors(shapes, dtype=BF16, prefix=""):
    """Random tensors of the given shapes, each seeded by its name."""
    return {
        prefix + name: weights(zlib.crc32(name.encode()), *shape).astype(dtype)
        for name, shape in shapes.items()
    }


def int8(name, rows, columns, **config):
    """An int8 layer with a scale for each row; `name` ends in ".weight"."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return {
        name: rng.integers(-128, 128, (rows, columns), np.int8),
        name + "_scale": rng.uniform(1e-3, 2e-3, (rows, 1)).astype(np.float32),
        name.removesuffix("weight") + "comfy_quant": json_blob(
            {"format": "int8_tensorwise"} | config
        ),
    }


def tiny(*layers):
    """The shapes of layers that are there only because a model without them is incomplete."""
    return {f"{layer}.weight": (2, 32) for layer in layers}


REST_OF_FLUX = tiny(
    "txt_in",
    "time_in.in_layer",
    "time_in.out_layer",
    "final_layer.adaLN_modulation.1",
    "final_layer.linear",
)
FLUX = {
    **REST_OF_FLUX,
    "img_in.weight": (256, 64),
    "img_in.bias": (256,),
    "double_blocks.0.img_attn.qkv.weight": (192, 256),
    "double_blocks.0.img_attn.proj.weight": (64, 256),
    "double_blocks.0.img_attn.proj.bias": (64,),
    "double_blocks.0.img_mlp.2.weight": (64, 256),
    "final_layer.linear.weight": (64, 256),
}
QKV, PROJ, DOWN = (
    f"double_blocks.0.img_{name}.weight" for name in ("attn.qkv", "attn.proj", "mlp.2")
)

T5_KEY = "encoder.block.0.layer.0.SelfAttention.k.weight"
T5_DOWN = "encoder.block.0.layer.1.DenseReluDense.wo.weight"
T5 = {
    "shared.weight": (96, 256),
    T5_KEY: (64, 256),
    "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight": (32, 64),
    T5_DOWN: (64, 256),
    "encoder.final_layer_norm.weight": (256,),
}
CLIP_FC = "text_model.encoder.layers.0.mlp.fc1.weight"
CLIP = {
    CLIP_FC: (64, 256),
    "text_model.embeddings.position_embedding.weight": (77, 256),
    "text_model.final_layer_norm.weight": (32,),
    **tiny("text_model.embeddings.token_embedding"),
}
VAE = {
    "decoder.conv_in.weight": (16, 16, 3, 3),
    "decoder.conv_in.bias": (16,),
    "decoder.mid_block.attentions.0.to_q.weight": (64, 256),
}
UNET_CONV = "input_blocks.1.0.in_layers.2.weight"
UNET = {
    "input_blocks.0.0.weight": (64, 4, 3, 3),
    UNET_CONV: (32, 32, 3, 3),
    "input_blocks.1.1.transformer_blocks.0.attn1.to_q.weight": (64, 320),
    **tiny("time_embed.0", "time_embed.2", "output_blocks.0.0.emb_layers.1", "out.2"),
}


def all_in_one():
    return (
        tensors(FLUX, prefix=DENOISER)
        | tensors(T5, prefix="text_encoders.t5xxl.transformer.")
        | tensors(CLIP, np.float16, prefix="text_encoders.clip_l.transformer.")
        | tensors(VAE, np.float32, prefix="vae.")
    )


def saved(folder, model, metadata=None):
    """The path of a model, which is saved first if it is a dict of tensors."""
    if not isinstance(model, dict):
        return model
    return save_safetensors(folder / "model.safetensors", model, metadata)


class Plan:
    """The JSON of a conversion with one output."""

    def __init__(self, document):
        self.document = document
        self.output = document["outputs"][0]
        self.entries = {entry["name"]: entry for entry in self.output["tensors"]}
        self.types = {name: entry["type"] for name, entry in self.entries.items()}
        self.dropped = {dropped["name"] for dropped in document["dropped"]}
        self.codes = notice_codes(document)

    def notice(self, code):
        (found,) = (notice for notice in self.document["notices"] if notice["code"] == code)
        return found


def plan(folder, model, *options):
    return Plan(report("convert", saved(folder, model), "-o", f"{folder}/out/", "-n", *options))


def convert(folder, model, *options, name="out.gguf"):
    """Returns the plan and the file."""
    document = report("convert", saved(folder, model), "-o", folder / name, "--force", *options)
    return Plan(document), Gguf(folder / name)


def refusal(folder, model, *options, status=1):
    """The error of a conversion that fails, and leaves no output."""
    output = folder / "refused.gguf"
    document = report("convert", saved(folder, model), "-o", output, *options, status=status)
    assert not output.exists()
    return document["error"]
