"""A mesh started from the CPU overlay's own commands and settings. Each pod gets a loopback address and a folder."""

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
from huggingface_hub.constants import HF_HOME
from prometheus_client import CollectorRegistry, Gauge, start_http_server

import nightmesh
from nightmesh.core.settings import SERVICES
from nightmesh.local.process import is_serving
from nightmesh.testing.git import make_repository
from nightmesh.testing.local_mesh import SMALL_MODEL, LocalMesh
from nightmesh.testing.waiting import eventually, free_port
from nightmesh.v1 import harness_pb2
from tests.deploy.manifests import DEPLOY, ROOT, Pod, render
from tests.support.helpers import program, running

HOSTS = {name: f"127.77.0.{number}" for number, name in enumerate([*SERVICES, "redis"], 1)}
# With no GPU, these come from samples.
SAMPLED = ("contended", "throttled", "utilisation_ratio", "memory_used_bytes", "memory_total_bytes")


def start(pod, name, folder):
    def local(text):
        text = re.sub(r"(?:tools-0\.)?(\w+)\.nightmesh\.svc", lambda found: HOSTS[found[1]], text)
        return re.sub(r"^/(?=data|models|etc/nightmesh)", f"{folder}/", text).replace("0.0.0.0", HOSTS[name])

    for mount in pod.container["volumeMounts"]:
        (folder / mount["mountPath"][1:]).mkdir(parents=True)
    environment = {
        "HOME": str(folder),
        "HF_HOME": HF_HOME,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    environment |= {variable: local(value) for variable, value in pod.environment.items()}
    environment |= {"NIGHTMESH_MODEL": SMALL_MODEL, "NIGHTMESH_REPLY_TOKENS": "64"}
    argv = [*map(local, pod.argv), *(["--bind", HOSTS[name]] if name == "redis" else [])]
    return running(argv, folder / "log", env=os.environ | environment, cwd=folder)


@pytest.fixture(scope="module")
def mesh(tmp_path_factory, secrets, vault):
    folder = tmp_path_factory.mktemp("cluster")
    objects = render(folder, "cpu") + secrets
    pods = {name: Pod(objects, name) for name in reversed(HOSTS)}
    with ExitStack() as stack:
        processes = {name: stack.enter_context(start(pod, name, folder / name)) for name, pod in pods.items()}
        for name in SERVICES:
            probe = f"{HOSTS[name]}:{pods[name].container['startupProbe']['grpc']['port']}"
            eventually(lambda: processes[name].poll() is not None or is_serving(probe), 900)  # noqa: B023
            assert processes[name].poll() is None, (folder / name / "log").read_text()
        operator, addresses = LocalMesh(folder), {name: f"{HOSTS[name]}:50051" for name in SERVICES}
        operator.command("login", *addresses.values(), "--token-file", vault.folder / "operator-token", check=True)
        yield SimpleNamespace(folder=folder, operator=operator, addresses=addresses)


@pytest.fixture(scope="module")
def prometheus(mesh):
    samples, port = CollectorRegistry(), free_port()
    for name in SAMPLED:
        Gauge(f"nightmesh_gpu_{name}", "A sample.", ["gpu"], registry=samples).labels("0").set(1)
    Gauge("nightmesh_kv_cache_use_ratio", "A sample of vLLM's.", registry=samples).set(0.5)
    sampler, _ = start_http_server(0, "127.0.0.1", samples)
    config = yaml.safe_load((DEPLOY / "grafana/prometheus.yml").read_text())
    [job], config["global"] = config["scrape_configs"], {"scrape_interval": "1s"}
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
def selftest(mesh, prometheus):
    return mesh.operator.json("selftest")


def test_the_selftest_passes_on_redis_and_landlock(mesh, selftest, prometheus):
    assert [each for each in selftest["checks"] if each["state"] != "ok"] == []
    assert mesh.operator.json("memory", "state")["back_end"] == "redis"
    assert prometheus('nightmesh_sandbox{tier="landlock"}')["result"]


def test_every_dashboard_query_returns_data_and_latency_has_exemplars(mesh, selftest, prometheus):
    def has_data(query):
        found = prometheus(query.replace("$__rate_interval", "30m"))["result"]
        return any(not math.isnan(float(each["value"][1])) for each in found)

    task = harness_pb2.Task(
        name="night",
        workspace=str(make_repository(mesh.folder / "tools/data/folders/repo", {"a": ""})),
        items=[{"id": "A", "description": "Say hello.", "check": "true"}],
        constraints=[{"id": "C1", "text": "Be brief."}],
        tools=["read_file"],
        budget={"steps": 2},
    )
    with nightmesh.connect(home=mesh.operator.home) as client:
        assert client.harness.run(task).greens == 1
        client.memory.probe("ada", "Where do I live?")
    boards = [json.loads(path.read_text()) for path in (DEPLOY / "grafana/dashboards").glob("*.json")]
    assert len(boards) == 4
    for target in (target for board in boards for panel in board["panels"] for target in panel["targets"]):
        eventually(partial(has_data, target["expr"]))
    eventually(lambda: has_data("nightmesh_run_greens == 1"))
    [series, *_] = prometheus("nightmesh_rpc_seconds_bucket", "query_exemplars")
    assert len(series["exemplars"][0]["labels"]["trace_id"]) == 32


@pytest.mark.parametrize(("language", "user"), [("go", "gopher"), ("typescript", "typist")])
def test_an_example_client_stores_recalls_and_streams(mesh, vault, tmp_path, language, user):
    token = mesh.operator.json("token", user, "--folder", vault.folder)["token"]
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
