"""The remote mesh that `nightmesh login` chose. While it is saved, clients use it in place of the local one."""

import getpass
from pathlib import Path

from pydantic import ValidationError

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.settings import ClientSettings, Service, load_settings
from nightmesh.core.tls import Tls
from nightmesh.security.tokens import claimed_user

FILE_NAME = "profile.json"


class Profile(Tls):
    addresses: dict[Service, str]
    token: str


def read_profile(home: Path) -> Profile | None:
    if not (path := home / FILE_NAME).exists():
        return None
    try:
        return Profile.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise MeshError(Reason.BAD_SETTING, f"{path}: {error.errors()[0]['msg']}.", "Run `nightmesh login`.") from None


def default_user() -> str:
    """The one that the token is for, or else the login."""
    settings = load_settings(ClientSettings)
    profile = None if settings.address else read_profile(settings.home)
    return claimed_user(profile.token if profile else settings.plain_token or "") or getpass.getuser()
