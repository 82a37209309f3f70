"""Signed tokens. Services hold only public keys, so none of them can make one."""

import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Literal

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, Field, ValidationError

ALGORITHM = "EdDSA"
# The fields of a task that a user may set only if their token says so.
GRANTS = ("network", "setup", "webhook")


class Caller(BaseModel, frozen=True, validate_by_name=True):
    """A token's claims."""

    role: Literal["operator", "service", "user"]
    user: str = Field(default="", alias="sub")
    workspaces: tuple[str, ...] = ()
    grants: tuple[str, ...] = ()
    id: str = Field(default="", alias="jti")
    issued: float = Field(default=0, alias="iat")
    expires: int | None = Field(default=None, alias="exp")

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()


def new_signing_key() -> str:
    return urlsafe_b64encode(Ed25519PrivateKey.generate().private_bytes_raw()).decode()


def public_key(signing_key: str) -> str:
    return urlsafe_b64encode(_private(signing_key).public_key().public_bytes_raw()).decode()


def sign(caller: Caller, signing_key: str, lifetime: timedelta | None = None) -> str:
    claims = caller.model_dump(by_alias=True, exclude_defaults=True)
    expiry = {} if lifetime is None else {"exp": int(time.time() + lifetime.total_seconds())}
    return jwt.encode(claims | expiry, _private(signing_key), ALGORITHM)


def verified(token: str, public_keys: Iterable[str]) -> Caller | None:
    """An expired token is returned too, so that its holder can be told. So is one from a clock that runs ahead."""
    for text in public_keys:
        key = Ed25519PublicKey.from_public_bytes(urlsafe_b64decode(text))
        with suppress(jwt.InvalidTokenError, ValidationError):
            return Caller.model_validate(
                jwt.decode(token, key, [ALGORITHM], {"verify_exp": False, "verify_iat": False})
            )
    return None


def claimed_user(token: str) -> str:
    with suppress(jwt.InvalidTokenError):
        return str(jwt.decode(token, options={"verify_signature": False}).get("sub", ""))
    return ""


def _private(signing_key: str) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(urlsafe_b64decode(signing_key))
