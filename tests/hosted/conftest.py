from tests.production.conftest import tls

__all__ = ["tls"]
