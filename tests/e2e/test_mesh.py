"""Four real processes, driven as a user drives them."""

import json
import re
import socket
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import openai
import psutil
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from nightmesh.core.settings import SERVICES
from nightmesh.core.wire import grpc_name
from nightmesh.local.process import free_address
from nightmesh.testing.git import git, make_repository
from nightmesh.testing.local_mesh import COMMAND, SMALL_MODEL, LocalMesh, local_mesh
from nightmesh.testing.night import Night
from nightmesh.testing.scripted_model import Upstream, calls, once, shell
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import harness_pb2 as pb
from tests.support.helpers import program
from tests.support.pausing_model import PausingModel

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs"


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.received = []

    def Export(self, request, context):
        self.received += request.resource_spans
        return trace_service_pb2.ExportTraceServiceResponse()

    def services_in(self, trace_id):
        return {
            next(
                attribute.value.string_value
                for attribute in batch.resource.attributes
                if attribute.key == "service.name"
            )
            for batch in list(self.received)
            if any(span.trace_id.hex() == trace_id for scope in batch.scope_spans for span in scope.spans)
        }


@pytest.fixture(scope="module")
def mesh():
    server = grpc.server(ThreadPoolExecutor(2))
    collector = Collector()
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(collector, server)
    endpoint = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    upstream = Upstream(once(shell("touch done")))
    with upstream, local_mesh(ENGINE="openai", UPSTREAM_URL=upstream.url, OTLP_ENDPOINT=endpoint) as started:
        started.collector = collector
        started.upstream = upstream
        make_repository(started.folder / "repo", {"a": ""})
        yield started
    server.stop(0)


def test_one_turn_is_one_trace_across_all_four_and_telemetry_holds_no_user(mesh):
    turn = mesh.json("chat", "--user", "ada-lovelace", "--workspace", "repo", "--say", "My cat is Marmalade.")
    assert (turn["answer"], turn["stop"], turn["unverified"]) == ("Done.", "answered", False)
    eventually(lambda: mesh.collector.services_in(turn["trace_id"]) == {f"nightmesh-{name}" for name in SERVICES})
    metrics = [urllib.request.urlopen(service["metrics"]).read().decode() for service in mesh.services().values()]
    assert all('nightmesh_rpc_seconds_bucket{code="OK"' in page for page in metrics)
    telemetry = str([metrics, mesh.collector.received, mesh.command("logs").stdout])
    assert "lovelace" not in telemetry and "Marmalade" not in telemetry
    assert all("event" in json.loads(line) for line in mesh.json("logs", "harness")["harness"])


@pytest.mark.parametrize(
    ("service", "method"),
    [("inference", "GetModel"), ("memory", "GetState"), ("tools", "ListWorkspaces"), ("harness", "ListRuns")],
)
def test_grpcurl_lists_and_calls_through_reflection_and_needs_the_token(mesh, service, method):
    address = mesh.services()[service]["address"]
    token = (mesh.home / "token").read_text()

    def grpcurl(*arguments, token=token):
        header = ["-H", f"authorization: Bearer {token}"] if token else []
        return subprocess.run(
            [program("grpcurl"), "-plaintext", *header, address, *arguments], capture_output=True, text=True
        )

    assert grpc_name(service) in grpcurl("list").stdout
    assert isinstance(json.loads(grpcurl(f"{grpc_name(service)}/{method}").stdout), dict)
    for arguments in ("list", f"{grpc_name(service)}/{method}"):
        assert "Unauthenticated" in grpcurl(arguments, token=None).stderr
    assert (mesh.home / "token").stat().st_mode & 0o777 == 0o600


def test_a_run_from_the_command_line(mesh, command):
    (mesh.folder / "task.yaml").write_text(
        "{name: 夜班, workspace: repo, budget: {steps: 0}, items: [{id: A, description: Go., check: test -e done}]}"
    )
    stopped = mesh.command("run", "task.yaml", "--json")
    assert (stopped.returncode, json.loads(stopped.stdout)["outcome"]) == (10, "steps")
    (mesh.folder / "task.yaml").write_text((mesh.folder / "task.yaml").read_text().replace("steps: 0", "steps: 1"))
    finished = mesh.command("run", "task.yaml")
    assert finished.returncode == 0 and "A: done at" in finished.stderr and "merge 'nightmesh/夜班'" in finished.stdout
    assert json.loads(command("runs", "list", "--json"))["runs"][0]["outcome"] == "completed"
    assert json.loads(command("runs", "watch", "夜班", "--json"))["outcome"] == "completed"
    assert 'class="green"' in command("runs", "report", "夜班", "--format", "html")
    assert json.loads(command("runs", "prune", "--json")) == {"pruned": ["夜班"]}


def test_memory_from_the_command_line(mesh, command):
    def memory(*arguments):
        return json.loads(command("memory", *arguments, "--user", "bo", "--json"))

    memory("observe", "My desk is A1.", "--said-at", "2021-03-01")
    memory("correct", "B2")
    assert memory("probe", "Where is my desk?")["stop_reason"] == "evidence_found"
    assert memory("list", "--as-of", "2022-01-01")["records"][0]["text"] == "My desk is A1."
    assert memory("export", "bo.json")["records"] == memory("reset", "--yes")["erased_records"] == 2
    assert memory("import", "bo.json")["imported"] == len(memory("history", "--attribute", "desk")["records"]) == 2
    assert "probe_threshold" in mesh.json("memory", "config", "probe_threshold=7")["error"]["message"]
    assert len(memory("forget", "my desk")["erased"]) == 2 and memory("audit")["findings"] == []


