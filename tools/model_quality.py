#!/usr/bin/env python3
"""Puts weights quantized by togguf and by ggml back into three models, and compares output errors.

The error is the KL divergence of the next-token distribution for the two language models, and the
relative squared error of the last hidden state for the vision model. The table gives togguf's
divided by ggml's: below 1 is better. Needs torch and transformers, and downloads the models.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import transformers
from quantizers import Ggml, Togguf, add_common_options

TEXT = """The ferry left the harbour an hour late, because the tide had turned before the last
lorry was aboard. Most of the passengers stayed below, drinking tea and complaining about the price
of sandwiches, but a girl in a yellow coat stood at the rail and counted the islands as they passed.
Her grandfather had kept the lighthouse on the seventh, until it was automated in 1987. He used to
say that weather is the only news worth reading. Economists disagree about why the fishing towns
declined: some blame quotas, others the railway, which closed in the same decade. To estimate the
depth of a channel, multiply the speed of sound in water by half the time that an echo takes to
return. "Are we nearly there?" asked her brother, who had eaten three apples and lost a shoe. The
captain, meanwhile, was explaining to a journalist from Madrid how the new engines burn less fuel,
and why nobody had yet been trained to repair them. By evening the wind had dropped, the gulls had
gone home, and a thin moon hung over the hills like a clipping from a fingernail."""


@dataclass
class Workload:
    matrices: list[torch.Tensor]  # views of its linear layers' weights, a row for each output
    run: Callable[[], torch.Tensor]
    output_error: Callable[[torch.Tensor, torch.Tensor], float]


def divergence(logits: torch.Tensor, expected: torch.Tensor) -> float:
    p, q = expected.double().log_softmax(-1), logits.double().log_softmax(-1)
    return float((p.exp() * (p - q)).sum(-1).mean())


def squared_error(output: torch.Tensor, expected: torch.Tensor) -> float:
    return float((output - expected).square().sum() / expected.square().sum())


def matrices_of(*parts: torch.nn.Module) -> list[torch.Tensor]:
    layers = [layer for part in parts for layer in part.modules()]
    linear = [layer.weight.data for layer in layers if isinstance(layer, torch.nn.Linear)]
    return linear + [layer.weight.data.T for layer in layers if type(layer).__name__ == "Conv1D"]


def load_t5(name: str) -> Workload:
    model = transformers.T5ForConditionalGeneration.from_pretrained(name).eval()
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    prompt, continuation = tokens.tensor_split([64], dim=1)
    matrices = matrices_of(model.encoder, model.decoder)
    return Workload(matrices, lambda: model(prompt, labels=continuation).logits, divergence)


def load_gpt2(name: str) -> Workload:
    model = transformers.GPT2LMHeadModel.from_pretrained(name).eval()
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    return Workload(matrices_of(model.transformer), lambda: model(tokens).logits, divergence)


def load_vit(name: str) -> Workload:
    model = transformers.ViTModel.from_pretrained(name, add_pooling_layer=False).eval()
    # Noise whose spectrum falls off like a photograph's.
    noise = torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    frequency = torch.fft.fftfreq(224)
    image = torch.fft.ifft2(torch.fft.fft2(noise) / (frequency[:, None].hypot(frequency) + 0.004))
    pixels = (image.real / image.real.std() / 2).clamp(-1, 1)
    return Workload(matrices_of(model), lambda: model(pixels).last_hidden_state, squared_error)


MODELS = {
    "google/flan-t5-base": load_t5,
    "google/vit-base-patch16-224": load_vit,
    "openai-community/gpt2": load_gpt2,
}


def mean_output_error(
    workload: Workload,
    expected: torch.Tensor,
    options: argparse.Namespace,
    round_trip: Callable[[np.ndarray], np.ndarray],
) -> float:
    """The mean over the draws. Each shifts the columns further, so that they form other blocks."""
    chosen = workload.matrices[:: options.every]
    originals = [matrix.contiguous().clone() for matrix in chosen]
    errors = []
    for shift in range(0, 5 * options.draws, 5):
        for matrix, original in zip(chosen, originals, strict=True):
            shifted = round_trip(original.roll(shift, 1).numpy())
            matrix.copy_(torch.from_numpy(shifted).roll(-shift, 1))
        errors.append(workload.output_error(workload.run(), expected))
    for matrix, original in zip(chosen, originals, strict=True):
        matrix.copy_(original)
    return float(np.mean(errors))


def round_trip_by(
    quantizer: Togguf | Ggml, ggml: Ggml, type_name: str
) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: ggml.dequantize(type_name, quantizer.quantize(type_name, x), x.shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    parser.add_argument(
        "--every", type=int, default=5, help="quantize every Nth matrix, as ggml is slow"
    )
    parser.add_argument("--draws", type=int, default=1, help="more take longer, with less noise")
    options = parser.parse_args()
    togguf, ggml = Togguf(options.build, options.effort), Ggml(options.ggml)
    transformers.logging.set_verbosity_error()
    torch.set_grad_enabled(False)

    shares: dict[str, list[float]] = {type_name: [] for type_name in options.types}
    for name, load in MODELS.items():
        workload = load(name)
        expected = workload.run()
        print(f"\n{name}\n{'':8}{'togguf':>12}{'ggml':>12}{'share':>8}")
        for type_name in options.types:
            trips = (round_trip_by(quantizer, ggml, type_name) for quantizer in (togguf, ggml))
            ours, theirs = (mean_output_error(workload, expected, options, trip) for trip in trips)
            shares[type_name].append(ours / theirs)
            print(f"{type_name:8}{ours:12.3e}{theirs:12.3e}{ours / theirs:8.3f}", flush=True)
    print("\nmean share")
    for type_name, of_models in shares.items():
        print(f"{type_name:8}{np.mean(of_models):8.3f}")


if __name__ == "__main__":
    main()
