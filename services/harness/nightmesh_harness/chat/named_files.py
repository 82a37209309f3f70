"""The file that a question is about. Left to itself, a small model says that it cannot read it, or invents a folder."""

import json
import re
import uuid

from nightmesh.core.terms import is_chinese
from nightmesh.v1.inference_pb2 import ToolCall
from nightmesh_harness.chat.guards import measuring_tool

PATH = r"([\w./-]{0,200}[\w-]\.[a-z][a-z0-9]{0,4})(?![a-z0-9])"
READING = r"\b(?:read|summari[sz]e|what(?:'s| is) in|contents? of) (?:the (?:file )?)?|(?:读|看|总结)(?:一下)? ?"
SAYING = r"(?:say|contain)s?\b|[里中上的面]{0,2}(?:写|说|有什么|内容)"
# Little may follow: a message that goes on to ask for more is left to the model.
ASKS_WHAT_A_FILE_SAYS = re.compile(rf"(?:(?:{READING})\W?{PATH}|{PATH}\W{{0,3}}(?:{SAYING})).{{0,12}}\Z", re.IGNORECASE)
QUESTION_CHARACTERS, MAX_GUESSES = 500, 12


def calls_to_read(question: str) -> list[ToolCall]:
    """Longest first: Chinese has no spaces, so a name may begin after any of its characters."""
    if not (found := ASKS_WHAT_A_FILE_SAYS.search(question.strip()[-QUESTION_CHARACTERS:])) or measuring_tool(question):
        return []
    text = found[1] or found[2]
    paths = [text[start:] for start in range(text.rindex(".")) if not start or is_chinese(text[start - 1])]
    arguments = (json.dumps({"path": path}, ensure_ascii=False) for path in paths[:MAX_GUESSES])
    return [ToolCall(id=f"call_{uuid.uuid4().hex[:12]}", name="read_file", arguments_json=each) for each in arguments]
