"""Checks API keys, and issues and checks the tokens that stand in for them."""

import hashlib
import hmac
import logging
import time

import jwt

from voxwire.access.accounts import Account
from voxwire.base.errors import RequestError
from voxwire.config import DEFAULT_KEY, Config, KeyLimits

_log = logging.getLogger(__name__)

_ALGORITHM = "HS256"
_SAFE_SECRET_CHARS = 24


class Keyring:
    """Finds the account for a key or a token. A token is signed, not stored, so any replica can check it."""

    def __init__(self, config: Config) -> None:
        keys = config.all_keys
        self._accounts = {name: Account(name, key) for name, key in keys.items()}
        self._by_digest = {_digest(key.secret): self._accounts[name] for name, key in keys.items()}
        self._signing = {name: hmac.digest(key.secret.encode(), b"token", "sha256") for name, key in keys.items()}
        self._anyone = None if keys else Account(DEFAULT_KEY, KeyLimits())
        self.names, self.has_keys = list(keys) or [DEFAULT_KEY], bool(keys)
        for name in (name for name, key in keys.items() if len(key.secret) < _SAFE_SECRET_CHARS):
            _log.warning("the key %s is short enough to be guessed; make one with: openssl rand -hex 24", name)

    def identify(self, bearer: str | None, url_token: str | None) -> tuple[Account, bool]:
        """Return the account, and whether its key was sent. `url_token` is never a key, as URLs may be logged."""
        if self._anyone:
            return self._anyone, True
        if bearer and (account := self._by_digest.get(_digest(bearer))):
            return account, True
        if not (token := bearer or url_token):
            raise RequestError("unauthorized", "this server needs an API key: send Authorization: Bearer KEY")
        try:
            name = jwt.get_unverified_header(token)["kid"]
            jwt.decode(token, self._signing[name], [_ALGORITHM], {"require": ["exp"]})
        except jwt.ExpiredSignatureError as error:
            raise RequestError("unauthorized", "the token has expired: get another from POST /v1/tokens") from error
        except (jwt.PyJWTError, KeyError, RecursionError) as error:
            cause = "the API key or token is not one of this server's" if bearer else "?token= needs a valid token"
            raise RequestError("unauthorized", cause) from error
        return self._accounts[name], False

    def account(self, name: str) -> Account:
        """Return the account for callers who cannot send a key. If no key has that name, it is one with no limits."""
        return self._accounts.get(name) or self._anyone or Account(name, KeyLimits())

    def issue(self, account: Account, lifetime_s: int) -> tuple[str, int]:
        """Return a token and when it expires. A server with no keys issues them too, so that one page suits both."""
        expires_at, signing = int(time.time()) + lifetime_s, self._signing.get(account.name, bytes(32))
        return jwt.encode({"exp": expires_at}, signing, _ALGORITHM, {"kid": account.name}), expires_at


def _digest(secret: str) -> bytes:
    """Keys are looked up by their digest, so that the time a lookup takes reveals nothing about them."""
    return hashlib.sha256(secret.encode()).digest()
