"""The largest and deepest requests, sent to services whose memory is capped."""

import json
import resource
import time
from collections.abc import Callable
from functools import partial

import httpx
import psutil

from nightmesh import MeshError
from nightmesh.testing.local_mesh import SMALL_MODEL, LocalMesh, local_mesh
from nightmesh.v1 import harness_pb2, inference_pb2, memory_pb2, tools_pb2

HUGE = "word " * 1_500_000
MANY = 500_000
HEADROOM_BYTES = 512 * 2**20
ASKED = {"role": "ROLE_USER", "content": "Hello."}


def refusals() -> None:
    with local_mesh(MODEL=SMALL_MODEL) as mesh:
        for service in (psutil.Process(status["pid"]) for status in mesh.services().values()):
            service.rlimit(resource.RLIMIT_DATA, (service.memory_info().data + HEADROOM_BYTES,) * 2)
        for name, call in _calls(mesh).items():
            started = time.perf_counter()
            try:
                outcome = str(call()).split()[0]
            except MeshError as error:
                outcome = error.reason
            print(f"  {(time.perf_counter() - started) * 1e3:7.0f} ms  {outcome:<18}{name}")


def _calls(mesh: LocalMesh) -> dict[str, Callable[[], object]]:
    client = mesh.client
    url = mesh.services()["harness"]["openai"]
    headers = {"authorization": f"Bearer {(mesh.home / 'token').read_text()}"}
    folder = mesh.folder / "work"
    folder.mkdir()
    workspace = client.tools.open(folder, write=True)

    def generate(**fields: object) -> Callable[[], object]:
        return partial(client.inference.generate, inference_pb2.GenerateRequest(**{"messages": [ASKED]} | fields))

    def post(body: str) -> Callable[[], object]:
        return lambda: httpx.post(f"{url}/chat/completions", content=body, headers=headers, timeout=60).status_code

    task = harness_pb2.Task(name="big", workspace=str(folder), items=[{"id": "a"}] * MANY)
    session = harness_pb2.Session(name="s", format_version=1, turns=[{}] * MANY)
    export = memory_pb2.ImportRequest(user="ada", format_version=1, records=[{}] * MANY)
    wide = json.dumps({"type": "object", "properties": {str(n): {} for n in range(MANY)}})
    return {
        "a request over 8 MiB": partial(client.memory.observe, "ada", HUGE * 2),
        "a huge statement": partial(client.memory.observe, "ada", HUGE),
        "a huge question": partial(client.memory.probe, "ada", HUGE),
        "a huge topic to forget": partial(client.memory.forget, "ada", HUGE),
        "a huge setting": partial(client.memory.configure, **{HUGE: 1}),
        "many records": partial(client.memory._call, client.memory._stub.Import, export),
        "a huge prompt": generate(messages=[ASKED | {"content": HUGE}]),
        "many messages": generate(messages=[{"role": "ROLE_USER"}] * MANY),
        "a wide schema": generate(tools=[{"name": "a", "parameters_json": wide}]),
        "a deep schema": generate(tools=[{"name": "a", "parameters_json": '{"not":' * 30_000}]),
        "a huge turn": partial(client.harness.chat, user="ada", text=HUGE),
        "many turns": partial(client.harness.load_session, "ada", session),
        "many items": partial(client.harness.start_run, task),
        "a huge command": partial(client.tools.send, tools_pb2.RunShellRequest(workspace=workspace, command=HUGE)),
        "a huge path": partial(client.tools.send, tools_pb2.ReadFileRequest(workspace=workspace, path=HUGE)),
        "a huge pattern": partial(client.tools.send, tools_pb2.ListFilesRequest(workspace=workspace, pattern=HUGE)),
        "HTTP: over 8 MiB": post(HUGE * 2),
        "HTTP: deep JSON": post('{"messages":' + "[" * MANY),
        "HTTP: many messages": post(json.dumps({"messages": [{}] * MANY})),
    }
