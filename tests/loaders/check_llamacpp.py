#!/usr/bin/env python3
"""Checks that llama.cpp computes from togguf's F32 files what transformers does from their source.

Each case of llamacpp_models.py is a small model with random weights. Both give logits for the same
tokens, or the encoder's output for T5. Needs torch and transformers.
"""

import argparse
import copy
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from llamacpp_models import CASES, VOCABULARY, Case, Config
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TOKENS = np.random.default_rng(0).integers(0, VOCABULARY, 40).tolist()
TOLERANCE = 1e-4
# llama.cpp looks GELU up in a table of F16.
GELU_TOLERANCE = 5e-3
# How far a case's feature must move the results.
SMALLEST_EFFECT = 0.02


def build(case: Case, values: Config) -> Any:
    """The model, with weights that depend only on its shapes and that make every layer count."""
    config = transformers.AutoConfig.for_model(**copy.deepcopy(values))
    # Only this implementation caps Gemma 2's attention.
    model = getattr(transformers, case.auto_class).from_config(config, attn_implementation="eager")
    generator = torch.Generator().manual_seed(1)
    for name, weight in model.named_parameters():
        weight.normal_(0, weight.shape[-1] ** -0.5 if weight.ndim > 1 else 0.2, generator=generator)
        if "norm" in name and not config.model_type.startswith("gemma"):
            weight += 1
        # T5 does not scale its attention, and leaves that to the weights.
        if name.endswith("SelfAttention.q.weight"):
            weight *= config.d_kv**-0.5
        if "relative_attention_bias" in name:
            weight *= 2
    return model.eval()


def compute(model: Any) -> np.ndarray:
    tokens = torch.tensor([TOKENS])
    if "t5" in model.config.model_type:
        return np.asarray(model.encoder(tokens).last_hidden_state[0])
    return np.asarray(model(tokens).logits[0])


def distance(result: np.ndarray, expected: np.ndarray) -> float:
    """The relative error of the worst token."""
    errors = np.linalg.norm(result - expected, axis=1) / np.linalg.norm(expected, axis=1)
    return float(errors.max())


def save(case: Case, model: Any, folder: Path) -> None:
    model.save_pretrained(folder, save_original_format=not case.as_loaded)
    if not case.rewritten:
        values = case.config | case.feature | {"architectures": [type(model).__name__]}
        (folder / "config.json").write_text(json.dumps(values))
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    pieces = {piece: number for number, piece in enumerate([*alphabet, "<|endoftext|>", "ab"])}
    tokenizer = Tokenizer(models.BPE(pieces, [("a", "b")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|endoftext|>"}))


def convert(togguf: Path, case: Case, folder: Path) -> str:
    """Writes FOLDER.gguf and verifies it, and returns togguf's errors."""
    options: list[str | Path] = ["--runtime", "llamacpp", "--strict"]
    if case.auto_class == "AutoModelForSeq2SeqLM":
        options += ["--allow", "embeddings-only"]
    if case.policy:
        options += ["--policy", folder / "policy.json"]
        (folder / "policy.json").write_text(json.dumps(case.policy))
    output = f"{folder}.gguf"
    commands: list[list[str | Path]] = [
        ["convert", folder, "-t", "f32", "-o", output, "--force"],
        ["verify", output, "--source", folder],
    ]
    for command in commands:
        result = subprocess.run([togguf, *command, *options], capture_output=True, text=True)
        if result.returncode != 0:
            return result.stderr
    return ""


def prepare(togguf: Path, case: Case, folder: Path) -> tuple[np.ndarray, str]:
    """What transformers computes, and why the case has failed already, if it has."""
    model = build(case, case.config | case.feature)
    expected = compute(model)
    if case.feature and not case.rewritten:
        effect = distance(compute(build(case, case.config)), expected)
        if effect < SMALLEST_EFFECT:
            return expected, f"its feature changes the results by only {effect:.1e}"
    save(case, model, folder)
    return expected, convert(togguf, case, folder)


def check(togguf: Path, library: Path, cases: list[Case], work: Path) -> int:
    """Prints a line for each case, and returns the number that failed."""
    prepared = {case.name: prepare(togguf, case, work / case.name) for case in cases}
    files = [work / f"{name}.gguf" for name, (_, fault) in prepared.items() if not fault]
    runner = Path(__file__).with_name("llamacpp_run.py")
    tokens = ",".join(map(str, TOKENS))
    subprocess.run([sys.executable, runner, library, tokens, *files], check=False)
    failures = 0
    for name, (expected, fault) in prepared.items():
        result = work / f"{name}.gguf.npy"
        if not fault and not result.exists():
            fault = "llama.cpp refuses the file, or has stopped at an earlier one"
        error = float("nan") if fault else distance(np.load(result), expected)
        passed = error <= (GELU_TOLERANCE if "gemma" in name or "t5" in name else TOLERANCE)
        failures += not passed
        print(f"{'ok  ' if passed else 'FAIL'} {name}: {fault.strip() or f'{error:.1e}'}")
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--togguf", type=Path, default=Path("build/togguf"))
    parser.add_argument("--library", type=Path, required=True, help="the path of libllama")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the files")
    parser.add_argument("cases", nargs="*", help="the starts of the names of some cases")
    arguments = parser.parse_args()
    cases = [case for case in CASES if case.name.startswith(tuple(arguments.cases or [""]))]
    if not cases:
        parser.error("no case has such a name")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as temporary:
        failures = check(
            arguments.togguf, arguments.library, cases, arguments.keep or Path(temporary)
        )
    print(f"{len(cases) - failures} of {len(cases)} models give the same results in llama.cpp")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
