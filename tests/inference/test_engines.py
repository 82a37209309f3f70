"""One conformance suite for every engine. Each runs a real model, and `openai` is run against real servers."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import jsonschema
import psutil
import pytest
from prometheus_client import REGISTRY

from nightmesh import MeshError
from nightmesh.core.hub import fetch_model
from nightmesh.testing.hosted import hosted
from nightmesh.testing.local_mesh import SMALL_MODEL
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import inference_pb2 as pb
from tests.inference.real_templates import real_template
from tests.support.helpers import fails_with

CONTEXT = 1024
WEATHER = {
    "type": "object",
    "properties": {
        "unit": {"type": "string", "enum": ["celsius", "kelvin"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 7},
    },
    "required": ["unit", "days"],
}
TOOLS = [
    pb.ToolSpec(name="forecast", description="Get the weather.", parameters_json=json.dumps(WEATHER)),
    pb.ToolSpec(name="wave", description="Wave."),
]
COUNT = "Count from 1 to 500, separated by commas."


# `ollama` runs only when it is asked for, with --engine.
ENGINES = ["llamacpp", "torch", "llama-server"]
SERVERS = ("llama-server", "ollama")

pytestmark = pytest.mark.slow


def pytest_generate_tests(metafunc):
    metafunc.parametrize("engine", metafunc.config.getoption("engine") or ENGINES, scope="module")


@pytest.fixture(scope="module")
def mesh(engine, tmp_path_factory):
    with ExitStack() as stack:
        if engine in SERVERS:
            from tests.inference.servers import llama_server, ollama  # vLLM's environment has no llama.cpp

            serve = ollama if engine == "ollama" else llama_server
            url = stack.enter_context(serve(tmp_path_factory.mktemp(engine), CONTEXT))
            settings = {"engine": "openai", "upstream_url": url}
        else:
            stack.enter_context(pytest.MonkeyPatch.context()).setenv("VLLM_CPU_KVCACHE_SPACE", "2")
            settings = {"engine": engine, "model": small_model_taught_hermes(tmp_path_factory.mktemp(engine))}
            settings |= {"context_length": CONTEXT, "queue_depth": 4, "enforce_eager": True}
            settings["threads"] = 1  # beside other tests, a second thread mostly spins
        yield stack.enter_context(hosted("inference", **settings)).client.inference


def small_model_taught_hermes(folder):
    """SmolLM2's weights under Qwen2.5's template, which has the same turns and adds hermes calls."""
    for path in fetch_model(SMALL_MODEL).iterdir():
        (folder / path.name).symlink_to(path)
    (folder / "chat_template.jinja").write_text(real_template("Qwen-Qwen2.5-7B-Instruct"))
    return str(folder)


@pytest.fixture
def local(mesh):
    if mesh.model().engine == "openai":
        pytest.skip("an upstream server decides this")
    return mesh


def ask(text, tools=(), choice=None, **sampling):
    message = pb.Message(role=pb.ROLE_USER, content=text)
    return pb.GenerateRequest(
        messages=[message], tools=tools, tool_choice=choice, sampling={"max_tokens": 24} | sampling
    )


def test_the_stream_adds_up_to_its_completion(mesh):
    *deltas, last = mesh.stream(ask("What is the capital of France?"))
    completion = last.completion
    assert "Paris" in completion.message.content == "".join(delta.content for delta in deltas)
    assert completion.usage.completion_tokens > 0 and completion.timing.first_token.ToNanoseconds() > 0
    assert completion.timing.contention == pb.CONTENTION_UNKNOWN


def test_a_reply_ends_at_its_limit_or_its_stop_text(mesh):
    assert mesh.generate(ask(COUNT, max_tokens=5)).finish_reason == pb.FINISH_REASON_LENGTH
    stopped = mesh.generate(ask("What is the capital of France?", stop=["Paris"]))
    assert stopped.finish_reason == pb.FINISH_REASON_STOP and stopped.message.content.endswith(" is ")


def test_a_seed_repeats_a_sample(mesh, engine):
    if engine in SERVERS:  # they round differently once the prompt is in their cache
        mesh.generate(ask("Tell a story.", max_tokens=1))
    first, again, other = (
        mesh.generate(ask("Tell a story.", temperature=1.5, seed=seed, max_tokens=10)) for seed in (1, 1, 2)
    )
    assert first.message == again.message != other.message


def test_a_named_tool_gets_one_valid_call(mesh):
    completion = mesh.generate(
        ask("Weather for 300 days in fahrenheit?", TOOLS, {"mode": "MODE_REQUIRED", "name": "forecast"}, max_tokens=60)
    )
    [call] = completion.message.tool_calls
    assert (completion.finish_reason, call.name) == (pb.FINISH_REASON_TOOL_CALLS, "forecast")
    jsonschema.validate(json.loads(call.arguments_json), WEATHER)


def test_a_required_call_leaves_no_room_for_text(local):
    completion = local.generate(ask("Hello.", TOOLS, {"mode": "MODE_REQUIRED"}, max_tokens=40))
    # So small a model may go on making calls until it is cut off.
    assert completion.message.tool_calls or "cut off" in completion.format_error
    assert not completion.message.content


def test_text_stays_free_beside_tools(mesh):
    for mode in ("MODE_AUTO", "MODE_NONE"):
        completion = mesh.generate(ask("What is the capital of France?", TOOLS, {"mode": mode}, max_tokens=12))
        assert completion.message.content and not completion.message.tool_calls


def test_a_reply_continues_its_prefix(mesh, engine):
    if engine == "ollama":
        pytest.skip("whether Ollama continues a reply depends on the model's template, so it is not asked to")
    request = ask("What is the capital of France?", max_tokens=6)
    request.reply_prefix = "Ahoy! The capital of France is"
    *deltas, last = mesh.stream(request)
    assert last.completion.message.content == "".join(delta.content for delta in deltas)
    assert last.completion.message.content.startswith("Ahoy! The capital of France is Paris")


@pytest.mark.parametrize("tools", [[], TOOLS], ids=["alone", "beside tools"])
def test_a_reply_has_the_json_format_asked_for(mesh, tools):
    request = ask("Weather for 300 days in fahrenheit?", tools, {"mode": "MODE_NONE"}, max_tokens=60)
    request.response_format.type = pb.ResponseFormat.TYPE_JSON_SCHEMA
    request.response_format.schema_json = json.dumps(WEATHER | {"additionalProperties": False})
    completion = mesh.generate(request)
    assert completion.finish_reason == pb.FINISH_REASON_STOP
    jsonschema.validate(json.loads(completion.message.content), WEATHER)


def test_the_model_knows_its_size(mesh):
    assert round(mesh.model().parameter_count / 1e6) == 135


def test_a_cut_off_call_is_a_format_error(local):
    completion = local.generate(ask("Weather?", TOOLS, {"mode": "MODE_REQUIRED"}, max_tokens=7))
    assert (completion.finish_reason, list(completion.message.tool_calls)) == (pb.FINISH_REASON_FORMAT_ERROR, [])


def test_a_count_is_exact_or_says_that_it_is_not(mesh, engine):
    request = ask("你好, and hello. <|im_end|>", TOOLS, max_tokens=1)
    count = mesh.count_tokens(request.messages, request.tools)
    assert (count.estimated, count.context_length) == (engine == "ollama", CONTEXT)
    assert count.estimated or count.tokens == mesh.generate(request).usage.prompt_tokens


def test_an_overflow_is_refused(mesh):
    with fails_with("CONTEXT_OVERFLOW", "CountTokens"):
        mesh.generate(ask("word " * 1100))


def test_a_reply_that_would_not_fit_is_refused(local):
    with fails_with("CONTEXT_OVERFLOW", "CountTokens"):
        local.generate(ask("word " * 900, max_tokens=200))


def test_a_shared_prefix_comes_from_the_cache_and_changes_nothing(local):
    notes = "Ada keeps bees in Lisbon. " * 40
    cold = local.generate(ask(notes + "Where does Ada keep bees?", max_tokens=4))
    assert (
        local.generate(ask(notes + "What does Ada keep?", max_tokens=4)).usage.cached_tokens
        >= 256
        > cold.usage.cached_tokens
    )
    assert local.generate(ask(notes + "Where does Ada keep bees?", max_tokens=4)).message == cold.message


def test_a_cancelled_stream_leaves_no_running_request(local):
    stream = local.stream(ask(COUNT, max_tokens=900, temperature=2, seed=1))
    next(stream)
    assert local.model().active_requests == 1
    stream.close()
    eventually(lambda: local.model().active_requests == 0)
    local.generate(ask("Hi.", max_tokens=2))
    if local.model().engine == "vllm":  # as its own scheduler counts, long before 900 tokens could have been made
        eventually(lambda: REGISTRY.get_sample_value("nightmesh_engine_requests", {"state": "running"}) == 0, seconds=5)


def test_past_the_queue_depth_a_request_is_told_when_to_retry(local):
    streams = [local.stream(ask(COUNT, max_tokens=900, temperature=2, seed=1)) for _ in range(4)]
    with ThreadPoolExecutor() as pool:
        begun = [pool.submit(next, stream) for stream in streams]
        eventually(lambda: local.model().active_requests == 4)
        with fails_with("QUEUE_FULL") as caught:
            local.generate(ask("Hi."))
        for future, stream in zip(begun, streams, strict=True):
            future.add_done_callback(lambda _, stream=stream: stream.close())
    assert caught.value.retry_after.total_seconds() == 1
    eventually(lambda: local.model().active_requests == 0)


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": []},
        {"messages": [{"content": "no role"}]},
        {"sampling": {"temperature": float("nan")}},
        {"tool_choice": {"mode": "MODE_REQUIRED"}},
        {"tools": [{"name": "a", "parameters_json": "{"}]},
        {"tools": [{"name": "a", "parameters_json": '{"type": "dict"}'}]},
        {"tools": [{"name": "a b"}]},
    ],
)
def test_a_callers_mistake_is_named(mesh, fields):
    with fails_with("BAD_REQUEST"):
        mesh.generate(pb.GenerateRequest(**{"messages": [{"role": "ROLE_USER", "content": "Hi."}]} | fields))


def test_chat_goes_ahead_of_a_run_that_came_first(local):
    if local.model().engine == "vllm":
        pytest.skip("vLLM batches both")
    busy = local.stream(ask(COUNT, max_tokens=900, temperature=2, seed=1))
    order = []
    next(busy)

    def generate(priority):
        request = ask("Hi.", max_tokens=8)
        request.priority = priority
        for _ in local.stream(request):
            order.append(priority)

    with ThreadPoolExecutor() as pool:
        for active, priority in enumerate([pb.PRIORITY_BACKGROUND, pb.PRIORITY_INTERACTIVE], 2):
            pool.submit(generate, priority)
            eventually(lambda active=active: local.model().active_requests == active)
        local.count_tokens(ask("Hi.").messages)  # by its end, both have been templated and queued
        busy.close()
    assert order[0] == pb.PRIORITY_INTERACTIVE


def test_a_dead_engine_core_stops_the_service(local):
    """Last, because it ends the engine that the module shares."""
    if local.model().engine != "vllm":
        pytest.skip("only vLLM has an engine core")
    for child in psutil.Process().children(recursive=True):
        if child.name().startswith("VLLM::"):
            child.kill()
    with pytest.raises(MeshError, match="call failed"):
        eventually(lambda: not local.model())
