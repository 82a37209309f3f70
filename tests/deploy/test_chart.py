"""The Helm chart, installed against a real API server."""

import json
import subprocess
import tomllib

import pytest
import yaml
from cryptography import x509

from nightmesh.core.settings import SERVICES
from nightmesh.security.tokens import verified
from scripts import manifests
from tests.deploy.manifests import DEPLOY, ROOT, data_of
from tests.support.helpers import program

DRIVER = "nvidia.com/cuda.driver-version.major"


def secrets_in(cluster, namespace):
    secrets = [secret for secret in cluster.objects(namespace, "Secret") if secret["type"] == "Opaque"]
    return {secret["metadata"]["name"]: data_of(secret) for secret in secrets}


def test_secrets_are_made_kept_and_rotated_once(cluster):
    def install(*values):
        cluster.helm("team-a", "upgrade", "--install", "mesh", DEPLOY, "--set=tls=mutual", *values)
        return secrets_in(cluster, "team-a")

    def harness_annotations():
        harness = cluster.api.get("/apis/apps/v1/namespaces/team-a/deployments/harness").json()
        return harness["spec"]["template"]["metadata"]["annotations"]

    cluster.create_restricted_namespace("team-a")
    first = install("--set=secrets.hosts={mesh.example.com}")
    operator = first["nightmesh-operator"]
    keys = first["nightmesh"]["token-keys"].split(",")
    assert verified(operator["operator-token"], keys).role == "operator"

    certificate = x509.load_pem_x509_certificate(first["nightmesh-tls"]["tls.crt"].encode())
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    expected = {"memory.team-a.svc", "*.tools.team-a.svc", "mesh.example.com"}
    assert expected <= set(names.get_values_for_type(x509.DNSName))

    for name in (*SERVICES, "redis", "prometheus", "grafana"):
        pod = cluster.pod("team-a", name)
        visible = "".join([*pod.environment.values(), *pod.files().values()])
        for private in (*operator["signing-keys"].split(), operator["operator-token"], operator["ca.key"]):
            assert private not in visible
    assert cluster.pod("team-a", "harness").environment["NIGHTMESH_MEMORY_ADDRESS"] == "memory.team-a.svc:50051"

    cluster.helm("team-a", "uninstall", "mesh")
    kept = install()
    assert kept["nightmesh-operator"]["signing-keys"] == operator["signing-keys"]
    assert kept["nightmesh-tls"]["ca.crt"] == first["nightmesh-tls"]["ca.crt"]
    for name in ("token-keys", "redis-password", "grafana-password"):
        assert kept["nightmesh"][name] == first["nightmesh"][name]

    before_rotation = harness_annotations()
    for _ in range(2):
        rotated = install("--set=secrets.rotation=spring")["nightmesh"]
        assert rotated["token-keys"].split(",")[:-1] == keys[1:]
        assert rotated["redis-password"] == first["nightmesh"]["redis-password"]
    assert harness_annotations() != before_rotation


def test_secrets_that_the_operator_applied_are_left_alone(cluster, secrets):
    cluster.create_restricted_namespace("team-b")
    for secret in secrets:
        cluster.create(secret | {"metadata": {"name": secret["metadata"]["name"]}}, "team-b").raise_for_status()
    before = secrets_in(cluster, "team-b")
    assert "left as they are" in cluster.helm("team-b", "install", "mesh", DEPLOY).stdout
    assert secrets_in(cluster, "team-b") == before


def test_the_runtime_class_is_found_and_an_old_driver_is_refused(cluster):
    def plan(*values, check=True):
        return cluster.helm("default", "install", "mesh", DEPLOY, "--dry-run=server", *values, check=check).stdout

    def add_node(name, driver):
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {DRIVER: driver}}}
        cluster.create(node).raise_for_status()

    assert "runtimeClassName: " not in plan()
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}}
    cluster.create(runtime | {"handler": "nvidia"}).raise_for_status()
    add_node("old", "570")
    try:
        assert "is R570, and the inference image needs R580" in plan(check=False)
        assert "runtimeClassName: " not in plan("--set=gpu.enabled=false")
    finally:
        add_node("new", "580")
    assert 'runtimeClassName: "nvidia"' in plan()


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("gpu.enable=false", "enable"),
        ("tls=yes", "tls"),
        ("settings.MODEL=x", "MODEL"),
        ("memory.replicas=2", "ReadWriteMany"),
    ],
)
def test_a_wrong_value_is_refused_by_name(value, complaint):
    result = subprocess.run([program("helm"), "template", DEPLOY, "--set", value], capture_output=True, text=True)
    assert result.returncode and complaint in result.stderr


def test_settings_reach_the_services_as_written():
    program("helm")
    settings = {"NIGHTMESH_COMMAND_FILE_MB": 1000000, "NIGHTMESH_THINKING": True, "NIGHTMESH_MODEL": 'a: "b"\n{{ c }}'}
    [config_map] = manifests.render({"settings": settings})["settings"]
    assert [config_map["data"][name] for name in settings] == ["1000000", "true", 'a: "b"\n{{ c }}']


def test_a_services_own_values_are_accepted(cluster):
    rule = {"to": [{"ipBlock": {"cidr": "10.1.2.3/32"}}], "ports": [{"port": 8000}]}
    values = {
        "image": {"pullSecrets": ["registry"]},
        "gpu": {"count": 2},
        "storage": {"className": "fast"},
        "inference": {"resources": {"limits": {"memory": "64Gi"}}, "env": [{"name": "A", "value": "b"}]},
        "tools": {"image": "example.com/tools:go", "egress": [rule]},
    }
    templates = manifests.render(values)
    for manifest in (manifest for template in templates.values() for manifest in template):
        assert cluster.create(manifest, "default", dry_run=True).status_code == 201, manifest
    [container] = templates["inference"][-1]["spec"]["template"]["spec"]["containers"]
    assert container["resources"] == {"limits": {"memory": "64Gi", "nvidia.com/gpu": 2}}
    assert {"name": "A", "value": "b"} in container["env"]
    assert templates["settings"][0]["data"]["NIGHTMESH_TENSOR_PARALLEL"] == "2"
    assert [rule] in [policy["spec"].get("egress") for policy in templates["network"]]
    assert "example.com/tools:go" in json.dumps(templates["tools"])


def test_the_chart_passes_lint_and_has_the_packages_version():
    subprocess.run([program("helm"), "lint", "--strict", DEPLOY], check=True)
    chart = yaml.safe_load((DEPLOY / "Chart.yaml").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert chart["version"] == chart["appVersion"] == project["version"]


def test_the_release_workflow_passes_actionlint():
    workflow = ROOT / ".github/workflows/release.yml"
    subprocess.run([program("actionlint"), f"-shellcheck={program('shellcheck')}", workflow], check=True)
