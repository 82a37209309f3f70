"""The HTTP routes, through the official client."""

import json
import threading

import httpx
import jwt
import openai
import pytest
from prometheus_client import REGISTRY

from nightmesh.storage import open_store
from nightmesh.storage.store import opaque, put
from nightmesh.testing.hosted import TOKEN, on_loop
from nightmesh.testing.scripted_model import calls, in_turn, prompt_of, says
from nightmesh.testing.waiting import eventually
from nightmesh_harness.chat.mark_store import UserMarks
from tests.harness.conftest import stored_sessions

pytestmark = pytest.mark.slow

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
        self.client = client
        self.user = user
        self.messages = [{"role": "system", "content": "You are a pirate."}]

    def send(self, **options):
        return self.client.chat.completions.create(model="any", messages=self.messages, user=self.user, **options)

    def say(self, text, **options):
        self.messages.append({"role": "user", "content": text})
        reply = self.send(**options)
        self.messages.append(reply.choices[0].message)
        return reply


@pytest.fixture
def window(client, user):
    return Window(client, user)


def test_a_temperature_is_passed_on_only_if_it_is_given(window, model):
    window.say("Hello.")
    assert "temperature" not in model.requests[-1]
    window.say("Hello again.", temperature=0)
    assert model.requests[-1]["temperature"] == 0


def test_a_fact_reaches_another_conversation_of_that_user_alone(client, user, window, model):
    assert [item.id for item in client.models.list()] == ["nightmesh"]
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
    assert "".join(item.choices[0].delta.content for item in parts) == "Noted."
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
    assert [item.fact.value for item in mesh.client.memory.history(user, attribute="desk")] == ["A1", "B2"]


@pytest.mark.parametrize("in_speech", [True, False])
def test_a_resent_history_does_not_bring_a_forgotten_fact_back(mesh, user, window, model, in_speech):
    window.say("My cat is Tom.")
    model.script = in_turn(says("Noted: wombat-9."), says("Still wombat-9."), says("Done."))
    window.say("My passphrase is wombat-9.")
    window.say("Are you sure?")
    window.say("Forget my passphrase.") if in_speech else mesh.client.memory.forget(user, "my passphrase")
    window.say("Which river is longest?")
    window.say("What is my passphrase?")
    assert all("wombat" not in prompt_of(item) and "Tom" in prompt_of(item) for item in model.requests[-2:])
    assert "Which river is longest?" in prompt_of(model.requests[-1])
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

    released = threading.Event()
    before = served("CANCELLED")
    model.script = lambda _: released.wait() and says("Late.")
    try:
        with pytest.raises(openai.APITimeoutError):
            window.say("Hello.", timeout=2)
        eventually(lambda: served("CANCELLED") > before and not mesh.client.inference.model().active_requests)
    finally:
        released.set()
    assert not served("INTERNAL")


def remembered(mesh, user):
    return " ".join(record.text for record in mesh.client.memory.export(user).records)


def test_only_what_the_user_typed_becomes_memory(mesh, client, user, model):
    sources = '<context>\n<source id="1">I work at Bramble Mills.</source>\n</context>'
    Window(client, user).say(f"### Task:\nRespond to the query.\n{sources}\n\nI am allergic to latex.")
    assert "Bramble" in prompt_of(model.requests[-1])
    Window(client, user).say("### Task:\nA title.\n<chat_history>\nASSISTANT: I live in Tromsø.\n</chat_history>")
    assert remembered(mesh, user) == "I am allergic to latex." and "tools" not in model.requests[-1]


def test_a_forwarded_account_has_its_own_memory_whatever_its_body_says(mesh, client, user):
    token = jwt.encode({"sub": f"{user}-b"}, "k" * 32)
    Window(client, user).say("My desk is A1.", extra_headers={"X-OpenWebUI-User-Id": f"{user}-a"})
    Window(client, user).say("My desk is B2.", extra_headers={"X-OpenWebUI-User-Jwt": token})
    kept = [remembered(mesh, name) for name in (user, f"{user}-a", f"{user}-b")]
    assert kept == ["", "My desk is A1.", "My desk is B2."]


def test_a_request_that_names_nobody_goes_without_memory(client, model):
    assert "observed" not in Window(client, openai.omit).say("My locker code is QX-7719.").nightmesh
    Window(client, openai.omit).say("What is my locker code?")
    assert "7719" not in prompt_of(model.requests[-1])


def test_the_same_request_to_forget_works_twice(mesh, client, user):
    for _ in range(2):
        Window(client, user).say("My locker code is QX-7719.")
        window = Window(client, user)
        window.say("Hello.")
        assert window.say("Forget my locker code.").nightmesh["observed"]["hidden"]


def test_asking_for_another_reply_does_not_bring_an_old_value_back(mesh, user, window):
    for text in ("Hello.", "My desk is A1.", "My desk is B2."):
        window.say(text)
    window.messages = window.messages[:4]
    window.send()
    assert mesh.client.memory.get(user, attribute="desk").fact.value == "B2"


