import pytest

from nightmesh.testing.hosted import hosted
from nightmesh.testing.scripted_model import Upstream, calls, in_turn, says
from nightmesh.v1 import inference_pb2 as pb
from tests.support.helpers import fails_with

WAVE = '{"name": "wave", "arguments": {}}'
REQUEST = pb.GenerateRequest(messages=[{"role": "ROLE_USER", "content": "Hi."}], tools=[{"name": "wave"}])


@pytest.fixture
def upstream(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-someone-else")
    with Upstream() as server, hosted("inference", engine="openai", upstream_url=server.url) as mesh:

        def reply(*replies):
            server.script = in_turn(*replies)
            return mesh.client.inference.generate(REQUEST)

        server.reply = reply
        yield server


@pytest.mark.parametrize(
    "reply",
    [
        says(f"<tool_call>{WAVE}{WAVE}</tool_call>"),
        says(f"<tool_call>{WAVE}"),
        says("", reasoning_content=f"<tool_call>{WAVE}</tool_call>"),
        calls(("wave", "{}{}")),
        calls(("wave", '{"a": NaN}')),
        calls(("wave", "[]")),
        calls(("wave", {}), ("jump", {})),
        calls(("wave", {})) | {"finish": "length"},
    ],
)
def test_a_malformed_call_is_never_a_finished_answer(upstream, reply):
    completion = upstream.reply(reply)
    assert completion.finish_reason == pb.FINISH_REASON_FORMAT_ERROR and completion.format_error
    assert not completion.message.tool_calls


def test_calls_are_read_from_the_native_field_and_from_the_text(upstream):
    same_index = {"tool_calls": calls(("wave", {}))["tool_calls"] * 2}
    for reply in (calls(("wave", {}), ("wave", "")), same_index, says(f"<tool_call>{WAVE}</tool_call>\n" * 2)):
        assert [call.name for call in upstream.reply(reply).message.tool_calls] == ["wave", "wave"]
    assert upstream.requests[0]["tools"][0]["function"]["name"] == "wave"
    assert "someone-else" not in str(upstream.headers[0])


def test_only_what_is_safe_is_retried(upstream):
    assert upstream.reply((503, "busy"), says("Hello.")).message.content == "Hello."
    with fails_with("UPSTREAM_REFUSED", "no such model"):
        upstream.reply((404, "no such model"))
    with fails_with("UNAVAILABLE", "broke off"):
        upstream.reply(says("Half a", finish=None))
    with fails_with("UNAVAILABLE"):
        upstream.reply({"drop": True})
    assert len(upstream.requests) == 5


def test_a_mesh_with_no_model_says_so():
    with hosted("inference", engine="none") as mesh, fails_with("NO_MODEL", "NIGHTMESH_ENGINE"):
        mesh.client.inference.generate(REQUEST)
