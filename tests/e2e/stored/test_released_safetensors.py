"""The int8 and fp8 files that released versions wrote still open. See released.py."""

import numpy as np
import pytest
import released as r
from reading import decode
from scaled_layers import layer_of, quantized_names
from support import load_safetensors, togguf


@pytest.mark.parametrize("name", r.SCALED_FILES)
def test_it_verifies_and_decodes_whole(tmp_path, name):
    togguf("verify", r.FOLDER / name, "--source", r.save_scaled_source(tmp_path))
    stored, (decoded, _) = load_safetensors(r.FOLDER / name), decode(r.FOLDER / name)
    assert decoded.keys() == r.SCALED_SOURCE.keys() and quantized_names(stored)
    for key, values in decoded.items():
        expected = layer_of(stored, key).values if key in quantized_names(stored) else stored[key]
        np.testing.assert_allclose(values, np.float64(expected), atol=1e-6)
