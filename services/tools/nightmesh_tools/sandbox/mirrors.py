"""The machine's package mirrors, proxy and certificates, as the variables and files that package managers read.

They come from the service's environment and from its user's pip, uv, npm, Go and cargo settings. So they are never part
of a task, and no credential passes through the harness or its ledger.
"""

import configparser
import json
import netrc
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from nightmesh.core.errors import MeshError, Reason
from nightmesh_tools.sandbox.credentials import SECRET_NAME, without_login

PIP_OPTIONS = """index-url extra-index-url find-links no-index trusted-host proxy cert client-cert constraint timeout
    default-timeout retries""".split()  # noqa: SIM905
NPM_OPTION = re.compile(r"(@[^:]+:)?registry|(https[-_])?proxy|noproxy|cafile|strict[-_]ssl|_auth|//.+", re.IGNORECASE)
GO_OPTIONS = ("GOPROXY", "GONOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB", "GOINSECURE")
CARGO_TABLES = ("source", "registries", "registry", "http")
INHERITED = re.compile(
    r"(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO"
    r"|UV_((DEFAULT_|EXTRA_)?INDEX(_\w+)?|FIND_LINKS|NO_INDEX|INSECURE_HOST|NATIVE_TLS|PYTHON_INSTALL_MIRROR)"
    r"|COREPACK_NPM_\w+|YARN_(REGISTRY|NPM_REGISTRY_SERVER|NPM_AUTH_TOKEN)|CARGO_(HTTP|REGISTRIES)_\w+"
)
# Variables that may name local files or folders, which the sandbox must then show.
NAMES_PATHS = re.compile(r"CERT|CA_BUNDLE|CAINFO|CAFILE|INDEX|FIND_LINKS|CONSTRAINT|GOPROXY", re.IGNORECASE)


@dataclass(frozen=True)
class Mirrors:
    variables: dict[str, str] = field(default_factory=dict)
    npmrc: dict[str, str] = field(default_factory=dict)
    netrc: str = ""
    cargo_config: str = ""  # holds no credential, since checks need it too

    def without_credentials(self) -> "Mirrors":
        return Mirrors(_public(self.variables), _public(self.npmrc), "", self.cargo_config)

    def local_paths(self) -> list[Path]:
        values = [value for name, value in (self.variables | self.npmrc).items() if NAMES_PATHS.search(name)]
        words = [word for value in values for word in (value, *re.split(r"[\s,|]+", value))]
        paths = [Path(unquote(urlsplit(word).path) if word.startswith("file://") else word) for word in words]
        # The pages of a Python index on disk link to the packages, which lie beside them.
        paths += [path.with_name(name) for path in paths if path.name == "simple" for name in ("files", "packages")]
        return sorted({path for path in paths if path.is_absolute() and os.path.exists(path)})  # noqa: PTH110

    def crate_folders(self) -> list[Path]:
        """Cargo builds straight from a local source, so checks must see it too."""
        sources = tomllib.loads(self.cargo_config).get("source", {}).values()
        paths = [Path(source[key]) for source in sources for key in ("directory", "local-registry") if key in source]
        return [path for path in paths if path.is_absolute()]

    def write_files(self, home: Path) -> None:
        if self.npmrc:
            (home / ".npmrc").write_text("".join(f"{name}={value}\n" for name, value in self.npmrc.items()))
        if self.netrc:
            (home / ".netrc").touch(mode=0o600)
            (home / ".netrc").write_text(self.netrc)


def read_mirrors() -> Mirrors:
    home = Path.home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    cargo_config, cargo_tokens = _cargo(Path(os.environ.get("CARGO_HOME") or home / ".cargo"))
    variables = _pip(home, config) | _go(config) | cargo_tokens | _uv(config)
    variables |= {name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)}
    npmrc = _npm(home)
    if registry := npmrc.get("registry"):
        variables.setdefault("COREPACK_NPM_REGISTRY", registry.rstrip("/"))
    logins = _netrc(home, " ".join([*variables.values(), *npmrc.values()]))
    return Mirrors(variables, npmrc, logins, cargo_config)


def _public(settings: dict[str, str]) -> dict[str, str]:
    return {name: without_login(value) for name, value in settings.items() if not SECRET_NAME.search(name)}


@contextmanager
def _reading(path: Path) -> Iterator[str]:
    """The file's text, which is empty if there is none. An error never quotes it: the line may hold a password."""
    try:
        yield path.read_text(encoding="utf-8-sig") if os.path.isfile(path) and os.access(path, os.R_OK) else ""  # noqa: PTH113
    except (ValueError, configparser.Error, netrc.NetrcParseError):
        raise MeshError(Reason.BAD_SETTING, f"{path} cannot be parsed.", "Correct it, and run again.") from None


