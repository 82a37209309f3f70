"""The Kustomize overlays, Compose's file and Prometheus's."""

import json
import re
import subprocess

import pytest
import yaml

from nightmesh.core.settings import SERVICES, load_settings, settings_class
from scripts import manifests as chart
from tests.deploy.manifests import DEPLOY, ROOT, Pod, render, workloads_in
from tests.support.helpers import program

# The chart's values that give the same objects.
OVERLAYS = {
    "gpu": {"image": chart.BASE["image"]},
    "cpu": chart.BASE | {"gpu": {"enabled": False}},
    "scale": chart.BASE | chart.SCALE,
}
COMPONENTS = {
    "tls": {"tls": "on"},
    "tracing": chart.TRACING,
    "gateway": chart.GATEWAY,
    "pod-monitors": chart.POD_MONITORS,
}


def pod_of(workload):
    spec = workload["spec"]["template"]["spec"]
    claims = [claim["metadata"]["name"] for claim in workload["spec"].get("volumeClaimTemplates", [])]
    volumes = spec.get("volumes", []) + [
        {"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims
    ]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": workload["metadata"], "spec": spec | {"volumes": volumes}}


def comparable(manifests):
    """Without what only Kustomize adds: namespaces, hashes in names, empty settings and its order of variables."""
    by_name = {}
    for manifest in manifests:
        manifest = json.loads(
            re.sub(r'"(settings|prometheus|grafana|dashboards|grafana-settings)-\w{10}"', r'"\1"', json.dumps(manifest))
        )
        manifest["metadata"].pop("namespace", None)
        if manifest["kind"] == "ConfigMap":
            manifest["data"] = {key: value for key, value in manifest["data"].items() if value}
        if manifest["kind"] in ("Deployment", "StatefulSet"):
            [container] = manifest["spec"]["template"]["spec"]["containers"]
            container.get("env", []).sort(key=lambda variable: variable["name"])
        by_name[manifest["kind"], manifest["metadata"]["name"]] = manifest
    return by_name


def test_the_generated_resources_are_up_to_date():
    program("helm")
    for path, text in chart.files().items():
        assert path.read_text() == text, "Run `make manifests`."


@pytest.mark.parametrize("components", [(), tuple(COMPONENTS)])
@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_gives_what_the_chart_gives(tmp_path, overlay, components):
    values = OVERLAYS[overlay].copy()
    for name in components:
        values |= COMPONENTS[name]
    _namespace, *from_overlay = render(tmp_path, overlay, *components)
    templates = chart.render(values)
    del templates["tests/selftest"]
    from_chart = [manifest for template in templates.values() for manifest in template]
    assert comparable(from_overlay) == comparable(from_chart)


@pytest.mark.parametrize("components", [(), ("tls", "tracing")])
@pytest.mark.parametrize("overlay", OVERLAYS)
def test_every_object_is_accepted_and_every_pod_is_admitted(cluster, tmp_path, secrets, overlay, components):
    _namespace, *manifests = render(tmp_path, overlay, *components)
    name = "overlays"
    cluster.create_restricted_namespace(name)
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}, name)
    pods = [pod_of(workload) for workload in workloads_in(manifests).values()]
    for manifest in manifests + secrets + pods:
        moved = manifest | {"metadata": manifest["metadata"] | {"namespace": name}}
        response = cluster.create(moved, dry_run=True)
        assert response.status_code == 201 and "warning" not in response.headers, (response.text, response.headers)
    assert all(pod["spec"]["automountServiceAccountToken"] is False for pod in pods)
    del moved["spec"]["securityContext"]
    assert "restricted" in cluster.create(moved, dry_run=True).json()["message"]


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_each_service_gets_valid_settings_and_the_files_that_they_name(tmp_path, secrets, monkeypatch, overlay):
    outside = {"kind": "Secret", "metadata": {"name": "nightmesh-redis"}, "stringData": {"url": "redis://outside"}}
    manifests = render(tmp_path, overlay, "tls")
    workloads = workloads_in(manifests)
    assert not [manifest for manifest in manifests if manifest["kind"] == "Secret"]
    assert ("redis" in workloads) == (overlay != "scale")
    for name in SERVICES:
        pod = Pod(workloads[name]["spec"]["template"]["spec"], [*manifests, *secrets, outside])
        with monkeypatch.context() as patch:
            for variable, value in pod.environment.items():
                patch.setenv(variable, value)
            settings = load_settings(settings_class(name))
        assert {str(settings.tls_ca), str(settings.tls_cert), str(settings.tls_key)} <= set(pod.files())
        keeps_state = name in ("memory", "harness")
        assert ("NIGHTMESH_REDIS_URL" in pod.environment) == keeps_state
        assert ("NIGHTMESH_SERVICE_TOKEN" in pod.environment) == keeps_state
        assert ("nvidia.com/gpu" in pod.container["resources"]["limits"]) == (name == "inference" and overlay != "cpu")
    assert len(settings.tools_address) == workloads["tools"]["spec"]["replicas"]


