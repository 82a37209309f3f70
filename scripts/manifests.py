"""Writes the Kustomize resources under deploy/k8s from the Helm chart, which is their one source."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml

CHART = Path(__file__).parents[1] / "deploy"
HEADER = "# Generated from the Helm chart by `make manifests`.\n"
Manifest = dict[str, Any]

# The chart's values for the base, and what each overlay and component stands for.
BASE = {"image": {"registry": "nightmesh"}, "tolerations": []}
SCALE = {
    "storage": {"modelAccessMode": "ReadWriteMany"},
    "inference": {"maxReplicas": 4},
    "memory": {"replicas": 2},
    "tools": {"replicas": 2},
    "harness": {"replicas": 2},
    "redis": {"external": {"secret": "nightmesh-redis"}},
}
GATEWAY = {"gateway": {"parentRefs": [{"name": "gateway", "namespace": "gateway"}]}}
POD_MONITORS = {"podMonitor": {"enabled": True}}
TRACING = {"tracing": {"endpoint": "http://otel-collector.monitoring.svc:4317"}}


def render(values: dict[str, Any], namespace: str = "nightmesh") -> dict[str, list[Manifest]]:
    """Each template's objects, less Helm's hooks and its restart checksums: Kustomize has its own."""
    command = ["helm", "template", "nightmesh", str(CHART), f"--namespace={namespace}", "--no-hooks", "--values=-"]
    output = subprocess.run(command, input=json.dumps(values), stdout=subprocess.PIPE, text=True, check=True).stdout
    templates = defaultdict(list)
    for name, text in re.findall(r"^# Source: nightmesh/templates/(\S+)\.yaml$(.*?)(?=^---$|\Z)", output, re.M | re.S):
        manifest = yaml.safe_load(text)
        if manifest["kind"] in ("Deployment", "StatefulSet"):
            manifest["spec"]["template"]["metadata"].pop("annotations", None)
        templates[name].append(manifest)
    return templates


def files() -> dict[Path, str]:
    base = render(BASE)
    options = render(BASE | SCALE | GATEWAY | POD_MONITORS | TRACING)
    resources = {
        **{f"k8s/base/{name}": base[name] for name in ("inference", "memory", "tools", "harness", "redis", "network")},
        "grafana/workloads": base["monitoring"],
        "k8s/overlays/scale/scaling": options["scaling"],
        "k8s/overlays/scale/network": options["outside-redis"],
        "k8s/components/gateway/routes": options["gateway"],
        "k8s/components/pod-monitors/monitor": options["pod-monitor"],
        "k8s/components/tracing/network": options["tracing"],
    }
    made = {
        CHART / f"{name}.yaml": HEADER
        + yaml.safe_dump_all(manifests, sort_keys=False, default_flow_style=None, width=120)
        for name, manifests in resources.items()
    }
    [settings] = base["settings"]
    lines = [f"{name}={value}\n" for name, value in settings["data"].items()]
    made[CHART / "k8s/base/settings.env"] = HEADER + "".join(lines)
    return made


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
