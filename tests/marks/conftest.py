import pytest

from voxwire.backends.catalog import load_backend
from voxwire.config import Config


@pytest.fixture(scope="package")
def piper():
    backend = load_backend(Config(model="piper", engine={"threads": 1}))
    shut_down, backend.shut_down = backend.shut_down, lambda: None  # One server after another uses it.
    yield backend
    shut_down()