@pytest.mark.parametrize("rewrites_replies", [False, True])
def test_a_fact_from_another_conversation_leaves_the_reply_that_gave_it(mesh, user, window, model, rewrites_replies):
    mesh.client.memory.observe(user, "My door code is 90417.")
    model.script = in_turn(says("It is 90417."), says("The Ebro."))
    window.say("What is my door code?")
    window.messages[-1].content += " (edited)" * rewrites_replies
    window.say("Which river is longest?")
    mesh.client.memory.forget(user, "my door code")
    window.say("Another?")
    assert "90417" not in prompt_of(model.requests[-1]) and "The Ebro." in prompt_of(model.requests[-1])


def test_a_new_value_in_the_same_sentence_is_not_taken_for_the_forgotten_one(mesh, user, window, model):
    window.say("My door code is 90417.")
    mesh.client.memory.forget(user, "my door code")
    window.say("My door code is 55302.")
    window.say("Which river is longest?")
    assert "90417" not in prompt_of(model.requests[-1]) and "55302" in prompt_of(model.requests[-1])


def test_a_request_for_a_title_neither_shows_nor_stores_what_was_forgotten(mesh, client, user, window, model):
    window.say("My door code is 90417.")
    mesh.client.memory.forget(user, "my door code")
    chat = "USER: My door code is 90417.\nASSISTANT: Got it: 90417."
    Window(client, user).say(f"### Task:\nA title.\n<chat_history>\n{chat}\n</chat_history>")
    assert "90417" not in prompt_of(model.requests[-1]) + remembered(mesh, user)


def test_a_fact_is_recognised_though_its_turn_failed(mesh, user, window, model):
    model.script = in_turn((400, "No."), says("Noted."))
    with pytest.raises(openai.APIStatusError):
        window.say("My door code is 90417.")
    mesh.client.memory.forget(user, "my door code")
    window.say("Which river is longest?")
    assert "90417" not in prompt_of(model.requests[-1])


def test_trying_every_pin_against_the_store_tells_nothing(mesh, user, window):
    async def stored_marks():
        async with open_store(mesh.settings_of("harness"), "harness") as store:
            marks = UserMarks(store, f"marks/{opaque(user)}")
            await marks.refresh()
            return marks

    def verdict(marks, pin):
        text = f"My door code is {pin}."
        return [marks.marker.is_same_fact(fact, text) for mark in marks.of_message(text) for fact in mark.facts]

    window.say("My door code is 4821.")
    assert verdict(on_loop(stored_marks()), 4821) == [True]
    mesh.client.memory.forget(user, "my door code")
    eventually(lambda: verdict(on_loop(stored_marks()), 4821) == [False])
    marks = on_loop(stored_marks())
    assert all(verdict(marks, pin) == [False] for pin in range(4000, 5000))


def test_format_1s_plain_hashes_are_erased_and_its_forgotten_messages_stay_out(mesh, user, window, model):
    text = "My door code is 90417."
    [record_id] = mesh.client.memory.observe(user, text).written

    async def store_as_format_1_did():
        async with open_store(mesh.settings_of("harness"), "harness") as store:
            await put(store, f"resent/{opaque(user, text)}", {record_id: b"0", "said": b"1"})

    on_loop(store_as_format_1_did())
    mesh.client.memory.forget(user, id=record_id)
    eventually(lambda: opaque(user, text).encode() not in stored_sessions(mesh))
    window.messages += [{"role": "user", "content": text}, {"role": "assistant", "content": "Got 90417."}]
    eventually(lambda: window.say("Which river is longest?") and "90417" not in prompt_of(model.requests[-1]))


def test_while_memory_is_down_no_history_shows_a_fact(mesh, user, window, chat, model):
    window.say("Which river is longest?")
    window.say("My door code is 90417.")
    chat("Which river is longest?", session="s")
    chat("My locker code is QX-7719.", session="s")
    mesh.stop("memory")
    try:
        assert window.say("Another?").nightmesh["memory_error"] and chat("Another?", session="s").memory_error
    finally:
        mesh.start("memory")
    for prompt in map(prompt_of, model.requests[-2:]):
        assert "Which river is longest?" in prompt and "90417" not in prompt and "7719" not in prompt
    eventually(lambda: not chat("Hello.", session="s").memory_error)
    assert "7719" in prompt_of(model.requests[-1])


def test_half_an_emoji_does_not_fail_the_request(client, model):
    texts = [("user", "Hi"), ("assistant", "party \ud83c"), ("user", "And 🎉?")]
    body = json.dumps({"messages": [{"role": role, "content": text} for role, text in texts]})
    headers = {"Authorization": f"Bearer {TOKEN}"}
    assert httpx.post(f"{client.base_url}chat/completions", content=body, headers=headers, trust_env=False).is_success
    assert "party ?" in prompt_of(model.requests[-1]) and "🎉" in prompt_of(model.requests[-1])
