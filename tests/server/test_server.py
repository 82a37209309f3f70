import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

import grpc
import pytest
from prometheus_client import REGISTRY

import nightmesh
from nightmesh import MeshError, Reason
from nightmesh.core.settings import known_variables, load_settings
from nightmesh.local.process import is_serving
from nightmesh.local.settings import LocalSettings
from nightmesh.server.downstream import open_channel
from nightmesh.testing.hosted import TOKEN, hosted
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import inference_pb2, inference_pb2_grpc, memory_pb2, memory_pb2_grpc
from tests.support.helpers import fails_with

DOCS = Path(__file__).parents[2] / "docs"


class Far(inference_pb2_grpc.InferenceServiceServicer):
    async def GetModel(self, request, context):
        return await self.behave(context)


@pytest.fixture
def relay():
    """A call to memory's Probe that goes on to inference's GetModel, which the test scripts."""
    far = Far()

    @asynccontextmanager
    async def far_lifespan(host):
        inference_pb2_grpc.add_InferenceServiceServicer_to_server(far, host.server)
        yield

    @asynccontextmanager
    async def near_lifespan(host):
        class Near(memory_pb2_grpc.MemoryServiceServicer):
            async def Probe(self, request, context):
                await inference_pb2_grpc.InferenceServiceStub(channel).GetModel(inference_pb2.GetModelRequest())
                return memory_pb2.ProbeResponse()

        async with open_channel(host.settings.inference_address, host.settings) as channel:
            memory_pb2_grpc.add_MemoryServiceServicer_to_server(Near(), host.server)
            yield

    with hosted(drain_seconds=60) as mesh:
        mesh.start("inference", far_lifespan)
        mesh.start("memory", near_lifespan)
        mesh.far = far
        yield mesh


def raw_probe(mesh, **options):
    channel = grpc.insecure_channel(mesh.addresses["memory"])
    method = channel.unary_unary("/nightmesh.v1.MemoryService/Probe")
    mesh.keep = channel
    return method.future(options.pop("body", b""), metadata=[("authorization", f"Bearer {TOKEN}")], **options)


def test_a_wrong_token_is_refused_and_health_needs_none(relay):
    with nightmesh.connect(relay.addresses, "wrong") as mesh, fails_with("BAD_TOKEN", "Bearer"):
        mesh.memory.probe("ada", "?")
    assert is_serving(relay.addresses["memory"])


def test_the_deadline_reaches_downstream(relay):
    remaining = []

    async def behave(context):
        remaining.append(context.time_remaining())
        return inference_pb2.GetModelResponse()

    relay.far.behave = behave
    raw_probe(relay, timeout=500).result()
    assert 0 < remaining[0] < 510


def test_cancellation_reaches_downstream(relay):
    entered = threading.Event()
    cancelled = threading.Event()

    async def behave(_):
        entered.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    relay.far.behave = behave
    call = raw_probe(relay)
    assert entered.wait(60)
    call.cancel()
    assert cancelled.wait(60)


def test_a_reason_and_its_hint_survive_two_hops_and_are_counted(relay):
    async def behave(_):
        raise MeshError(Reason.NO_MODEL, "没有模型。" * 5000, "Call GetModel.")

    relay.far.behave = behave
    with fails_with("NO_MODEL") as caught:
        relay.client.memory.probe("ada", "?")
    assert (caught.value.hint, caught.value.message[:5]) == ("Call GetModel.", "没有模型。")
    labels = {"service": "nightmesh.v1.MemoryService", "method": "Probe", "code": "FAILED_PRECONDITION"}
    assert eventually(lambda: REGISTRY.get_sample_value("nightmesh_rpc_seconds_count", labels)) >= 1


def test_a_bug_is_internal_and_its_text_stays_in_the_service(relay):
    async def behave(_):
        raise KeyError("a secret")

    relay.far.behave = behave
    with fails_with("INTERNAL") as caught:
        relay.client.memory.probe("ada", "?")
    assert "secret" not in str(caught.value)


def test_a_malformed_request_is_the_callers_mistake(relay):
    assert raw_probe(relay, body=b"\xff\xff\xff").code() == grpc.StatusCode.INVALID_ARGUMENT
    with fails_with("TOO_LARGE"):
        relay.client.memory.probe("ada", "x" * 9 * 2**20)


def test_a_drain_lets_a_call_finish(relay):
    entered = threading.Event()
    release = threading.Event()

    async def behave(_):
        entered.set()
        await asyncio.to_thread(release.wait, 60)
        return inference_pb2.GetModelResponse(model="finished")

    relay.far.behave = behave
    with ThreadPoolExecutor() as pool:
        call = pool.submit(relay.client.inference.model)
        assert entered.wait(60)
        pool.submit(relay.stop, "inference")
        eventually(lambda: not is_serving(relay.addresses["inference"]))
        release.set()
        assert call.result().model == "finished"


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("NIGHTMESH_ENGIN", "torch", "Did you mean NIGHTMESH_ENGINE"),
        ("NIGHTMESH_ENGINE", "gpt", "NIGHTMESH_ENGINE: .*'torch'"),
        ("NIGHTMESH_ENGINE", "openai", "NIGHTMESH_UPSTREAM_URL"),
        ("NIGHTMESH_QUEUE_DEPTH", "0", "NIGHTMESH_QUEUE_DEPTH"),
    ],
)
def test_a_bad_setting_is_refused_by_name(monkeypatch, name, value, said):
    monkeypatch.setenv(name, value)
    with fails_with("BAD_SETTING", said):
        load_settings(LocalSettings)


def test_the_docs_have_every_setting_and_every_reason():
    assert set(re.findall(r"NIGHTMESH_\w+", (DOCS / "settings.md").read_text())) == known_variables()
    rows = (DOCS / "api.md").read_text().splitlines()
    assert [
        reason for reason in Reason if not any(f"`{reason}`" in row and reason.code.name in row for row in rows)
    ] == []
