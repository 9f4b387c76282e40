#!/usr/bin/env python3
"""Measures what each type does to the output of a real text encoder, google/flan-t5-base.

The model is converted with togguf, read back with gguf-py and run by transformers in F32, so the
only error is that of the stored weights. Prints a Markdown table. Needs torch and transformers.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np
import torch
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer, T5EncoderModel

MODEL = "google/flan-t5-base"
TYPES = ("BF16", "Q8_0", "Q6_K", "Q4_K_M", "Q4_0")
CONVROT_TYPES = ("BF16", "Q8_0")
PROMPTS = (
    "a red fox asleep in fresh snow",
    "a blue cube on top of a yellow sphere",
    "three green apples and two pears in a wooden bowl",
    "a neon sign that reads OPEN ALL NIGHT",
    "portrait of an old fisherman, side light, 85mm lens",
    "an astronaut riding a horse across a salt flat",
    "a watercolour of a harbour town at dawn",
    "a cat to the left of a dog, both wearing scarves",
    "isometric pixel art of a tiny ramen shop",
    "macro photograph of dew on a spider web",
    "a glass teapot with a storm inside it",
    "an empty classroom with no chairs",
    "a child's crayon drawing of a purple submarine",
    "aerial view of rice terraces after rain",
    "a brass robot repairing a grandfather clock",
    "black and white street photo, long shadows, a lone cyclist",
    "a birthday cake with the number 47 in white icing",
    "a library carved into the trunk of a giant tree",
    "a woman in a green coat holding an orange umbrella",
    "blueprint of a steam locomotive with labelled parts",
    "the camera pans slowly over a desert as a sandstorm rises",
    "a slow piano ballad with brushed drums and a breathy voice",
    "a tall giraffe standing behind a small red car",
    "oil painting of lemons on a striped cloth, thick brush strokes",
    "a lighthouse seen through a rain-streaked window",
    "a chess board where the white queen has just fallen over",
    "paper cut-out diorama of a whale under a sailing boat",
    "a market stall selling spices, shallow depth of field, warm evening light",
    "two hands tying a knot in a thick rope, close up, natural skin texture",
    "a poster for a jazz festival with the title Blue Hours in tall serif letters",
    "a snowy mountain village at night, smoke rising from the chimneys, an aurora above the "
    "ridge and a frozen lake in the foreground that mirrors the lights",
    "a cluttered workshop in which a grey-haired woman solders a circuit board while a parrot "
    "watches from a shelf of jars, each holding screws of a different size",
)


def convert(togguf: str, source: Path, output: Path, type_name: str) -> dict[str, torch.Tensor]:
    command = [togguf, "convert", str(source), "-o", str(output), "--force", "--verify", "-q"]
    subprocess.run([*command, "--text-encoder-type", type_name], check=True)
    return {
        tensor.name: torch.from_numpy(np.array(gguf.dequantize(tensor.data, tensor.tensor_type)))
        for tensor in gguf.GGUFReader(output).tensors
        if tensor.name.endswith(".weight")
    }


@torch.no_grad()
def encode(model: T5EncoderModel, tokens: dict[str, torch.Tensor]) -> torch.Tensor:
    return model(**tokens).last_hidden_state.double() * tokens["attention_mask"][..., None]


def weight_error(weights: dict[str, torch.Tensor], original: dict[str, torch.Tensor]) -> float:
    """The mean relative RMSE of the linear layers."""
    errors = [
        float((weights[name] - tensor).norm() / tensor.norm())
        for name, tensor in original.items()
        if ".block." in name and tensor.dim() == 2 and "relative_attention_bias" not in name
    ]
    return sum(errors) / len(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--togguf", default="build/togguf", help="the program")
    arguments = parser.parse_args()

    folder = Path(snapshot_download(MODEL, allow_patterns=["model.safetensors", "*.json"]))
    cases = [(name, name, False) for name in TYPES]
    cases += [(f"int8 ConvRot to {name}", name, True) for name in CONVROT_TYPES]

    model = T5EncoderModel.from_pretrained(folder).float().eval()
    original = {name: tensor.detach().clone() for name, tensor in model.named_parameters()}
    tokens = AutoTokenizer.from_pretrained(folder)(list(PROMPTS), padding=True, return_tensors="pt")
    expected = encode(model, tokens)

    print("| Stored as | Weights' RMSE | Mean cosine | Worst prompt | Worst token |")
    print("|---|---:|---:|---:|---:|")
    for title, type_name, through_convrot in cases:
        with tempfile.TemporaryDirectory() as scratch:
            source = folder / "model.safetensors"
            if through_convrot:
                command = [arguments.togguf, "convert", str(source), "-q", "-t", "int8-convrot"]
                source = Path(scratch, "convrot.safetensors")
                subprocess.run([*command, "-o", str(source)], check=True)
            weights = convert(arguments.togguf, source, Path(scratch, "t5.gguf"), type_name)
        for name, parameter in model.named_parameters():
            parameter.data = weights[name]
        output = encode(model, tokens)
        by_prompt = torch.cosine_similarity(output.flatten(1), expected.flatten(1))
        by_token = torch.cosine_similarity(output, expected, dim=2)[tokens["attention_mask"] > 0]
        print(
            f"| {title} | {weight_error(weights, original):.2%} | {by_prompt.mean():.5f} "
            f"| {by_prompt.min():.5f} | {by_token.min():.4f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
