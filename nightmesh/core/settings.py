"""Reading `NIGHTMESH_*` variables. Each service declares its own in its `settings.py`; an unknown name is an error."""

import importlib
import os
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from nightmesh.core.errors import MeshError, Reason, did_you_mean
from nightmesh.core.tls import Tls

PREFIX = "NIGHTMESH_"

Service = Literal["inference", "memory", "tools", "harness"]
SERVICES: tuple[Service, ...] = get_args(Service)


def _split_like_path(value: Any) -> Any:
    return [part for part in value.split(os.pathsep) if part] if isinstance(value, str) else value


def _split_at_commas(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Folders = Annotated[list[Folder], NoDecode, BeforeValidator(_split_like_path)]
Keys = Annotated[list[Annotated[str, Field(pattern=r"^[\w-]{43}=$")]], NoDecode, BeforeValidator(_split_at_commas)]
Addresses = Annotated[list[str], NoDecode, BeforeValidator(_split_at_commas)]
Url = Annotated[str, Field(pattern=r"^https?://")]


class CommonSettings(BaseSettings, Tls):
    """What both a client and a service read."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, extra="ignore")

    home: Folder = Path("~/.nightmesh")
    token: SecretStr | None = None

    @property
    def plain_token(self) -> str | None:
        return self.token.get_secret_value() if self.token else None


class ClientSettings(CommonSettings):
    address: str | None = None


class StoreSettings(CommonSettings):
    """Where memory and the harness keep their state: in Redis, or else in SQLite under `home`."""

    redis_url: SecretStr | None = None
    redis_prefix: str = Field(default="nightmesh", pattern=r"^[^{}]+$")


SettingsT = TypeVar("SettingsT", bound=CommonSettings)


def variable(field: str) -> str:
    return PREFIX + field.upper()


def settings_class(service: Service) -> type[Any]:
    module = importlib.import_module(f"nightmesh_{service}.settings")
    kind: type[Any] = getattr(module, f"{service.title()}Settings")
    return kind


def known_variables() -> set[str]:
    """Every variable that a client or any service reads. They may share one environment, so each accepts them all."""
    owners: list[type[BaseSettings]] = [ClientSettings, *map(settings_class, SERVICES)]
    return {variable(field) for owner in owners for field in owner.model_fields}


def load_settings(kind: type[SettingsT]) -> SettingsT:
    given = {name for name in os.environ if name.startswith(PREFIX)}
    for name in sorted(given - set(map(variable, kind.model_fields))):
        known = known_variables()  # it imports the other services' settings, so it is called only when needed
        if name not in known:
            hint = did_you_mean(name, sorted(known), "Unset it.")
            raise MeshError(Reason.BAD_SETTING, f"{name} is not a setting.", hint)
    try:
        return kind()
    except ValidationError as error:
        problem = error.errors()[0]
        subject = variable(str(problem["loc"][0])) if problem["loc"] else "Settings"
        message = problem["msg"].removeprefix("Value error, ")
        raise MeshError(Reason.BAD_SETTING, f"{subject}: {message}.", "See docs/settings.md.") from None
