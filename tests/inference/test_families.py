"""Each family of models on its real chat template: it works, or it is refused by name."""

import json

import llguidance
import llguidance.hf
import pytest
from transformers import AutoTokenizer

from nightmesh.core.hub import fetch_model
from nightmesh.testing.local_mesh import SMALL_MODEL
from nightmesh.v1 import inference_pb2 as pb
from nightmesh_inference.formats.grammar import Markers, grammar_for
from nightmesh_inference.formats.reply import ReplyReader
from nightmesh_inference.models.model import Model
from nightmesh_inference.models.template import ChatTemplate
from nightmesh_inference.request import read_request
from tests.inference.real_templates import real_template
from tests.support.helpers import fails_with

pytestmark = pytest.mark.slow

SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
QWEN35 = "Qwen3.5-4B"
GEMMA4 = "google-gemma-4-31B-it"
LLAMA3 = "meta-llama-Llama-3.2-3B-Instruct"
FORMATS = {
    SMOLLM3: "hermes",
    "HuggingFaceTB-SmolLM3-3B": "plain",
    "Qwen-Qwen2.5-7B-Instruct": "hermes",
    "Qwen-Qwen3-0.6B": "hermes",
    QWEN35: "xml",
    "google-gemma-2-2b-it": "plain",
    GEMMA4: "plain",
    LLAMA3: "plain",
}
SCHEMA = {
    "type": "object",
    "properties": {
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "colour": {"$ref": "#/definitions/colour"},
        "size": {"enum": ["small", 2]},
        "urgent": {"type": "boolean"},
        # A tuple, as draft 7 writes it.
        "point": {"type": "array", "items": [{"type": "integer"}, {"$ref": "#/properties/urgent"}]},
    },
    "required": ["note", "urgent"],
    "definitions": {"colour": {"type": "string", "enum": ["red", "blue"]}},
}
QUESTION = {"role": "ROLE_USER", "content": "Paint it."}


@pytest.fixture(scope="module")
def tokenizer():
    tokenizer = AutoTokenizer.from_pretrained(fetch_model(SMALL_MODEL))
    tokenizer.add_tokens(["<turn|>"], special_tokens=True)
    return tokenizer


@pytest.fixture(scope="module")
def vocabulary(tokenizer):
    return llguidance.hf.from_tokenizer(tokenizer)


def template_of(tokenizer, family, thinking=False):
    tokenizer.chat_template = real_template(family)
    return ChatTemplate(tokenizer, thinking=thinking)


def request_for(*messages, schema=SCHEMA, **fields):
    tool = {"name": "paint", "parameters_json": json.dumps(schema)}
    return read_request(pb.GenerateRequest(messages=messages or [QUESTION], tools=[tool], **fields))


def prompt_for(template, *messages):
    return template.tokenizer.decode(template.render(request_for(*messages).conversation).token_ids)


def call_and_result(arguments):
    call = {"id": "call12345", "name": "paint", "arguments_json": json.dumps(arguments)}
    return {"role": "ROLE_ASSISTANT", "tool_calls": [call]}, {"role": "ROLE_TOOL", "content": "It is dry."}


