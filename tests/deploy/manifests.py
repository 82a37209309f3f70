"""Rendering the manifests, and reading a pod as a kubelet would."""

import os
import re
import subprocess
from base64 import b64decode
from pathlib import Path

import yaml

from tests.support.helpers import program

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def render(folder, overlay, *components):
    """As an operator's own overlay would use it."""
    kustomization = {
        "namespace": "nightmesh",
        "resources": [os.path.relpath(DEPLOY / "k8s/overlays" / overlay, folder)],
        "components": [os.path.relpath(DEPLOY / "k8s/components" / name, folder) for name in components],
    }
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    return list(yaml.safe_load_all(subprocess.check_output([program("kustomize"), "build", folder])))


def workloads_in(manifests):
    kinds = ("Deployment", "StatefulSet")
    return {manifest["metadata"]["name"]: manifest for manifest in manifests if manifest["kind"] in kinds}


def data_of(manifest):
    """The text in a ConfigMap or a Secret."""
    data = manifest.get("data", {})
    if manifest["kind"] == "Secret":
        data = {key: b64decode(value).decode() for key, value in data.items()}
    return data | manifest.get("stringData", {})


class Pod:
    """`manifests` holds the ConfigMaps and Secrets that the pod's `spec` may name."""

    def __init__(self, spec, manifests):
        self._data = {(manifest["kind"], manifest["metadata"]["name"]): data_of(manifest) for manifest in manifests}
        self.spec = spec
        [self.container] = spec["containers"]
        self.environment = {}
        for source in self.container.get("envFrom", []):
            self.environment |= self._data["ConfigMap", source["configMapRef"]["name"]]
        for variable in self.container.get("env", []):
            if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
                self.environment[variable["name"]] = self._data["Secret", secret["name"]][secret["key"]]
            else:
                self.environment[variable["name"]] = self._expanded(variable["value"])
        argv = self.container.get("command", []) + self.container.get("args", [])
        self.argv = [self._expanded(argument) for argument in argv]

    def files(self):
        """What its ConfigMaps and Secrets put where."""
        volumes = {volume["name"]: volume for volume in self.spec.get("volumes", [])}
        files = {}
        for mount in self.container["volumeMounts"]:
            volume = volumes.get(mount["name"], {})
            for source in volume.get("projected", {}).get("sources", [volume]):
                files |= {f"{mount['mountPath']}/{name}": text for name, text in self._files_of(source).items()}
        return files

    def _files_of(self, source):
        kind = "Secret" if "secret" in source else "ConfigMap"
        reference = source.get("secret") or source.get("configMap") or {}
        data = self._data.get((kind, reference.get("name", reference.get("secretName"))), {})
        if data and "items" in reference:
            return {item["path"]: data[item["key"]] for item in reference["items"]}
        return data

    def _expanded(self, text):
        return re.sub(r"\$\((\w+)\)", lambda found: self.environment[found[1]], text)
