"""Makes a cluster's Secrets from inside it. The Helm chart runs this before each install and upgrade.

The operator's folder of secrets is kept in the Secret `nightmesh-operator`, which no service can read.
"""

import argparse
import os
import ssl
import sys
import tempfile
from base64 import b64decode, b64encode
from pathlib import Path

import httpx
import yaml

from nightmesh.core.settings import SERVICES
from nightmesh.security.secrets_folder import SecretsFolder

OPERATOR_SECRET = "nightmesh-operator"
SERVICES_SECRET = "nightmesh"


class Secrets:
    """The Secrets of the pod's own namespace, reached with its service account."""

    def __init__(self, account: Path) -> None:
        self.namespace = (account / "namespace").read_text()
        server = httpx.URL(
            scheme="https",
            host=os.environ["KUBERNETES_SERVICE_HOST"],
            port=int(os.environ["KUBERNETES_SERVICE_PORT"]),
        )
        self._client = httpx.Client(
            base_url=server.join(f"/api/v1/namespaces/{self.namespace}/secrets/"),
            headers={"Authorization": f"Bearer {(account / 'token').read_text()}"},
            verify=ssl.create_default_context(cafile=account / "ca.crt"),
            timeout=60,
            trust_env=False,
        )

    def read(self, name: str) -> dict[str, str]:
        """A Secret that does not exist is empty."""
        response = self._client.get(name)
        if response.status_code == httpx.codes.NOT_FOUND:
            return {}
        data = response.raise_for_status().json().get("data", {})
        return {key: b64decode(value).decode() for key, value in data.items()}

    def write(self, name: str, values: dict[str, str]) -> None:
        # Unlike a POST, an apply has the name in its path, so the Role can be limited to these names.
        data = {key: b64encode(value.encode()).decode() for key, value in values.items()}
        response = self._client.patch(
            name,
            json={"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data},
            params={"fieldManager": "nightmesh", "force": "true"},
            headers={"Content-Type": "application/apply-patch+yaml"},
        )
        response.raise_for_status()


def make_secrets(secrets: Secrets, rotation: str, hosts: list[str]) -> str:
    """Keeps what exists, and rotates the signing key once for each new `rotation`. Returns a line for the log."""
    kept = secrets.read(OPERATOR_SECRET)
    if "signing-keys" not in kept and secrets.read(SERVICES_SECRET):
        if rotation:
            sys.exit("The signing keys are not in the cluster. Rotate them with `nightmesh secrets --rotate`.")
        return "The Secrets were made outside the cluster, and are left as they are."

    rotate = bool(rotation) and rotation != kept.get("rotation")
    service_hosts = [f"{service}.{secrets.namespace}.svc" for service in (*SERVICES, "*.tools")]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, text in kept.items():
            (folder / name).write_text(text)
        SecretsFolder(folder).fill(rotate=rotate, hosts=[*service_hosts, *hosts])
        files = {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}

    if rotate:
        files["rotation"] = rotation

    # The keys are saved first, so that a second attempt goes on with the same ones.
    secrets.write(OPERATOR_SECRET, files)
    for secret in yaml.safe_load_all(files["kubernetes.yaml"]):
        secrets.write(secret["metadata"]["name"], secret["stringData"])
    return "The Secrets are up to date."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("account", type=Path, help="The folder of the pod's service account.")
    parser.add_argument("--rotation", default="")
    parser.add_argument("--host", action="append", default=[])
    arguments = parser.parse_args()
    print(make_secrets(Secrets(arguments.account), arguments.rotation, arguments.host))