def accepts(template, vocabulary, text, turn_ends=(), **fields):
    markers = Markers({}, turn_ends)
    lark = grammar_for(request_for(**fields), template.tool_format, markers, may_think=False, is_thinking=False)
    matcher = llguidance.LLMatcher(vocabulary, llguidance.LLMatcher.grammar_from_lark(lark), log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    return matcher.consume_tokens(template.tokenizer.encode(text, add_special_tokens=False)) and matcher.is_accepting()


def read(template, text, **fields):
    reader = ReplyReader(template.tool_format, request_for(**fields))
    for character in text:
        list(reader.feed(character))
    list(reader.flush())
    return reader.complete(cut_off=False)


def arguments_in(template, text):
    return [json.loads(call.arguments_json) for call in read(template, text).message.tool_calls]


@pytest.mark.parametrize("family", FORMATS)
def test_nothing_of_a_conversation_is_lost(tokenizer, family):
    template = template_of(tokenizer, family)
    rules = [{"role": "ROLE_SYSTEM", "content": text} for text in ("See src/thinking.py.", "Be brief.")]
    prompt = prompt_for(template, rules[0], QUESTION, *call_and_result({"note": "twice", "urgent": True}), rules[1])
    assert template.tool_format.name == FORMATS[family]
    for text in ("See src/thinking.py.", "Paint it.", "colour", "twice", "It is dry.", "Be brief."):
        assert text in prompt


def test_smollm3_does_not_think_and_its_prompt_only_grows(tokenizer):
    template = template_of(tokenizer, SMOLLM3)
    first = prompt_for(template, QUESTION)
    assert first.endswith("<think>\n\n</think>\n")
    assert prompt_for(template, QUESTION, *call_and_result({"note": "a"})).startswith(first + "<tool_call>\n{")


@pytest.mark.parametrize("family", [SMOLLM3, QWEN35])
@pytest.mark.parametrize(
    "arguments",
    [
        {"urgent": True, "size": "small", "colour": "red", "note": "two\nlines"},
        {"point": [1, False], "note": None, "size": 2, "urgent": False},
        {"note": "12", "urgent": True},
    ],
)
def test_a_call_as_the_template_writes_it_passes_the_grammar_and_the_parser(tokenizer, vocabulary, family, arguments):
    if family == SMOLLM3:  # a JSON object's keys follow the schema's order
        arguments = {name: arguments[name] for name in SCHEMA["properties"] if name in arguments}
    template = template_of(tokenizer, family)
    prompt = prompt_for(template, QUESTION, *call_and_result(arguments))
    call = prompt[prompt.rindex("<tool_call>") : prompt.rindex("</tool_call>")] + "</tool_call>"
    assert accepts(template, vocabulary, call)
    assert arguments_in(template, call) == [arguments]
    assert not accepts(template, vocabulary, call, tool_choice={"mode": "MODE_NONE"})


def test_an_xml_call_has_each_required_parameter_once(tokenizer, vocabulary):
    template = template_of(tokenizer, QWEN35)
    for names in (["urgent"], ["urgent", "note", "urgent"]):
        parameters = "".join(f"<parameter={name}>\ntrue\n</parameter>\n" for name in names)
        assert not accepts(
            template, vocabulary, f"<tool_call>\n<function=paint>\n{parameters}</function>\n</tool_call>"
        )


def test_llama_3s_own_json_is_a_call_and_is_constrained(tokenizer, vocabulary):
    template = template_of(tokenizer, LLAMA3)
    call = '{"name": "paint", "parameters": {"note": "a", "urgent": true}}'
    assert accepts(template, vocabulary, call)
    assert arguments_in(template, call) == [{"note": "a", "urgent": True}]
    assert not accepts(template, vocabulary, call.replace("true", "3"))
    assert not accepts(template, vocabulary, call, tool_choice={"mode": "MODE_NONE"})
    assert accepts(template, vocabulary, '{"name": "Ada"}')


def test_gemma_4_can_end_its_turn_beside_tools(tokenizer, vocabulary):
    template = template_of(tokenizer, GEMMA4)
    assert tokenizer.decode(template.end_of_turn) == "<turn|>"
    assert accepts(template, vocabulary, "Hello.<turn|>", [template.end_of_turn])


@pytest.mark.parametrize(
    ("family", "thinking", "name"), [("openai-gpt-oss-120b", False, "gpt-oss"), (GEMMA4, True, "Gemma 4")]
)
def test_a_family_that_cannot_be_read_is_refused_by_name(tokenizer, family, thinking, name):
    with fails_with("NO_MODEL", name):
        template_of(tokenizer, family, thinking)


@pytest.mark.parametrize("pattern", ["^(a+)+$", r"^(?=a)(a+)+\1b$"])
def test_a_pattern_that_backtracks_without_end_is_a_format_error(tokenizer, pattern):
    schema = {"type": "object", "properties": {"note": {"type": "string", "pattern": pattern}}}
    call = json.dumps({"name": "paint", "arguments": {"note": "a" * 200 + "!"}})
    assert read(template_of(tokenizer, SMOLLM3), call, schema=schema).finish_reason == pb.FINISH_REASON_FORMAT_ERROR


def test_a_models_own_sampling_fills_in_what_the_caller_leaves(tmp_path):
    for path in fetch_model(SMALL_MODEL).iterdir():
        if path.name != "generation_config.json":
            (tmp_path / path.name).symlink_to(path)
    (tmp_path / "generation_config.json").write_text('{"do_sample": true, "temperature": 0.5, "top_k": 20}')
    model = Model(tmp_path, thinking=False)
    requests = [{}, {"model_defaults": True}, {"model_defaults": True, "temperature": 1}]
    filled = [model.with_defaults(pb.Sampling(**fields)) for fields in requests]
    assert [(sampling.temperature, sampling.top_k) for sampling in filled] == [(0, 0), (0.5, 20), (1, 20)]
