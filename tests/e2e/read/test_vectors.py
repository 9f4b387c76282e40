"""The conformance vectors: small checkpoints from the real producers, with their right values."""

import numpy as np
import pytest
from support import Gguf, corpus, load_safetensors, togguf

FOLDER = corpus("vectors")
EXPECTED = ".expected.safetensors"
CASES = sorted(path.name.removesuffix(EXPECTED) for path in FOLDER.glob("*" + EXPECTED))
# These may differ in rounding, since togguf adds or multiplies in another order than the producer.
INEXACT = ("convrot", "quarot", "header_", "block3d", "w4a8", "w6a8", "embedding", "sharded")


def source_of(case):
    endings = (".safetensors", ".safetensors.index.json", ".pt", ".pth", ".ckpt")
    return next(path for ending in endings if (path := FOLDER / (case + ending)).exists())


def without_prefix(tensors):
    return {name.removeprefix("model.diffusion_model."): item for name, item in tensors.items()}


def test_no_case_is_missing():
    assert len(CASES) == 54


@pytest.mark.parametrize("case", CASES)
def test_case_gives_its_expected_values(case, tmp_path):
    togguf("convert", source_of(case), tmp_path / "out.gguf", "-t", "f32")
    written = without_prefix(Gguf(tmp_path / "out.gguf").tensors)
    expected = without_prefix(load_safetensors(FOLDER / (case + EXPECTED)))
    assert written.keys() == expected.keys()
    tolerance = 1e-5 if any(word in case for word in INEXACT) else 0
    for name, right in expected.items():
        right = np.atleast_1d(right)
        values = np.atleast_1d(written[name].values).astype(np.float32)
        assert values.shape == right.shape, name
        bound = tolerance * np.abs(right).max(axis=-1, keepdims=True, initial=0)
        assert (np.abs(values - right) <= bound).all(), name
