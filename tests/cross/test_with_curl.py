"""A release's own libcurl and TLS library."""

import pytest
from served import REPOSITORY, assert_same_as_local
from support import report, save_sample, togguf

pytestmark = pytest.mark.usefixtures("hub")


def test_a_file_of_a_repository(hub):
    local = save_sample(hub.commit() / "é 1.safetensors", "int8")
    togguf("convert", f"{REPOSITORY}/{local.name}", "-j", 4)
    assert_same_as_local(local)


def test_certificates_are_checked(secure):
    address = f"{secure.url}/{save_sample(secure.root / 'a.safetensors').name}"
    assert "certificate" in report("inspect", address, status=1)["error"]["message"]
    togguf("inspect", address, env={"SSL_CERT_FILE": str(secure.certificate)})
