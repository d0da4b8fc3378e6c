import logging

import pytest

from tests.support.keys import Authority


@pytest.fixture(autouse=True)
def every_log(caplog):
    caplog.set_level(logging.DEBUG)


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.fixture
def tls(bank, authority):
    """A manifest's `tls`, with its files beside the manifest of the API `quotes`."""
    certificate, key = authority.issue("first")
    for name, text in {"ca": authority.certificate, "certificate": certificate, "key": key}.items():
        bank.write(f"apis/quotes/{name}.pem", text)
    return {name: f"file:{name}.pem" for name in ("ca", "certificate", "key")}
