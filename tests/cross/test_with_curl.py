"""A release's own libcurl and TLS library."""

import pytest
from served import REPOSITORY, assert_same_as_local
from support import PROGRAM, report, save_sample, togguf

pytestmark = pytest.mark.usefixtures("hub")


def test_a_file_of_a_repository(hub):
    local = save_sample(hub.commit() / "é 1.safetensors", "int8")
    togguf("convert", f"{REPOSITORY}/{local.name}", "-j", 4)
    assert_same_as_local(local)


@pytest.fixture
def address(secure):
    return f"{secure.url}/{save_sample(secure.root / 'a.safetensors').name}"


def test_a_certificate_from_another_authority_is_refused(address):
    variables = {"SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt"}
    assert "certificate" in report("inspect", address, status=1, env=variables)["error"]["message"]


def test_the_systems_authorities_decide(address, secure):
    # libcurl leaves this check to Windows, and Wine accepts a certificate that nobody trusts.
    if PROGRAM[0] == "wine":
        pytest.skip("Wine does not check certificates")
    assert "certificate" in report("inspect", address, status=1)["error"]["message"]
    togguf("inspect", address, env={"SSL_CERT_FILE": str(secure.certificate)})