def test_a_component_gives_inference_nvidias_runtime(tmp_path):
    inference = workloads_in(render(tmp_path, "gpu", "nvidia-runtime"))["inference"]
    assert inference["spec"]["template"]["spec"]["runtimeClassName"] == "nvidia"


def test_the_gateway_routes_every_grpc_service():
    program("helm")
    [route] = [manifest for manifest in chart.render(chart.GATEWAY)["gateway"] if manifest["kind"] == "GRPCRoute"]
    routed = {match["method"]["service"] for rule in route["spec"]["rules"] for match in rule["matches"]}
    protos = "".join(path.read_text() for path in (ROOT / "protos/nightmesh/v1").glob("*.proto"))
    assert routed == {f"nightmesh.v1.{name}" for name in re.findall(r"^service (\w+)", protos, re.MULTILINE)}


def test_the_network_allows_only_the_architectures_arrows():
    program("helm")
    manifests = [manifest for template in chart.render({}).values() for manifest in template]
    labels = {
        name: workload["spec"]["template"]["metadata"]["labels"] for name, workload in workloads_in(manifests).items()
    }
    labels["selftest"] = {"app.kubernetes.io/name": "selftest"}
    policies = [manifest["spec"] for manifest in manifests if manifest["kind"] == "NetworkPolicy"]

    def selects(selector, name):
        sets = [(key, [value]) for key, value in selector.get("matchLabels", {}).items()]
        sets += [(expression["key"], expression["values"]) for expression in selector.get("matchExpressions", [])]
        return all(labels[name].get(key) in values for key, values in sets)

    def ports(own, direction, side, other):
        return {
            port["port"]
            for policy in policies
            if selects(policy["podSelector"], own)
            for rule in policy.get(direction, [])
            if any("podSelector" in peer and selects(peer["podSelector"], other) for peer in rule[side])
            for port in rule["ports"]
        }

    arrows = {
        (source, target, port)
        for source in labels
        for target in labels
        for port in ports(source, "egress", "to", target) & ports(target, "ingress", "from", source)
    }
    assert {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]} in policies
    assert arrows == {
        *(("harness", name, 50051) for name in ("inference", "memory", "tools")),
        *((name, "redis", 6379) for name in ("harness", "memory")),
        *(("prometheus", name, 9464) for name in SERVICES),
        *(("selftest", name, 50051) for name in SERVICES),
        ("memory", "inference", 50051),
        ("grafana", "prometheus", 9090),
    }


def test_the_compose_file_is_valid_and_publishes_on_loopback(secrets_folder):
    argv = [program("docker-compose"), "--env-file", secrets_folder.folder / "compose.env", "config"]
    services = yaml.safe_load(subprocess.check_output(argv, cwd=DEPLOY / "docker"))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    assert all(services[name]["environment"]["NIGHTMESH_TOKEN_KEYS"] for name in SERVICES)


@pytest.mark.parametrize("arguments", [("check", "config", "prometheus.yml"), ("test", "rules", "alerts-test.yml")])
def test_promtool_passes_the_configuration_and_the_alerts(arguments):
    result = subprocess.run([program("promtool"), *arguments], cwd=DEPLOY / "grafana", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
