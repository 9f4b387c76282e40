"""A build with -DTOGGUF_CURL=OFF."""

from support import report


def test_an_address_is_refused_with_the_reason():
    variables = {"HF_ENDPOINT": "http://127.0.0.1:0"}
    error = report("inspect", "hf://owner/name", status=1, env=variables)["error"]
    assert error["code"] == "unsupported" and "without libcurl" in error["message"]
