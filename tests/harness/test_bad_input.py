"""Every call of every service, filled with the values that break things. A caller's mistake is never INTERNAL."""

import random

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message_factory import GetMessageClass

from nightmesh import MeshError, Reason
from nightmesh.core.wire import MAX_MESSAGES
from nightmesh.testing.hosted import TOKEN
from nightmesh.testing.scripted_model import in_turn, says
from nightmesh.v1 import harness_pb2, inference_pb2, memory_pb2, tools_pb2
from nightmesh_harness.chat.compaction import USUAL_BUDGET
from tests.support.helpers import fails_with

pytestmark = pytest.mark.slow

MODULES = {"inference": inference_pb2, "memory": memory_pb2, "tools": tools_pb2, "harness": harness_pb2}
METHODS = [
    (name, method)
    for name, module in MODULES.items()
    for method in module.DESCRIPTOR.services_by_name[f"{name.title()}Service"].methods
]
TEXTS = [
    "",
    " ",
    "a",
    "a",
    "a/b",
    "\0",
    "*",
    "[",
    "\\",
    "-x",
    "%s{0}",
    "\n",
    "王😀",
    "{}",
    "null",
    "x" * 300,
    "x" * 5000,
]
NUMBERS = {
    Field.CPPTYPE_INT32: [0, 1, -1, 2**31 - 1, -(2**31)],
    Field.CPPTYPE_INT64: [0, 1, -1, 2**63 - 1, -(2**63)],
    Field.CPPTYPE_UINT32: [0, 1, 2, 2**32 - 1],
    Field.CPPTYPE_UINT64: [0, 1, 2, 2**64 - 1],
    Field.CPPTYPE_FLOAT: [0, 0.5, -1, float("nan"), float("inf")],
    Field.CPPTYPE_DOUBLE: [0, 0.5, -1, float("nan"), float("inf")],
    Field.CPPTYPE_BOOL: [False, True],
    Field.CPPTYPE_ENUM: [0, 1, 2, 2, 99],
}
TRIES = 15


def filled(descriptor, chance, right, depth=0):
    """`right` has values that get a request past its first checks."""
    return {
        field.name: value_of(field, chance, right, depth)
        for field in descriptor.fields
        if depth < 4 and field.name != "follow" and chance.random() < (0.95 if field.name in right else 0.6)
    }


def value_of(field, chance, right, depth):
    def one():
        if field.message_type:
            return filled(field.message_type, chance, right, depth + 1)
        if (
            field.name in right
            and field.cpp_type not in NUMBERS.keys() - {Field.CPPTYPE_UINT32}
            and chance.random() < 0.9
        ):
            return right[field.name]
        return chance.choice(NUMBERS.get(field.cpp_type, TEXTS))

    if field.message_type and field.message_type.GetOptions().map_entry:
        return {chance.choice(TEXTS): chance.choice(TEXTS)}
    return [one() for _ in range(chance.randrange(3))] if field.is_repeated else one()


@pytest.mark.parametrize(("service", "method"), METHODS, ids=[method.name for _, method in METHODS])
def test_no_request_is_an_internal_error(mesh, model, user, night, service, method):
    model.script = in_turn(says("Noted."))
    chance = random.Random(method.name)
    faults = []
    managed = tools_pb2.OpenWorkspaceRequest(managed={"name": night.name, "source": str(night.repository)})
    right = {"user": user, "format_version": 1}
    right |= {"workspace": mesh.client.tools.send(managed).workspace.id} if service == "tools" else {}
    path = f"/{method.containing_service.full_name}/{method.name}"
    call = mesh.client._transports[service].channel.unary_stream(path)
    for _ in range(TRIES):
        request = GetMessageClass(method.input_type)(**filled(method.input_type, chance, right))
        try:
            list(call(request.SerializeToString(), metadata=[("authorization", f"Bearer {TOKEN}")], timeout=120))
        except grpc.RpcError as error:
            if MeshError.from_rpc(error).reason in (Reason.INTERNAL, Reason.DEADLINE_EXCEEDED):
                faults.append((error.details(), str(request)[:600]))
    mesh.client.harness.configure_chat(USUAL_BUDGET)

    assert faults == []


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": [{"role": "ROLE_USER"}] * (MAX_MESSAGES + 1)}, "10,001 messages"),
        ({"tools": [{"name": "a", "description": "x" * 250_001}]}, "250,001 characters"),
        ({"sampling": {"stop": ["x" * 257]}}, "1 to 256"),
    ],
)
def test_a_prompt_past_a_limit_is_refused_by_name(mesh, fields, cause):
    with fails_with("BAD_REQUEST", cause):
        mesh.client.inference.generate(inference_pb2.GenerateRequest(**{"messages": [{"role": "ROLE_USER"}]} | fields))
