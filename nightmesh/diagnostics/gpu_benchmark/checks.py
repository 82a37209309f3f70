"""What is checked once on the running mesh: the selftest, tool calls and the contention verdict."""

import asyncio
import json
import sys

from nightmesh.core.plain import enum_word
from nightmesh.diagnostics.gpu_benchmark.servers import MeshUnderTest
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.settings import has_gpu

# Each request, the tool that it calls for, and that tool's arguments.
CALLS: list[tuple[str, str, dict[str, object]]] = [
    ("What is the weather in Oslo?", "weather", {"city": "Oslo"}),
    ("Set a timer for 15 minutes.", "set_timer", {"minutes": 15}),
    ("Show me the file notes/todo.md.", "read_file", {"path": "notes/todo.md"}),
    ("Turn the lights off.", "switch_lights", {"on": False}),
]
TYPES = {str: "string", int: "integer", bool: "boolean"}
NEIGHBOUR = """
import torch
matrix = torch.ones(2048, 2048, device="cuda")
print(flush=True)
while True:
    (matrix @ matrix).sum().item()
"""


async def check(mesh: MeshUnderTest, tokens: int) -> dict[str, str]:
    failed = [row["name"] for row in mesh.command("selftest")["checks"] if row["state"] == "failed"]
    return {
        "Selftest": f"failed: {', '.join(failed)}" if failed else "passed",
        "Tool calls": f"{await _right_calls(mesh)} of {len(CALLS)} right",
        "Verdict, alone": await _verdict(mesh, tokens),
        "Verdict, beside a second process": await _verdict_with_neighbour(mesh, tokens),
    }


async def _right_calls(mesh: MeshUnderTest) -> int:
    tools = []
    for _, name, arguments in CALLS:
        properties = {key: {"type": TYPES[type(value)]} for key, value in arguments.items()}
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        tools.append(pb.ToolSpec(name=name, description=name.replace("_", " "), parameters_json=json.dumps(schema)))
    right = 0
    for text, name, arguments in CALLS:
        message = pb.Message(role=pb.ROLE_USER, content=text)
        request = pb.GenerateRequest(messages=[message], tools=tools, sampling=pb.Sampling(max_tokens=64))
        _, completion = await mesh.generate(request)
        made = [(call.name, json.loads(call.arguments_json)) for call in completion.message.tool_calls]
        if made == [(name, arguments)]:
            right += 1
    return right


async def _verdict(mesh: MeshUnderTest, tokens: int) -> str:
    reply = await mesh.ask("Write a very long story about a harbour.", tokens)
    return enum_word(pb.Contention.DESCRIPTOR, reply.contention)


async def _verdict_with_neighbour(mesh: MeshUnderTest, tokens: int) -> str:
    if not has_gpu():
        return "not run: there is no GPU"
    neighbour = await asyncio.create_subprocess_exec(sys.executable, "-c", NEIGHBOUR, stdout=asyncio.subprocess.PIPE)
    try:
        if not neighbour.stdout or not await neighbour.stdout.readline():
            return "not run: a second process found no room on the GPU"
        return await _verdict(mesh, tokens)
    finally:
        if neighbour.returncode is None:
            neighbour.kill()
        await neighbour.wait()
