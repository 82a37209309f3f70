"""The HTTP routes, through the official client."""

import threading

import httpx
import openai
import pytest
from prometheus_client import REGISTRY

from nightmesh.testing.hosted import TOKEN
from nightmesh.testing.scripted_model import calls, in_turn, prompt_of, says
from nightmesh.testing.waiting import eventually

WEATHER = {
    "type": "function",
    "function": {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}},
}


@pytest.fixture
def client(mesh, model):
    model.script = in_turn(says("Noted."))
    with openai.OpenAI(base_url=f"http://{mesh.settings['http_listen']}/v1", api_key=TOKEN, max_retries=0) as client:
        yield client


class Window:
    """A client that keeps its history, and sends all of it each time."""

    def __init__(self, client, user):
        self.client, self.user, self.messages = client, user, [{"role": "system", "content": "You are a pirate."}]

    def send(self, **options):
        return self.client.chat.completions.create(model="any", messages=self.messages, user=self.user, **options)

    def say(self, text, **options):
        self.messages.append({"role": "user", "content": text})
        self.messages.append((reply := self.send(**options)).choices[0].message)
        return reply


@pytest.fixture
def window(client, user):
    return Window(client, user)


def test_a_fact_reaches_another_conversation_of_that_user_alone(client, user, window, model):
    assert [each.id for each in client.models.list()] == ["nightmesh"]
    window.say([{"type": "text", "text": "我的项目代号是 青鸾-83。"}])
    reply = Window(client, user).say("我的项目代号是什么？")
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("Noted.", "stop")
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + 10
    assert reply.nightmesh["probe"]["stop_reason"] == "evidence_found"
    assert "青鸾-83" in prompt_of(model.requests[-1]) and "pirate" in model.requests[-1]["messages"][0]["content"]
    for other, options in ((user + "-2", {}), (user, {"extra_body": {"memory": "off"}})):
        Window(client, other).say("我的项目代号是什么？", **options)
        assert "青鸾-83" not in prompt_of(model.requests[-1])


def test_streaming(window):
    window.messages.append({"role": "user", "content": "Hello."})
    *parts, last, totals = window.send(stream=True, stream_options={"include_usage": True})
    assert "".join(each.choices[0].delta.content for each in parts) == "Noted."
    assert parts[0].choices[0].delta.role == "assistant" and last.choices[0].finish_reason == "stop"
    assert last.nightmesh["stop"] == "answered" and totals.usage.completion_tokens == 10


def test_the_clients_own_tools(mesh, client, user, window, model):
    model.script = in_turn(calls(("weather", {"city": "Oslo"})))
    reply = window.say("Is it cold in Oslo?", tools=[WEATHER]).choices[0]
    [call] = reply.message.tool_calls
    assert (reply.finish_reason, call.function.arguments) == ("tool_calls", '{"city": "Oslo"}')
    with client.chat.completions.stream(model="any", messages=window.messages[:2], tools=[WEATHER]) as stream:
        assert stream.get_final_completion().choices[0].message.tool_calls[0].function.name == "weather"
    window.messages.append({"role": "tool", "tool_call_id": call.id, "content": "My desk is A1."})
    model.script = in_turn(says("Yes."))
    assert window.send(tools=[WEATHER]).choices[0].message.content == "Yes."
    assert model.requests[-1]["messages"][-1]["role"] == "tool" and not list(mesh.client.memory.records(user))


def test_a_resent_history_stores_nothing_twice(mesh, user, window):
    for text in ("My desk is A1.", "My desk is B2.", "Hello."):
        window.say(text)
    window.messages = window.messages[:4]
    window.send()
    assert [each.fact.value for each in mesh.client.memory.history(user, attribute="desk")] == ["A1", "B2"]


@pytest.mark.parametrize("in_speech", [True, False])
def test_a_resent_history_does_not_bring_a_forgotten_fact_back(mesh, user, window, model, in_speech):
    window.say("My cat is Tom.")
    model.script = in_turn(says("Noted: wombat-9."), says("Still wombat-9."), says("Done."))
    window.say("My passphrase is wombat-9.")
    window.say("Are you sure?")
    window.say("Forget my passphrase.") if in_speech else mesh.client.memory.forget(user, "my passphrase")
    window.say("Name a river.")
    window.say("What is my passphrase?")
    assert all("wombat" not in prompt_of(each) and "Tom" in prompt_of(each) for each in model.requests[-2:])
    assert "Name a river." in prompt_of(model.requests[-1])
    assert "wombat" not in str(list(mesh.client.memory.records(user)))


@pytest.mark.parametrize(
    ("changes", "error", "cause"),
    [
        ({"extra_headers": {"Authorization": "Bearer wrong"}}, openai.AuthenticationError, "invalid_api_key"),
        ({"messages": []}, openai.BadRequestError, "messages"),
        ({"messages": [{"role": "assistant", "content": "Hi"}]}, openai.BadRequestError, "nothing to answer"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, openai.BadRequestError, "'text'"),
        ({"messages": [{"role": "user", "content": "y?" * 20_000}]}, openai.BadRequestError, "context_length_exceeded"),
        ({"n": 2, "stream": True}, openai.BadRequestError, "n: "),
    ],
)
def test_errors_have_openais_shape(client, changes, error, cause):
    with pytest.raises(error) as caught:
        client.chat.completions.create(**{"model": "any", "messages": [{"role": "user", "content": "Hi"}]} | changes)
    assert caught.value.type == "invalid_request_error" and cause in f"{caught.value.code} {caught.value}"


@pytest.mark.parametrize(
    ("path", "content", "status"),
    [("chat/completions", b"\xff{", 400), ("chat/completions", b" " * 9 * 2**20, 413), ("embeddings", b"{}", 404)],
    ids=["not JSON", "too large", "no route"],
)
def test_what_is_no_request_at_all(client, path, content, status):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    response = httpx.post(f"{client.base_url}{path}", content=content, headers=headers, trust_env=False)
    assert response.status_code == status and response.json()["error"]["message"]


def test_a_dropped_connection_cancels_the_work_and_is_no_server_error(mesh, window, model):
    def served(code):
        labels = {"service": "openai", "method": "completions", "code": code}
        return REGISTRY.get_sample_value("nightmesh_rpc_seconds_count", labels) or 0

    released, before = threading.Event(), served("CANCELLED")
    model.script = lambda _: released.wait() and says("Late.")
    try:
        with pytest.raises(openai.APITimeoutError):
            window.say("Hello.", timeout=2)
        eventually(lambda: served("CANCELLED") > before and not mesh.client.inference.model().active_requests)
    finally:
        released.set()
    assert not served("INTERNAL")
