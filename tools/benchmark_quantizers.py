#!/usr/bin/env python3
"""Compares the speed and the error of togguf's quantizers with ggml's, on one core, in one run.

Errors are RMS errors relative to ggml's, of values that ggml decoded: below zero is better. For a
set of matrices the table gives their mean and the worst of them.
"""

import argparse
import time
from pathlib import Path

import ml_dtypes  # noqa: F401 (registers BF16 with NumPy)
import numpy as np
from quantizers import Ggml, Togguf, add_common_options, magnitude_weights, synthetic_matrices
from safetensors import safe_open

Matrices = dict[str, np.ndarray]


def sample_matrices(path: Path, rows: int) -> Matrices:
    """Evenly spaced rows of each matrix that every type can hold."""
    matrices = {}
    with safe_open(path, "numpy") as checkpoint:
        for name in checkpoint.keys():  # noqa: SIM118
            shape = checkpoint.get_slice(name).get_shape()
            if len(shape) == 2 and shape[0] >= rows and shape[1] % 256 == 0:
                sample = checkpoint.get_tensor(name)[:: shape[0] // rows][:rows]
                matrices[name] = np.ascontiguousarray(sample, np.float32)
    if not matrices:
        raise SystemExit(f"{path} has no matrix whose rows are a multiple of 256 long")
    return matrices


def nanoseconds_per_value(
    quantizers: list[Togguf | Ggml], type_name: str, matrix: np.ndarray
) -> list[float]:
    """The best of several runs each, alternating so that both see the same machine load."""
    best = [np.inf, np.inf]
    for _ in range(5):
        for index, quantizer in enumerate(quantizers):
            start = time.perf_counter_ns()
            quantizer.quantize(type_name, matrix)
            best[index] = min(best[index], (time.perf_counter_ns() - start) / matrix.size)
    return best


def print_speeds(togguf: Togguf, ggml: Ggml, types: list[str], matrices: Matrices) -> None:
    values = np.concatenate([matrix.ravel() for matrix in matrices.values()]).reshape(-1, 256)
    matrix = np.ascontiguousarray(values[:: max(1, len(values) // 1024)])
    print(f"\n{'speed':8}{'togguf':>10}{'ggml':>10}{'ratio':>8}   (ns per value)")
    for type_name in types:
        ours, theirs = nanoseconds_per_value([togguf, ggml], type_name, matrix)
        print(f"{type_name:8}{ours:10.2f}{theirs:10.2f}{theirs / ours:8.1f}", flush=True)


def error_changes(
    togguf: Togguf, ggml: Ggml, type_name: str, matrix: np.ndarray, importance_spread: float
) -> list[float]:
    """togguf's error against ggml's, in percent: unweighted, then weighted by magnitude.

    Both are also weighted by the importance, if there is one.
    """
    random = np.random.default_rng(matrix.shape[1])
    by_column = np.asarray(random.lognormal(0, importance_spread, matrix.shape[1]), np.float32)
    importance = by_column if importance_spread else None
    squares = []
    for quantizer in (togguf, ggml):
        blocks = quantizer.quantize(type_name, matrix, importance)
        error = ggml.dequantize(type_name, blocks, matrix.shape).astype(np.float64) - matrix
        squares.append(error**2 * by_column)
    tiny = np.finfo(np.float64).tiny
    sums = [[(s * w).sum() + tiny for s in squares] for w in (1, magnitude_weights(matrix))]
    return [100 * (np.sqrt(ours / theirs) - 1) for ours, theirs in sums]


def print_errors(
    togguf: Togguf, ggml: Ggml, options: argparse.Namespace, title: str, matrices: Matrices
) -> None:
    print(f"\n{title}, {len(matrices)} matrices")
    print(f"{'error':8}{'plain':>10}{'weighted':>10}{'worst':>10}")
    for type_name in options.types:
        changes = {
            name: error_changes(togguf, ggml, type_name, matrix, options.importance)
            for name, matrix in matrices.items()
        }
        worst = max(changes, key=lambda name: max(changes[name]))
        figures = [*np.mean(list(changes.values()), axis=0), max(changes[worst])]
        print(f"{type_name:8}" + "".join(f"{x:+8.2f} %" for x in figures), worst, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    parser.add_argument("models", nargs="*", type=Path, help="safetensors files; else synthetic")
    parser.add_argument("--rows", type=int, default=64, help="how many to take of each matrix")
    parser.add_argument(
        "--importance",
        type=float,
        default=0,
        metavar="SIGMA",
        help="give both a log-normal importance matrix of this spread, and weigh errors by it",
    )
    parser.add_argument("--only", choices=["speed", "error"])
    options = parser.parse_args()

    togguf, ggml = Togguf(options.build, options.effort), Ggml(options.ggml)
    sets = {str(path): sample_matrices(path, options.rows) for path in options.models}
    sets = sets or {"synthetic": dict(synthetic_matrices(options.rows))}
    if options.only != "error":
        print_speeds(togguf, ggml, options.types, next(iter(sets.values())))
    if options.only != "speed":
        for title, matrices in sets.items():
            print_errors(togguf, ggml, options, title, matrices)


if __name__ == "__main__":
    main()
