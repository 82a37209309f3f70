"""The HTTP routes, through the libraries that people build on."""

import asyncio

import openai
import pytest
from pydantic import BaseModel

from nightmesh.testing.hosted import TOKEN
from nightmesh.testing.scripted_model import calls, in_turn, prompt_of, says

pytestmark = pytest.mark.slow


class Place(BaseModel):
    city: str


def weather(city: str) -> str:
    """Look up the weather."""
    return f"Sleet in {city}."


@pytest.fixture
def address(mesh, model, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    model.script = in_turn(says("Noted."))
    return {"base_url": f"http://{mesh.settings['http_listen']}/v1", "api_key": TOKEN, "max_retries": 0}


@pytest.fixture
def client(address):
    with openai.OpenAI(**address) as client:
        yield client


def test_responses_reach_memory_and_hold_to_openais_schema(client, user, model):
    response = client.responses.create(model="any", input="My desk is A1.", instructions="Be a pirate.", user=user)
    assert response.output_text == "Noted." and "pirate" in model.requests[-1]["messages"][0]["content"]
    openai.types.responses.Response.model_validate(response.to_dict())
    with client.responses.stream(model="any", input="Where is my desk?", safety_identifier=user) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        assert "".join(deltas) == stream.get_final_response().output_text == "Noted."
    assert "A1" in prompt_of(model.requests[-1])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"previous_response_id": "resp_1"}, "not stored"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "not stored"),
        ({"tools": [{"type": "web_search"}]}, "function"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input_text"),
    ],
)
def test_what_responses_cannot_do_is_refused_by_name(client, fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        client.responses.create(**{"model": "any", "input": "Hi"} | fields)


def test_structured_output_on_both_routes(client, model):
    model.script = in_turn(says('{"city": "Porto"}'))
    messages = [{"role": "user", "content": "Name a city."}]
    completion = client.chat.completions.parse(model="any", messages=messages, response_format=Place)
    response = client.responses.parse(model="any", input=messages, text_format=Place)
    assert completion.choices[0].message.parsed == response.output_parsed == Place(city="Porto")
    model.script = in_turn(says("Porto."), says('{"town": "Porto"}'))
    loose = client.chat.completions.create(model="any", messages=messages, response_format={"type": "json_object"})
    assert loose.choices[0].message.content == '{"town": "Porto"}'


def test_a_reply_that_never_fits_the_schema_is_an_error_and_not_prose(client, model):
    model.script = in_turn(says('{"town": "Porto"}'))
    with pytest.raises(openai.APIStatusError, match="JSON"):
        client.responses.parse(model="any", input="Name a city.", text_format=Place)


def test_with_no_tool_choice_a_call_never_reaches_the_client(client, model):
    model.script = in_turn(calls(("weather", {})), says("Cold."))
    tools = [{"type": "function", "name": "weather"}]
    response = client.responses.create(model="any", input="Oslo?", tools=tools, tool_choice="none")
    assert [item.type for item in response.output] == ["message"]


@pytest.mark.parametrize("use_responses_api", [False, True])
def test_langchain(address, model, use_responses_api):
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(model="any", use_responses_api=use_responses_api, **address)
    assert "".join(chunk.text for chunk in chat.stream("Hello.")) == "Noted."
    model.script = in_turn(says('{"city": "Porto"}'), calls(("weather", {"city": "Oslo"})))
    assert chat.with_structured_output(Place).invoke("Name a city.") == Place(city="Porto")
    assert chat.bind_tools([weather]).invoke("Oslo?").tool_calls[0]["args"] == {"city": "Oslo"}


@pytest.mark.parametrize("streamed", [False, True])
def test_an_agent_calls_its_tool_and_gives_typed_output(address, model, streamed):
    import agents

    async def run():
        async with openai.AsyncOpenAI(**address) as client:
            served = agents.OpenAIResponsesModel("any", client)
            agent = agents.Agent("guide", model=served, tools=[agents.function_tool(weather)], output_type=Place)
            config = agents.RunConfig(tracing_disabled=True)
            if not streamed:
                return await agents.Runner.run(agent, "Is it cold in Oslo?", run_config=config)
            result = agents.Runner.run_streamed(agent, "Is it cold in Oslo?", run_config=config)
            assert [event async for event in result.stream_events()]
            return result

    agents.set_trace_processors([])
    model.script = in_turn(calls(("weather", {"city": "Oslo"})), says('{"city": "Oslo"}'))
    assert asyncio.run(run()).final_output == Place(city="Oslo")
    assert "Sleet in Oslo." in prompt_of(model.requests[-1])
