import threading

import pytest
from openai.types.chat import ChatCompletionChunk

from nightmesh.testing.hosted import hosted
from nightmesh.testing.scripted_model import Upstream, calls, in_turn, says
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.engines.upstream.servers import LlamaCpp
from nightmesh_inference.engines.upstream.stream import StreamedReply
from nightmesh_inference.request import read_request
from tests.support.helpers import fails_with

WAVE = '{"name": "wave", "arguments": {}}'
REQUEST = pb.GenerateRequest(messages=[{"role": "ROLE_USER", "content": "Hi."}], tools=[{"name": "wave"}])


@pytest.fixture
def upstream(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-someone-else")
    with Upstream() as server, hosted("inference", engine="openai", upstream_url=server.url) as mesh:

        def reply(*replies, **fields):
            server.script = in_turn(*replies)
            request = pb.GenerateRequest(**fields)
            request.MergeFrom(REQUEST)
            return mesh.client.inference.generate(request)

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


@pytest.mark.parametrize(
    "text", [WAVE, f"```json\n{WAVE}\n```", f"[{WAVE}]", '{"name": "wave", "parameters": {}}', f"{WAVE}\n</tool_call>"]
)
def test_a_call_without_its_tags_is_a_call(upstream, text):
    completion = upstream.reply(says(text))
    assert ([call.name for call in completion.message.tool_calls], completion.message.content) == (["wave"], "")
    refused = upstream.reply(says(text), tool_choice={"mode": "MODE_NONE"})
    assert (refused.finish_reason, refused.message.content) == (pb.FINISH_REASON_FORMAT_ERROR, "")


@pytest.mark.parametrize("text", ['{"name": "Ada", "age": 36}', "```json\n[1]\n```", "It ends with `</think>`.", "{"])
def test_text_that_only_looks_like_a_call_or_reasoning_is_the_answer(upstream, text):
    assert upstream.reply(says(text)).message.content == text


def streamed(pieces, prefix="", expects_reasoning=False):
    """The content that was streamed, and the completion."""
    reply = StreamedReply(read_request(REQUEST), LlamaCpp(None, "", {}), prefix, expects_reasoning=expects_reasoning)
    events = list(reply.begin())
    for piece in pieces:
        events += reply.read(ChatCompletionChunk.construct(choices=[{"delta": {"content": piece}}]))
    events += reply.flush()
    return "".join(event.content for event in events), reply.complete()


def test_reasoning_that_the_prompt_opened_is_no_part_of_the_answer():
    text = f"Perhaps <tool_call>{WAVE}</tool_call>.\n</think>\n\nHello."
    for expected in (False, True):
        content, completion = streamed(text, expects_reasoning=expected)
        assert (completion.message.content, list(completion.message.tool_calls)) == ("Hello.", [])
        assert completion.reasoning.startswith("Perhaps")
    assert content == "Hello."
    assert streamed("Hello.", expects_reasoning=True)[0] == "Hello."


@pytest.mark.parametrize("text", [" is Paris.", "It is Paris."])
def test_a_prefix_appears_once_whether_or_not_the_server_repeats_it(text):
    content, completion = streamed(text, prefix="It")
    assert content == completion.message.content == "It is Paris."


def test_a_server_that_cannot_continue_is_not_sent_the_prefix(upstream):
    assert upstream.reply(says("Hello."), reply_prefix="Ahoy").message.content == "Hello."
    assert "Ahoy" not in str(upstream.requests)


def test_thinking_is_turned_off_unless_the_server_refuses_the_field(upstream):
    upstream.reply((400, "Unrecognized request argument supplied: chat_template_kwargs"), says("Hello."))
    upstream.reply(says("Hello."))
    sent = [request.get("chat_template_kwargs") for request in upstream.requests]
    assert sent == [{"enable_thinking": False}, None, None]


def test_a_named_tool_is_the_only_one_sent_and_text_in_its_place_is_an_error(upstream):
    choice = {"mode": "MODE_REQUIRED", "name": "wave"}
    completion = upstream.reply(says("Hello."), tools=[{"name": "jump"}], tool_choice=choice)
    [request] = upstream.requests
    assert ([tool["function"]["name"] for tool in request["tools"]], request["tool_choice"]) == (["wave"], "required")
    assert completion.finish_reason == pb.FINISH_REASON_FORMAT_ERROR


def test_a_response_format_is_passed_on_and_checked(upstream):
    wanted = {"type": "TYPE_JSON_SCHEMA", "schema_json": '{"type": "object", "required": ["a"]}'}
    assert upstream.reply(says('{"a": "<tool_call>"}'), response_format=wanted).finish_reason == pb.FINISH_REASON_STOP
    assert upstream.requests[0]["response_format"]["json_schema"]["schema"]["required"] == ["a"]
    for wrong in ("{}", "Sure."):
        assert upstream.reply(says(wrong), response_format=wanted).finish_reason == pb.FINISH_REASON_FORMAT_ERROR


def test_the_temperature_can_be_left_to_the_server(upstream):
    for sampling in ({}, {"model_defaults": True}, {"model_defaults": True, "temperature": 1}):
        upstream.reply(says("Hello."), sampling=sampling)
    assert [request.get("temperature") for request in upstream.requests] == [0, None, 1]


def test_a_servers_failure_is_named(upstream):
    with fails_with("UNAVAILABLE", "`error`"):
        upstream.reply(says("The total is", finish="error"))
    with fails_with("UPSTREAM_REFUSED", "Start `vllm serve` with"):
        upstream.reply((400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'))


def test_a_prompt_that_the_server_cut_is_an_overflow(upstream, monkeypatch):
    monkeypatch.setattr("nightmesh.testing.scripted_model.tokens_in", lambda _: 4096)
    with fails_with("CONTEXT_OVERFLOW", "read only 4,096"):
        upstream.reply(says("Hello."), messages=[{"role": "ROLE_USER", "content": "word " * 40_000}])


def test_a_model_that_hangs_is_reported():
    released = threading.Event()
    with (
        Upstream(lambda _: released.wait() and says("Late.")) as server,
        hosted("inference", engine="openai", upstream_url=server.url, model_timeout_seconds=0.5) as mesh,
        fails_with("UNAVAILABLE", "nothing for 0.5 seconds"),
    ):
        mesh.client.inference.generate(REQUEST)
    released.set()


def test_a_mesh_with_no_model_says_so():
    with hosted("inference", engine="none") as mesh, fails_with("NO_MODEL", "NIGHTMESH_ENGINE"):
        mesh.client.inference.generate(REQUEST)
