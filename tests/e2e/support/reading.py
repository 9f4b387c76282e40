"""Helpers for the tests of input formats: decode a file, or check that it is refused."""

import tempfile
from pathlib import Path

from support import load_safetensors, report


def decode(source, **options):
    """Converts to F32, and returns the tensors and the report."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "out.safetensors"
        document = report("convert", source, "-o", output, "-t", "f32", **options)
        return load_safetensors(output), document


def assert_refused(source, code, *words, **options):
    """Checks the error's code, that its message has these words, and that nothing is written."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "out.gguf"
        error = report("convert", source, "-o", output, "-t", "f32", status=1, **options)["error"]
        assert not list(Path(folder).iterdir())
    assert error["code"] == code, error
    for word in words:
        assert str(word) in error["message"], error
