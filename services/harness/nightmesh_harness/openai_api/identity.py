"""Whose memory a request reaches."""

from collections.abc import Mapping

import jwt

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.server.access import caller

# Open WebUI sends these with ENABLE_FORWARD_USER_INFO_HEADERS, or the last alone if it has been given a key.
ACCOUNT_HEADERS = ("X-OpenWebUI-User-Id", "X-OpenWebUI-User-Email")
ACCOUNT_TOKEN_HEADER = "X-OpenWebUI-User-Jwt"


def user_of(headers: Mapping[str, str], named_in_body: str | None, default_user: str) -> str:
    """Empty if the request names nobody. A front end's header wins over the body, which its users can edit."""
    if owner := caller.get().user:
        return named_in_body or owner  # any other name is refused when the call is authorized
    return _forwarded_account(headers) or named_in_body or default_user


def _forwarded_account(headers: Mapping[str, str]) -> str:
    account = next((headers[name] for name in ACCOUNT_HEADERS if headers.get(name)), "")
    if not account and (token := headers.get(ACCOUNT_TOKEN_HEADER)):
        try:
            # The caller may name any user already, so a signature would add nothing.
            account = str(jwt.decode(token, options={"verify_signature": False})["sub"])
        except (jwt.InvalidTokenError, KeyError, UnicodeError):
            raise MeshError(Reason.BAD_REQUEST, f"{ACCOUNT_TOKEN_HEADER} names no user.", "Give it a `sub`.") from None
    require(account.isprintable(), "The forwarded account is not text.", "Send it as UTF-8.")
    return account
