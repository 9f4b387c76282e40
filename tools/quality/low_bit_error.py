#!/usr/bin/env python3
"""Compares togguf's low-bit formats with comfy-kitchen's quantizers, on the layers of a real model.

For each format it prints the relative RMSE of the weights, and the squared error of the model's
last hidden state, with activations in F32. The importance matrix comes from other inputs than those
that are scored: other texts, or other crops of the same photographs.
 Needs torch, transformers and comfy-kitchen, and for a ViT scikit-image.
"""

import argparse
import random
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import safetensors.torch
import torch
import transformers
from comfy_kitchen.tensor import QuantizedTensor
from text_encoder_error import PROMPTS

Tensors = dict[str, torch.Tensor]
# comfy-kitchen's layout for each type, and its options.
LAYOUTS: dict[str, tuple[str, dict[str, Any]]] = {
    **{f"w{bits}a8-convrot": ("AsymW4A8Int8Layout", {"bits": bits}) for bits in (6, 5, 4, 3)},
    "w4a4-convrot": ("TensorCoreConvRotW4A4Layout", {}),
    "nvfp4": ("TensorCoreNVFP4Layout", {}),
    "mxfp8": ("TensorCoreMXFP8Layout", {}),
    "int8-convrot": ("TensorWiseINT8Layout", {"per_channel": True, "convrot": True}),
}
# These come with scikit-image.
PHOTOGRAPHS = (
    "astronaut coffee hubble_deep_field camera brick chelsea rocket coins clock moon grass"
)


def crops(seed: int) -> Iterator[Tensors]:
    import skimage.data

    chance = random.Random(seed)
    for name in PHOTOGRAPHS.split():
        image = torch.from_numpy(getattr(skimage.data, name)()).float() / 127.5 - 1
        image = image.permute(2, 0, 1) if image.dim() == 3 else image.expand(3, -1, -1)
        for _ in range(2):
            side = int(min(image.shape[1:]) * chance.uniform(0.4, 0.8))
            top, left = (chance.randrange(extent - side) for extent in image.shape[1:])
            part = image[None, :, top : top + side, left : left + side]
            yield {"pixel_values": torch.nn.functional.interpolate(part, 224, mode="bilinear")}


def inputs_for(name: str, model: Any, half: int) -> list[Tensors]:
    if model.main_input_name == "pixel_values":
        return list(crops(half))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    passages = [" ".join(topics[key].split()) for key in sorted(topics)][half::8]
    texts = [*PROMPTS[half::2], *passages]
    return [tokenizer(text, return_tensors="pt", truncation=True, max_length=160) for text in texts]


def rotation_of(weight: torch.Tensor) -> int:
    return 256 if weight.shape[1] % 256 == 0 else 64


class Subject:
    """A model, with its linear layers under names that togguf quantizes without a family."""

    def __init__(self, name: str, folder: Path) -> None:
        is_t5 = "t5" in transformers.AutoConfig.from_pretrained(name).model_type
        auto = transformers.T5EncoderModel if is_t5 else transformers.AutoModel
        self.model = auto.from_pretrained(name).float().eval()
        modules = self.model.named_modules()
        linear = [m for key, m in modules if isinstance(m, torch.nn.Linear) and "pooler" not in key]
        self.layers = {f"blocks.{i}.proj.weight": layer for i, layer in enumerate(linear)}
        self.original = {key: layer.weight.data for key, layer in self.layers.items()}
        self.folder, self.inputs = folder, inputs_for(name, self.model, 1)
        safetensors.torch.save_file(self.original, folder / "source.safetensors")
        self.save_importance(inputs_for(name, self.model, 0))
        self.expected = self.run(self.original)

    def save_importance(self, inputs: list[Tensors]) -> None:
        """In llama.cpp's older format."""
        sums = {layer: torch.zeros(layer.in_features) for layer in self.layers.values()}

        def add(layer: torch.nn.Linear, arguments: tuple[torch.Tensor]) -> None:
            sums[layer] += arguments[0].flatten(0, -2).square().sum(0)

        hooks = [layer.register_forward_pre_hook(add) for layer in sums]
        for batch in inputs:
            self.model(**batch)
        for hook in hooks:
            hook.remove()
        content = struct.pack("<i", len(sums))
        for key, layer in self.layers.items():
            content += struct.pack(f"<i{len(key)}sii", len(key), key.encode(), 1, layer.in_features)
            content += sums[layer].numpy().tobytes()
        (self.folder / "imatrix.dat").write_bytes(content)

    def run(self, weights: Tensors) -> list[torch.Tensor]:
        for key, layer in self.layers.items():
            layer.weight.data = weights[key]
        return [self.model(**batch).last_hidden_state for batch in self.inputs]

    def errors(self, weights: Tensors) -> tuple[float, float]:
        """The mean over the layers, and the mean over the inputs."""
        layers = [(weights[key] - w).norm() / w.norm() for key, w in self.original.items()]
        pairs = zip(self.run(weights), self.expected, strict=True)
        outputs = [(found - right).square().sum() / right.square().sum() for found, right in pairs]
        return float(torch.stack(layers).mean()), float(torch.stack(outputs).mean())

    def by_kitchen(self, type_name: str) -> Tensors:
        layout, options = LAYOUTS[type_name]
        weights = {}
        for key, weight in self.original.items():
            group = {"convrot_groupsize": rotation_of(weight)} if "convrot" in type_name else {}
            weights[key] = QuantizedTensor.from_float(
                weight, layout, **options, **group
            ).dequantize()
        return weights

    def by_togguf(self, program: Path, type_name: str, *options: str) -> Tensors:
        convert = [str(program.resolve()), "convert", "--arch", "generic", "-fq", "-o"]
        for arguments in (
            ["quantized.safetensors", "source.safetensors", "-t", type_name, "--verify", *options],
            ["decoded.safetensors", "quantized.safetensors", "-t", "f32"],
        ):
            subprocess.run([*convert, *arguments], cwd=self.folder, check=True)
        return safetensors.torch.load((self.folder / "decoded.safetensors").read_bytes())


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="such as google/flan-t5-base or google/vit-base-patch16-224")
    parser.add_argument("--types", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[2] / "build/togguf")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        subject = Subject(arguments.model, Path(folder))
        print("| Type | Weights | Of comfy-kitchen's | Output, of its | With importance |")
        print("|---|--:|--:|--:|--:|")
        for name in arguments.types:
            theirs = subject.errors(subject.by_kitchen(name))
            plain = subject.errors(subject.by_togguf(arguments.program, name))
            options = [] if name == "mxfp8" else ["--imatrix", "imatrix.dat"]
            weighted = subject.errors(subject.by_togguf(arguments.program, name, *options))
            print(
                f"| `{name}` | {plain[0]:.4f} | {plain[0] / theirs[0]:.3f} "
                f"| {plain[1] / theirs[1]:.2f} | {weighted[1] / theirs[1]:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
