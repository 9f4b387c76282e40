"""Fixtures for inputs by address. Every server is on loopback.

Every test of an address must use `hub`, which points HF_ENDPOINT away from the real one.
"""

import json
import ssl
import subprocess

import pytest
from hub_server import Hub, Storage
from range_server import RangeServer
from support import save_safetensors, snapshot, togguf

REPOSITORY = f"hf://{Hub.name}"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Also moves to an empty working folder."""
    for name in ("hub", "web", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for name in ("HF_TOKEN", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "HF_HUB_DOWNLOAD_TIMEOUT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Storage(tmp_path / "hub") as storage, Hub(tmp_path / "hub", storage) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url + "/")
        yield server


@pytest.fixture
def web(tmp_path):
    with RangeServer(tmp_path / "web") as server:
        yield server


@pytest.fixture
def secure(tmp_path):
    """Serves the same folder as `web` over TLS, with a `certificate` that nobody trusts."""
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    options = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *options, *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with RangeServer(tmp_path / "web", tls=tls) as server:
        server.certificate = certificate
        yield server


def save_shards(folder, tensors, count):
    """Deals the tensors out in turn, so that a weight and its scale are in different files."""
    names = [f"model-{number + 1:05}-of-{count:05}.safetensors" for number in range(count)]
    places = {tensor: names[i % count] for i, tensor in enumerate(tensors)}
    for name in names:
        save_safetensors(folder / name, {k: v for k, v in tensors.items() if places[k] == name})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder / names[0]


def assert_same_as_local(local, *options):
    """The working folder holds what converting the local copy gives, and nothing else."""
    folder = local.parent / "from-local"
    folder.mkdir()
    togguf("convert", local, "-o", folder, *options)
    assert snapshot(".") == snapshot(folder) != {}
