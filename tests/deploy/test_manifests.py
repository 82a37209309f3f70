"""The manifests, against a real API server."""

import ssl
import subprocess
from contextlib import suppress

import httpx
import pytest
import yaml

from nightmesh.core.settings import SERVICES, load_settings
from nightmesh.local.settings import LocalSettings
from nightmesh.testing.waiting import eventually, free_port
from tests.deploy.manifests import DEPLOY, Pod, pods_in, render
from tests.support.helpers import program, running

OVERLAYS = ("gpu", "cpu", "scale")


@pytest.fixture(scope="module")
def api(tmp_path_factory, vault):
    folder, port, etcd = tmp_path_factory.mktemp("kubernetes"), free_port(), f"http://127.0.0.1:{free_port()}"
    (folder / "tokens.csv").write_text("test,admin,admin,system:masters\n")
    store = [program("etcd"), f"--data-dir={folder}/etcd", f"--listen-peer-urls=http://127.0.0.1:{free_port()}"]
    store += [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
    key = vault.folder / "tls.key"
    options = {
        "etcd-servers": etcd,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "tls-cert-file": vault.folder / "tls.crt",
        "tls-private-key-file": key,
        "token-auth-file": folder / "tokens.csv",
        "service-account-issuer": "test",
        "service-account-key-file": vault.folder / "tls.crt",
        "service-account-signing-key-file": key,
        "service-cluster-ip-range": "10.96.0.0/16",
        "disable-admission-plugins": "ServiceAccount",  # no controller runs to make the default account
    }
    server = [program("kube-apiserver"), *(f"--{name}={value}" for name, value in options.items())]
    client = httpx.Client(
        base_url=f"https://127.0.0.1:{port}",
        headers={"Authorization": "Bearer test"},
        verify=ssl.create_default_context(cafile=vault.folder / "ca.crt"),
        timeout=60,
        trust_env=False,
    )

    def is_ready():
        with suppress(httpx.TransportError):
            return client.get("/readyz").is_success

    with running(store, folder / "etcd.log"), running(server, folder / "server.log") as process, client:
        eventually(lambda: process.poll() or is_ready(), 180)
        assert process.poll() is None, (folder / "server.log").read_text()
        yield client


def create(api, thing):
    """Only a namespace is kept."""
    group = "/api/v1" if thing["apiVersion"] == "v1" else f"/apis/{thing['apiVersion']}"
    plural = next(each["name"] for each in api.get(group).json()["resources"] if each["kind"] == thing["kind"])
    if thing["kind"] == "Namespace":
        return api.post(f"{group}/{plural}", json=thing)
    path = f"{group}/namespaces/{thing['metadata']['namespace']}/{plural}"
    return api.post(path, json=thing, params={"dryRun": "All", "fieldValidation": "Strict"})


def pod_of(workload):
    spec = workload["spec"]["template"]["spec"]
    claims = [each["metadata"]["name"] for each in workload["spec"].get("volumeClaimTemplates", [])]
    volumes = spec.get("volumes", []) + [
        {"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims
    ]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": workload["metadata"], "spec": spec | {"volumes": volumes}}


@pytest.mark.parametrize("components", [(), ("components/tls", "components/tracing")])
@pytest.mark.parametrize("overlay", OVERLAYS)
def test_every_object_is_accepted_and_every_pod_is_admitted(api, tmp_path, secrets, overlay, components):
    namespace, *objects = render(tmp_path, overlay, *components)
    assert create(api, namespace).status_code in (201, 409)
    pods = list(map(pod_of, pods_in(objects).values()))
    for thing in objects + secrets + pods:
        response = create(api, thing)
        assert response.status_code == 201 and "warning" not in response.headers, (response.text, response.headers)
    assert all(each["spec"]["automountServiceAccountToken"] is False for each in pods)
    del pods[0]["spec"]["securityContext"]
    assert "restricted" in create(api, pods[0]).json()["message"]


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_each_service_gets_valid_settings_and_the_files_that_they_name(tmp_path, secrets, monkeypatch, overlay):
    outside = {"kind": "Secret", "metadata": {"name": "nightmesh-redis"}, "stringData": {"url": "redis://outside"}}
    objects = render(tmp_path, overlay, "components/tls", "components/gateway", "components/pod-monitors")
    assert not [each for each in objects if each["kind"] == "Secret"]
    assert ("redis" in pods_in(objects)) == (overlay != "scale")
    for name in SERVICES:
        pod = Pod([*objects, *secrets, outside], name)
        with monkeypatch.context() as patch:
            for variable, value in pod.environment.items():
                patch.setenv(variable, value)
            settings = load_settings(LocalSettings)
        assert {str(settings.tls_ca), str(settings.tls_cert), str(settings.tls_key)} <= set(pod.files())
        assert len(settings.tools_address) == pods_in(objects)["tools"]["spec"].get("replicas", 1)
        assert bool(settings.redis_url) == bool(settings.service_token) == (name in ("memory", "harness"))
        assert ("nvidia.com/gpu" in pod.container["resources"]["limits"]) == (name == "inference" and overlay != "cpu")


def test_the_network_allows_only_the_architectures_arrows(tmp_path):
    objects = render(tmp_path, "gpu")
    labels = {name: each["spec"]["template"]["metadata"]["labels"] for name, each in pods_in(objects).items()}
    policies = [each["spec"] for each in objects if each["kind"] == "NetworkPolicy"]

    def selects(selector, name):
        sets = [(key, [value]) for key, value in selector.get("matchLabels", {}).items()]
        sets += [(each["key"], each["values"]) for each in selector.get("matchExpressions", [])]
        return all(labels[name].get(key) in values for key, values in sets)

    def ports(own, direction, side, other):
        rules = [rule for each in policies if selects(each["podSelector"], own) for rule in each.get(direction, [])]
        return {
            port["port"]
            for rule in rules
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
        *(("harness", each, 50051) for each in ("inference", "memory", "tools")),
        *((each, "redis", 6379) for each in ("harness", "memory")),
        *(("prometheus", each, 9464) for each in SERVICES),
        ("memory", "inference", 50051),
        ("grafana", "prometheus", 9090),
    }


def test_the_compose_file_is_valid_and_publishes_on_loopback(vault):
    argv = [program("docker-compose"), "--env-file", vault.folder / "compose.env", "config"]
    services = yaml.safe_load(subprocess.check_output(argv, cwd=DEPLOY / "docker"))["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    assert all(services[name]["environment"]["NIGHTMESH_TOKEN_KEYS"] for name in SERVICES)


@pytest.mark.parametrize("arguments", [("check", "config", "prometheus.yml"), ("test", "rules", "alerts-test.yml")])
def test_promtool_passes_the_configuration_and_the_alerts(arguments):
    result = subprocess.run([program("promtool"), *arguments], cwd=DEPLOY / "grafana", capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
