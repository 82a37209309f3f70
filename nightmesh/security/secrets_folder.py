"""The operator's folder of secrets, and the files that hand a deployment its share of them."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import yaml

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.files import save_atomically
from nightmesh.core.settings import SERVICES
from nightmesh.security import certificates
from nightmesh.security.tokens import Caller, new_signing_key, public_key, sign

NAMESPACE = "nightmesh"
# Services accept the previous key, the current one and the next, so replicas on either side of a rotation agree.
KEYS = 3
CURRENT = 1
ISSUED = "issued-tokens"
IN_CLUSTER = [name for service in SERVICES for name in (service, f"{service}.{NAMESPACE}.svc")]
HOSTS = [*IN_CLUSTER, f"*.tools.{NAMESPACE}.svc", "localhost", "127.0.0.1"]


@dataclass(frozen=True)
class SecretsFolder:
    folder: Path

    def fill(self, *, rotate: bool = False, hosts: Sequence[str] = ()) -> None:
        """Makes what is missing. Passwords and the authority are kept, and the certificate is renewed."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        keys = self._kept("signing-keys", "\n".join(new_signing_key() for _ in range(KEYS))).split()
        if rotate:
            keys = [*keys[1:], new_signing_key()]
            self._write("signing-keys", "\n".join(keys))
        self._write("operator-token", self.token(Caller(role="operator")))
        values = {name: self._kept(name, secrets.token_urlsafe(32)) for name in ("redis-password", "grafana-password")}
        values |= {"token-keys": ",".join(map(public_key, keys)), "service-token": self.token(Caller(role="service"))}
        lines = (f"{name.upper().replace('-', '_')}={value}\n" for name, value in values.items())
        self._write("compose.env", "".join(lines))
        documents = [_secret("nightmesh", values), _secret("nightmesh-tls", self._certify(hosts))]
        self._write("kubernetes.yaml", yaml.safe_dump_all(documents))

    def token(self, caller: Caller, lifetime: timedelta | None = None) -> str:
        path = self.folder / "signing-keys"
        if not path.exists():
            raise MeshError(Reason.FILE_NOT_FOUND, f"There are no keys in {self.folder}.", "Run `nightmesh secrets`.")
        return sign(caller, path.read_text().split()[CURRENT], lifetime)

    def issue(self, user: str, workspaces: Sequence[str], grants: Sequence[str], lifetime: timedelta) -> str:
        """A user's token. Its claims are recorded, so that it can be listed, but the token itself is not."""
        now = time.time()
        caller = Caller(
            role="user",
            sub=user,
            workspaces=tuple(workspaces),
            grants=tuple(grants),
            jti=secrets.token_hex(8),
            iat=now,
            exp=int(now + lifetime.total_seconds()),
        )
        signed = self.token(caller)
        (self.folder / ISSUED).touch(mode=0o600)
        with (self.folder / ISSUED).open("a", encoding="utf-8") as record:
            record.write(caller.model_dump_json() + "\n")
        return signed

    def issued(self) -> list[Caller]:
        path = self.folder / ISSUED
        return [Caller.model_validate_json(line) for line in path.read_bytes().splitlines()] if path.exists() else []

    def _certify(self, hosts: Sequence[str]) -> dict[str, str]:
        names = list(dict.fromkeys([*self._kept("hosts", "\n".join(HOSTS)).split(), *hosts]))
        authority = self._kept("ca.key", certificates.new_key())
        files = {"ca.crt": self._kept("ca.crt", certificates.of_authority(authority))}
        for holder, own_names in (("tls", names), ("client", [])):
            key = self._kept(f"{holder}.key", certificates.new_key())
            certificate = certificates.issue(key, own_names, authority)
            files |= {f"{holder}.key": key, f"{holder}.crt": certificate}
            self._write(f"{holder}.crt", certificate)
        self._write("hosts", "\n".join(names))
        return {name: files[name] for name in ("ca.crt", "tls.crt", "tls.key")}

    def _kept(self, name: str, fresh: str) -> str:
        """The file's text. If there is no such file, `fresh` is written to it first."""
        if not (self.folder / name).exists():
            self._write(name, fresh)
        return (self.folder / name).read_text().strip()

    def _write(self, name: str, text: str) -> None:
        save_atomically(self.folder / name, text.encode())


def _secret(name: str, values: dict[str, str]) -> dict[str, object]:
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}
