"""Chat in a folder with a small model. It sees no tools: it picks one action under a grammar, or answers in words."""

import json
import uuid
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from nightmesh.core.terms import is_chinese
from nightmesh.v1.harness_pb2 import ToolUse
from nightmesh.v1.inference_pb2 import ROLE_TOOL, Completion, Message, ResponseFormat, ToolCall
from nightmesh_harness.agent.messages import signature, user
from nightmesh_harness.chat.folder import Findings, is_whole_file
from nightmesh_harness.chat.toolbox import MEASURES

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
# With an operator, or a number that the model made up would come back as a result.
ARITHMETIC: Schema = {"type": "string", "pattern": r"^[0-9.( ]{1,40}[-+*/%][0-9.()+*/% -]{1,200}$"}
ANSWER = "answer"
ACTIONS = {
    ANSWER: "reply in words, to a question that the text above or common knowledge answers",
    "read_file": "read a file whose text is not shown above",
    "search_files": "find a word in the files",
    "tally": "count and add up the rows of a long file that contain a word",
    "calculate": "work out arithmetic",
    "measure": "check this computer's free disk space, running programs or open ports",
    "create_file": "make a new file or note",
    "add_line": "add an entry to a file that exists",
    "change_line": "set or change something in a file",
    "remove_line": "take an entry out of a file",
}
# A small model does better with these names than with the tools' own.
TOOL_NAMES = {"create_file": "write_file", "change_line": "edit_file"}
PARAMETER_NAMES = {"new_line": "new_text", "replaces_line": "old_text"}
QUOTED_CHARACTERS = 300
# In English and Chinese, or a Chinese question is answered in English.
ANSWER_DIRECTLY = (
    "(Reply to my message directly. Do not explain how to find the answer.)",
    "（请用中文直接回答。）",
)


class Guide:
    def __init__(self, text: str, findings: Findings, *, is_writable: bool) -> None:
        self._text = text
        self._actions = list(_actions(findings, is_writable=is_writable))
        self.answer_directly = ANSWER_DIRECTLY[is_chinese(text)]
        if any(map(str.isdigit, text)):
            self.offer_arithmetic()

    def offer_arithmetic(self) -> None:
        """Only on need: the model would work out again the counts and totals that it was given, and get them wrong."""
        calculate = _action("calculate", expression=ARITHMETIC)
        if calculate not in self._actions:
            self._actions.append(calculate)

    def menu(self) -> str:
        offered = dict.fromkeys(action["properties"]["action"]["const"] for action in self._actions)
        request = json.dumps(self._text[-QUOTED_CHARACTERS:], ensure_ascii=False)
        lines = [f"- {name}: {ACTIONS[name]}" for name in offered]
        return "\n".join(["Actions:", *lines, f"Which action does {request} need next? Give it as JSON."])

    def choices(self) -> ResponseFormat:
        return ResponseFormat(type=ResponseFormat.TYPE_JSON_SCHEMA, schema_json=json.dumps({"anyOf": self._actions}))


def chosen_call(choice: Completion, earlier: Sequence[ToolUse]) -> ToolCall | None:
    """None where it is time to answer. A call that was made before is not made again: it might add a line twice."""
    try:
        chosen = json.loads(choice.message.content)
    except ValueError:  # it was cut off
        return None
    name = chosen.pop("action")
    arguments = {PARAMETER_NAMES.get(key, key): value for key, value in chosen.items()}
    call = ToolCall(id=uuid.uuid4().hex[:9], name=TOOL_NAMES.get(name, name))
    call.arguments_json = json.dumps(arguments, ensure_ascii=False)
    is_repeat = any(signature(use.call) == signature(call) for use in earlier)
    return None if name == ANSWER or is_repeat else call


def without_tools(messages: Sequence[Message], last_words: str) -> list[Message]:
    """With each call and its result told by the user, since a model that sees a call writes another."""
    calls = {call.id: call for message in messages for call in message.tool_calls}
    told = []
    for message in [*messages, user(last_words)]:
        if message.role == ROLE_TOOL and (call := calls.get(message.tool_call_id)):
            told.append(user(f"You have now done {call.name} {call.arguments_json}. Its result:\n{message.content}"))
        elif not message.tool_calls:
            told.append(message)
    joined = []
    for role, group in groupby(told, lambda message: message.role):
        joined.append(Message(role=role, content="\n\n".join(message.content for message in group)))
    return joined


def _actions(findings: Findings, *, is_writable: bool) -> Iterator[Schema]:
    """Paths are held to those that exist, and the line to change to those that were shown."""
    whole = {passage.path for passage in findings.passages if is_whole_file(passage)}
    known = list(dict.fromkeys([*(passage.path for passage in findings.passages), *findings.paths]))
    any_path = {"enum": known} if findings.paths else TEXT
    unread = [path for path in known if path not in whole]
    unread_path = {"enum": unread} if findings.paths else TEXT

    yield _action(ANSWER)
    if unread or not findings.paths:
        yield _action("read_file", path=unread_path)
        yield _action("tally", path=unread_path, containing=TEXT)
    if not findings.paths:
        yield _action("search_files", text=TEXT)
    yield _action("measure", what={"enum": list(MEASURES)})
    if not is_writable:
        return
    yield _action("create_file", path=TEXT, content=TEXT)
    yield _action("add_line", text=TEXT, path=any_path)
    for path, line in _lines_to_change(findings, whole, unread_path if unread or not findings.paths else None):
        # Once it has written the new line, the model knows which old one is like it.
        yield _action("change_line", path=path, new_line=TEXT, replaces_line=line)
        yield _action("remove_line", path=path, text=line)


def _lines_to_change(findings: Findings, whole: set[str], other_path: Schema | None) -> Iterator[tuple[Schema, Schema]]:
    for passage in findings.passages:
        lines = list(dict.fromkeys(line for line in passage.text.splitlines() if line.strip()))
        if passage.path in whole and lines:
            yield {"const": passage.path}, {"enum": lines}
    if other_path:
        yield other_path, TEXT


def _action(name: str, **parameters: Schema) -> Schema:
    properties = {"action": {"const": name}, **parameters}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
