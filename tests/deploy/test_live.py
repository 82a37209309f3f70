"""The chart installed with no GPU, and its pods' own commands run as a mesh."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml
from prometheus_client import CollectorRegistry, Gauge, start_http_server

import nightmesh
from nightmesh.core.settings import SERVICES
from nightmesh.local.process import is_serving
from nightmesh.testing.git import make_repository
from nightmesh.testing.local_mesh import SMALL_MODEL, LocalMesh
from nightmesh.testing.waiting import eventually, free_port
from nightmesh.v1 import harness_pb2
from tests.deploy.cluster import HOSTS, start
from tests.deploy.manifests import DEPLOY, ROOT
from tests.support.helpers import program, running

# With no GPU, these come from samples.
SAMPLED = ("contended", "throttled", "utilisation_ratio", "memory_used_bytes", "memory_total_bytes")
SMALL = {"NIGHTMESH_MODEL": SMALL_MODEL, "NIGHTMESH_REPLY_TOKENS": "64"}


@pytest.fixture(scope="module")
def mesh(tmp_path_factory, cluster):
    folder = tmp_path_factory.mktemp("cluster")
    cluster.create_restricted_namespace("nightmesh")
    settings = [f"--set=settings.{name}={value}" for name, value in SMALL.items()]
    notes = cluster.helm("nightmesh", "install", "nightmesh", DEPLOY, "--set=gpu.enabled=false", *settings).stdout

    # As the operator would, with the commands that helm printed.
    [copy_keys] = re.findall(r"  mkdir .*?  done\n", notes, re.DOTALL)
    program("kubectl")
    environment = os.environ | {"HOME": str(folder), "KUBECONFIG": str(cluster.kubeconfig)}
    subprocess.run(["bash", "-ec", copy_keys], env=environment, check=True)
    secrets = folder / ".nightmesh/secrets"

    pods = {name: cluster.pod("nightmesh", name) for name in reversed(HOSTS)}
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(start(pod, folder / name, {}, HOSTS[name])) for name, pod in pods.items()
        }
        for name in SERVICES:
            probe = f"{HOSTS[name]}:{pods[name].container['startupProbe']['grpc']['port']}"
            eventually(lambda: processes[name].poll() is not None or is_serving(probe), 900)  # noqa: B023
            assert processes[name].poll() is None, (folder / name / "log").read_text()
        operator = LocalMesh(folder)
        addresses = {name: f"{HOSTS[name]}:50051" for name in SERVICES}
        operator.command("login", *addresses.values(), "--token-file", secrets / "operator-token", check=True)
        yield SimpleNamespace(folder=folder, operator=operator, addresses=addresses, secrets=secrets)


@pytest.fixture(scope="module")
def prometheus(mesh):
    samples = CollectorRegistry()
    port = free_port()
    for name in SAMPLED:
        Gauge(f"nightmesh_gpu_{name}", "A sample.", ["gpu"], registry=samples).labels("0").set(1)
    Gauge("nightmesh_kv_cache_use_ratio", "A sample of vLLM's.", registry=samples).set(0.5)
    sampler, _ = start_http_server(0, "127.0.0.1", samples)
    config = yaml.safe_load((DEPLOY / "grafana/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s"}
    [job] = config["scrape_configs"]
    [names] = job.pop("dns_sd_configs")
    job["static_configs"] = [
        {"targets": [f"{HOSTS[name]}:{names['port']}"], "labels": {"__meta_dns_name": name}} for name in names["names"]
    ]
    config["scrape_configs"].append(
        {"job_name": "gpu", "static_configs": [{"targets": [f"127.0.0.1:{sampler.server_port}"]}]}
    )
    (mesh.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    argv = [program("prometheus"), f"--web.listen-address=127.0.0.1:{port}", "--enable-feature=exemplar-storage"]
    argv += ["--config.file=prometheus.yml", "--storage.tsdb.path=metrics"]

    def ask(query, kind="query"):
        with suppress(httpx.TransportError, json.JSONDecodeError):
            answer = httpx.get(f"http://127.0.0.1:{port}/api/v1/{kind}", params={"query": query}, trust_env=False)
            return answer.json()["data"]
        return {"result": []}

    with running(argv, mesh.folder / "prometheus.log", cwd=mesh.folder):
        eventually(lambda: ask("sum(up) == 5")["result"])
        assert ask('nightmesh_memory_records_total{effect="written"} == 0')["result"]  # or `rate` misses the first
        yield ask
    sampler.shutdown()


@pytest.fixture(scope="module")
def selftest(cluster, mesh, prometheus):
    return cluster.helm("nightmesh", "test", "nightmesh", check=False)


def test_helm_test_passes_the_selftest_on_redis_and_landlock(mesh, selftest, prometheus):
    assert selftest.returncode == 0, selftest.stdout
    assert re.search(r"^ok +the model calls a tool$", selftest.stdout, re.MULTILINE), selftest.stdout
    assert mesh.operator.json("memory", "state")["back_end"] == "redis"
    assert prometheus('nightmesh_sandbox{tier="landlock"}')["result"]


def test_every_dashboard_query_returns_data_and_latency_has_exemplars(mesh, selftest, prometheus):
    def has_data(query):
        found = prometheus(re.sub(r"\$__(rate_interval|range)", "30m", query))["result"]
        return any(not math.isnan(float(series["value"][1])) for series in found)

    repository = make_repository(mesh.folder / "tools/data/folders/repo", {"a": ""})
    # Git refuses a repository of another user's, and a pod that runs from its image has its own.
    subprocess.run(["chown", "-R", f"--reference={repository.parents[1]}", repository.parent], check=True)
    task = harness_pb2.Task(
        name="night",
        workspace=str(repository),
        items=[{"id": "A", "description": "Say hello.", "check": "false"}],
        constraints=[{"id": "C1", "text": "Be brief."}],
        tools=["read_file"],
        budget={"steps": 1},
    )
    with nightmesh.connect(home=mesh.operator.home) as client:
        assert client.harness.run(task).steps == 1
        client.memory.probe("ada", "Where do I live?")
    boards = [json.loads(path.read_text()) for path in (DEPLOY / "grafana/dashboards").glob("*.json")]
    assert len(boards) == 4
    for target in (target for board in boards for panel in board["panels"] for target in panel.get("targets", [])):
        eventually(partial(has_data, target["expr"]))
    eventually(lambda: has_data("nightmesh_run_steps == 1"))
    [series, *_] = prometheus("nightmesh_rpc_seconds_bucket", "query_exemplars")
    assert len(series["exemplars"][0]["labels"]["trace_id"]) == 32


@pytest.mark.parametrize(("language", "user"), [("go", "gopher"), ("typescript", "typist")])
def test_an_example_client_stores_recalls_and_streams(mesh, tmp_path, language, user):
    token = mesh.operator.json("token", user, "--folder", mesh.secrets)["token"]
    shutil.copytree(ROOT / "protos", tmp_path / "protos")
    folder = tmp_path / "src/nightmesh"
    shutil.copytree(ROOT / "examples" / language, folder, ignore=shutil.ignore_patterns("node_modules", "gen"))
    # Go's libraries are Debian's, so the test needs no module proxy.
    environment = os.environ | {
        "NIGHTMESH_TOKEN": token,
        "GO111MODULE": "off",
        "GOPATH": f"{tmp_path}:/usr/share/gocode",
    }
    if language == "go":
        program("protoc-gen-go-grpc")
        *building, last = (
            [Path(sys.executable).with_name("buf"), "generate", "../../protos"],
            [program("go"), "run", "."],
        )
    else:
        install = [program("npm"), "install", "--no-audit", "--no-fund", "--no-update-notifier"]
        *building, last = install, ["npm", "run", "generate"], ["npm", "run", "check"], ["npm", "start", "--silent"]
    for argv in (*building, [*last, mesh.addresses["memory"], mesh.addresses["harness"]]):
        result = subprocess.run(argv, cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
    assert re.fullmatch(r"recalled: I live in Lisbon\.\n.*\S.*\nstop: \w*(ANSWERED|LENGTH)\n", result.stdout, re.DOTALL)