def _pip(home: Path, config: Path) -> dict[str, str]:
    system = [Path(folder, "pip/pip.conf") for folder in os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")]
    files = [*system, Path("/etc/pip.conf"), home / ".pip/pip.conf", config / "pip/pip.conf"]
    if chosen := os.environ.get("PIP_CONFIG_FILE"):
        files = [] if chosen == os.devnull else [*files, Path(chosen)]
    parser = configparser.RawConfigParser(strict=False)
    for path in files:
        with _reading(path) as text:
            parser.read_string(text)
    options: dict[str, str] = {}
    for section in filter(parser.has_section, ("global", "install")):
        options |= {name.replace("_", "-"): " ".join(value.split()) for name, value in parser.items(section)}
    variables = {}
    for option in PIP_OPTIONS:
        name = "PIP_" + option.upper().replace("-", "_")
        if value := os.environ.get(name) or options.get(option):
            variables[name] = os.path.expanduser(value)  # noqa: PTH111
    return variables


def _uv(config: Path) -> dict[str, str]:
    settings: dict[str, Any] = {}
    for path in (Path("/etc/uv/uv.toml"), config / "uv/uv.toml"):
        with _reading(path) as text:
            settings |= tomllib.loads(text)
    indexes = {"UV_DEFAULT_INDEX": list[str](), "UV_INDEX": list[str]()}
    for index in settings.get("index", []):
        url = f"{index['name']}={index['url']}" if "name" in index else index["url"]
        if not index.get("explicit"):
            indexes["UV_DEFAULT_INDEX" if index.get("default") else "UV_INDEX"].append(url)
    variables = {name: " ".join(urls) for name, urls in indexes.items()}
    variables["UV_INDEX_URL"] = settings.get("index-url", "")
    variables["UV_EXTRA_INDEX_URL"] = " ".join(settings.get("extra-index-url", []))
    variables["UV_NATIVE_TLS"] = "true" if settings.get("native-tls") else ""
    return {name: value for name, value in variables.items() if value}


def _npm(home: Path) -> dict[str, str]:
    prefix = "npm_config_"
    inherited = {
        name[len(prefix) :].lower(): value for name, value in os.environ.items() if name.lower().startswith(prefix)
    }
    with _reading(Path(inherited.get("userconfig") or home / ".npmrc")) as text:
        lines = [line.partition("=") for line in text.splitlines()]
    options = {name.strip(): os.path.expandvars(value.strip().strip("\"'")) for name, _, value in lines}
    options |= {name.replace("_proxy", "-proxy").replace("_ssl", "-ssl"): value for name, value in inherited.items()}
    return {name: value for name, value in options.items() if NPM_OPTION.fullmatch(name)}


def _go(config: Path) -> dict[str, str]:
    with _reading(Path(os.environ.get("GOENV") or config / "go/env")) as text:
        written = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
    return {name: value for name in GO_OPTIONS if (value := os.environ.get(name) or written.get(name))}


def _cargo(cargo_home: Path) -> tuple[str, dict[str, str]]:
    """Its settings for registries, as TOML, and the variables that hold their tokens and its proxy."""
    lines = {}
    variables = {}
    for name in ("config", "config.toml", "credentials", "credentials.toml"):
        with _reading(cargo_home / name) as text:
            document = tomllib.loads(text)
        for keys, value in _leaves({table: document[table] for table in CARGO_TABLES if table in document}):
            if keys == ("registry", "token"):
                continue  # crates.io needs it only to publish
            if keys[-1] == "token" or keys in (("http", "proxy"), ("http", "cainfo")):
                variables["_".join(("cargo", *keys)).upper().replace("-", "_")] = str(value)
            elif not SECRET_NAME.search(keys[-1]):
                lines[".".join(map(json.dumps, keys))] = without_login(json.dumps(value, ensure_ascii=False))
    return "".join(f"{key} = {value}\n" for key, value in lines.items()), variables


def _leaves(table: dict[str, Any], keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, (*keys, key))
        else:
            yield (*keys, key), value


def _netrc(home: Path, addresses: str) -> str:
    """Only the logins for hosts that are named as mirrors."""
    hosts = set(re.findall(r"://(?:[^/\s]*@)?([\w.-]+)", addresses))
    path = Path(os.environ.get("NETRC") or home / ".netrc")
    with _reading(path) as text:
        logins = netrc.netrc(path).hosts if text and hosts else {}
    return "".join(
        f"machine {host} login {logins[host][0]} password {logins[host][2]}\n" for host in sorted(hosts & set(logins))
    )