def test_the_manuals_examples_run(mesh, monkeypatch, capsys):
    def example(page, language):
        return re.search(rf"```{language}\n(.+?)```", (DOCS / page).read_text(), re.DOTALL)[1]

    folder = mesh.folder / "manual"
    make_repository(folder / "repo", {"lines.txt": ""})
    monkeypatch.setattr(
        mesh.upstream, "script", once(calls(("write_file", {"path": "lines.txt", "content": "line-1\n"})))
    )
    (folder / "task.yaml").write_text(example("tasks.md", "yaml"))
    monkeypatch.chdir(folder)
    monkeypatch.setenv("NIGHTMESH_HOME", str(mesh.home))
    monkeypatch.setenv("PATH", str(Path(COMMAND).parent), prepend=":")
    printed = subprocess.run(["bash", "-ec", example("memory.md", "sh")], capture_output=True, text=True, check=True)
    assert "Emacs" in printed.stdout
    names = {}
    exec(example("api.md", "python"), names)
    assert "Lisbon" in names["decision"].evidence[0].text and names["report"].greens == 1
    (folder / "expenses.csv").write_text("item,amount\nrent,900\nfood,240\nbus,35\n")
    (folder / "lease.md").write_text("The lease ends on 31 March.\n")
    capsys.readouterr()
    exec(example("tools.md", "python").replace("~/notes", str(folder)), {})
    assert example("tools.md", "text") == capsys.readouterr().out
    url = mesh.services()["harness"]["openai"]
    token = (mesh.home / "token").read_text()
    names = {"openai": openai, "token": token}
    exec(example("chat.md", "python").replace("http://127.0.0.1:PORT/v1", url), names)
    assert names["reply"].nightmesh["trace_id"]


def test_no_outgoing_connection_can_take_a_services_port(mesh):
    lowest_outgoing = 32768  # on Linux; macOS starts higher
    assert all(int(service["address"].rpartition(":")[2]) < lowest_outgoing for service in mesh.services().values())


def test_up_starts_only_what_is_down_and_an_acknowledged_write_survives_sigkill(mesh):
    before = mesh.services()
    mesh.client.memory.observe("cy", "My desk is C3.")
    mesh.kill("memory")
    address = before["memory"]["address"]
    eventually(lambda: mesh.services()["memory"]["state"] == "stopped" and free_address(address, []) == address)
    host, port = address.split(":")
    with socket.create_server((host, int(port))):  # its old port has been taken meanwhile
        mesh.up()
    after = mesh.services()
    assert [name for name in SERVICES if after[name]["pid"] == before[name]["pid"]] == ["inference", "tools"]
    assert mesh.client.harness.chat(user="cy", text="Where is my desk?", workspace=mesh.folder / "repo").probe.evidence
    mesh.up()
    assert mesh.services() == after


def test_a_run_resumes_by_itself_after_a_power_cut(mesh, monkeypatch):
    model = PausingModel()
    monkeypatch.setattr(mesh.upstream, "script", model)
    night = Night(mesh, mesh.folder / "power-cut")
    night.harness.start_run(night.task(5))
    assert model.reached.wait(120)
    mesh.kill()
    model.released.set()
    early = git(night.repository, "rev-parse", night.branch)
    mesh.up()
    night.harness = mesh.client.harness
    report = eventually(lambda: (latest := night.report()).outcome != pb.OUTCOME_RUNNING and latest)
    assert (report.outcome, report.steps, report.crashes) == (pb.OUTCOME_COMPLETED, 6, 1)
    assert report.downtime.ToMilliseconds()
    assert night.lines() == [f"line-{n}" for n in range(1, 6)] and report.items[1].commit == early


def test_a_real_model_answers_and_down_leaves_nothing():
    with local_mesh(ENGINE="llamacpp", MODEL=SMALL_MODEL, REPLY_TOKENS=40, THREADS=1) as mesh:
        mesh.client.memory.observe("ada", "My cat is called Marmalade.")
        assert "Marmalade" in mesh.json("chat", "--user", "ada", "--say", "What is my cat called?")["answer"]
        assert [
            finding["name"]
            for finding in mesh.json("doctor")["findings"]
            if not finding["ok"] and finding["name"] != "disk"
        ] == []
        processes = [psutil.Process(service["pid"]) for service in mesh.services().values()]
    assert not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes)


@pytest.mark.parametrize(
    ("settings", "arguments", "said"),
    [
        ({}, ["chat", "--say", "Hi."], "nightmesh up"),
        ({}, ["run", "missing.yaml"], "No such file"),
        ({}, ["chat", "--memory", "maybe"], "read_only"),
        ({"MODLE": "x"}, ["up"], "Did you mean NIGHTMESH_MODEL?"),
        ({"MODEL": "/no/such/folder"}, ["up"], "is not a folder"),
        ({"ENGINE": "none", "TOOLCHAINS": "/no/such/folder"}, ["up"], "tools did not start: /no/such/folder"),
    ],
)
def test_a_failure_is_one_json_object_that_says_why(tmp_path, settings, arguments, said):
    mesh = LocalMesh(tmp_path, **settings)
    result = mesh.command(*arguments, "--json")
    assert result.returncode and said in str(json.loads(result.stdout)["error"]) and said in result.stderr
    assert {service["state"] for service in LocalMesh(tmp_path).services().values()} == {"stopped"}
