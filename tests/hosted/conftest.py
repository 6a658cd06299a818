import pytest

from tests.doubles import FakeBackend
from tests.production.conftest import tls

__all__ = ["tls"]


@pytest.fixture
def backend():
    """With few slots, since each server warms up on all of them."""
    return FakeBackend(slots=4)
