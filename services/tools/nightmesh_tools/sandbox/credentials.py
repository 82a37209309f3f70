"""Keeping the credentials that set-up used out of its output and out of the files that it leaves."""

import base64
import mmap
import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from nightmesh_tools.workspaces.removal import sweep

SECRET_NAME = re.compile(r"auth|token|password|username|secret|client.cert|keyfile", re.IGNORECASE)
SECRET_VALUE_NAME = re.compile(r"(_auth|token|password)$", re.IGNORECASE)
# A proxy's address often has no scheme.
LOGIN = re.compile(r"(?:(?<=://)|^)([^/\s]+)@")
# A shorter secret could be an ordinary word, and masking that everywhere would break the installed packages.
MIN_DISTINCT_LENGTH = 12
MIN_SHOWN_LENGTH = 3


def without_login(text: str) -> str:
    return LOGIN.sub("", text)


class Secrets:
    def __init__(self, settings: Mapping[str, str], netrc: str = "") -> None:
        secrets = {value for name, value in settings.items() if SECRET_VALUE_NAME.search(name)}
        logins = {login for value in settings.values() for login in LOGIN.findall(value)}
        logins |= {":".join(pair) for pair in re.findall(r"login (.*) password (.*)", netrc)}
        for login in logins:
            password = login.partition(":")[2] or login
            secrets |= {password, unquote(password), base64.b64encode(unquote(login).encode()).decode()}
        in_output = {secret for secret in secrets if len(secret) >= MIN_SHOWN_LENGTH} | logins
        in_files = {secret for secret in secrets if len(secret) >= MIN_DISTINCT_LENGTH}
        in_files |= {f"{login}@" for login in logins}
        in_files |= {f"{name}={value}" for name, value in settings.items() if value and value in secrets}
        in_files |= {f"password {login.partition(':')[2]}" for login in logins if netrc}
        self._in_output = _longest_first(in_output)
        self._in_files = _longest_first(in_files)
        self.longest = max(map(len, self._in_output), default=0)

    def masked(self, output: bytes) -> bytes:
        for secret in self._in_output:
            output = output.replace(secret, b"*" * len(secret))
        return output

    def mask_in_files(self, *folders: Path) -> None:
        """A lock file, for one, may record an address with its password. No command may be running."""
        if not self._in_files:
            return
        for folder in folders:
            for path in _files_under(folder):
                self._mask_in_file(path)

    def _mask_in_file(self, path: Path) -> None:
        status = path.lstat()
        if not status.st_size:
            return
        owner_rights = stat.S_IRUSR | stat.S_IWUSR
        is_locked = status.st_mode & owner_rights != owner_rights
        if is_locked:
            path.chmod(status.st_mode | owner_rights)
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
            for secret in self._in_files:
                mask = re.sub(rb"[^@]", b"x", secret)
                position = content.find(secret, 0)
                while position >= 0:
                    content[position : position + len(secret)] = mask
                    position = content.find(secret, position + len(secret))
        if is_locked:
            path.chmod(status.st_mode)


def _longest_first(secrets: set[str]) -> list[bytes]:
    return sorted(map(os.fsencode, secrets), key=len, reverse=True)


def _files_under(folder: Path) -> Iterator[Path]:
    for name in sweep(folder, lambda _: True):
        if stat.S_ISREG((folder / name).lstat().st_mode):
            yield folder / name
