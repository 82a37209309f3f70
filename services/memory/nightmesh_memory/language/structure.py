"""A statement's entity, attribute and value, where its wording leaves no doubt. None is better than a wrong one."""

import re

from nightmesh.v1.memory_pb2 import Fact
from nightmesh_memory.language.cues import ADDS
from nightmesh_memory.language.statements import as_first_person, without_lead_in
from nightmesh_memory.store.keys import USER

_NAME = r"[\w-]+(?: [\w-]+){0,3}?"
_IS = r"(?:is now|is|are|has changed to|changed to)"
_FEELS = "love|like|enjoy|hate|dislike|can't stand|don't like|no longer like"
_NOW = r"(?:现在|目前|以后|已经|今后)?"
_HAN_IS = r"(?:改成了?|改为|改到|换成了?|换到|变成了?|放在|放到|叫做|是|叫)"
# Each gives the parts that it does not capture.
SHAPES = [
    (re.compile(pattern, re.IGNORECASE), parts)
    for pattern, parts in (
        (rf"my (?P<entity>{_NAME})'s (?P<attribute>{_NAME}) {_IS} (?P<value>.+)", {}),
        (rf"my (?:new |current )?(?P<attribute>{_NAME}) {_IS} (?P<value>.+)", {}),
        (rf"(?-i:(?P<entity>[A-Z][\w-]*(?: [A-Z][\w-]*)?))'s (?P<attribute>{_NAME}) {_IS} (?P<value>.+)", {}),
        (r"i(?:'ve| have)? (?:now |just )?(?:live in|moved to) (?-i:(?P<value>[A-Z].*))", {"attribute": "home"}),
        (r"i (?:now )?work (?:at|for) (?-i:(?P<value>[A-Z].*))", {"attribute": "employer"}),
        (r"i(?:'m| am) (?:also )?allergic to (?P<value>.+)", {"attribute": "allergy"}),
        (
            rf"i (?:really |now )?(?P<value>{_FEELS}) (?P<opinion>.+)",
            {},
        ),
        (rf"我的?(?P<entity>[^\W的]{{1,8}})的(?P<attribute>[^\W的]{{1,12}}?){_NOW}{_HAN_IS}(?P<value>.+)", {}),
        (rf"我{_NOW}的(?P<attribute>(?:[^\W的]| ){{1,16}}?){_NOW}{_HAN_IS}(?P<value>.+)", {}),
        (r"我叫(?P<value>[^\W了你他她]{1,4}$| ?[a-z].*)", {"attribute": "名字"}),
        (rf"我{_NOW}(?:住在|搬到了?)(?P<value>.+)", {"attribute": "住址"}),
        (r"我[也还]?对(?P<value>\w{1,10}?)[也还]?过敏", {"attribute": "过敏"}),
        (rf"我{_NOW}[很最]?(?P<value>不再喜欢|不喜欢|喜欢|讨厌)(?P<opinion>.+)", {}),
    )
]
# "My car is making a noise" describes the car. It does not replace "My car is a Fiat".
DESCRIPTION = re.compile(
    r"(?-i:[a-z]+(?:ing|ly|ed))\b|(?:not|no|so|too|very|still|always|never|quite|being|out|off|down|up|late|sick|ill|great"
    r"|good|bad|fine|nice|slow|broken|full|dead|old|new|on|in|at|that|to|amazing|awful|terrible|a (?:bit|mess|lot))\b",
    re.IGNORECASE,
)
NO_ATTRIBUTE = re.compile(
    r"\b(?:and|that|who|thinks?|sa(?:ys|id)|it|he|she|point|question|guess)\b|[不也还都就可但总真说]$|意思|问题"
)
# What a shape implies and its words may not say: whoever moved to Lisbon lives there.
IMPLIED = {"home": "I live in {}", "住址": "我住在{}"}
VALUE_END = re.compile(r"[，；。！]|[,;] | - |(?: (?:now|too|as well|any ?more|these days))?[.!了]*$", re.IGNORECASE)


def fact_in(statement: str) -> Fact | None:
    core = as_first_person(without_lead_in(statement))
    for shape, given in SHAPES:
        if not (match := shape.match(core)):
            continue
        parts = {"entity": USER, **given, **match.groupdict()}
        value = VALUE_END.split(parts["value"].strip(" ：:").removeprefix("also "), maxsplit=1)[0].strip()
        if "opinion" in parts:
            subject = VALUE_END.split(parts["opinion"].strip(), maxsplit=1)[0]
            return Fact(entity=USER, attribute=f"opinion of {subject}"[:256], value=value) if subject else None
        if not value or (not given and (DESCRIPTION.match(value) or NO_ATTRIBUTE.search(parts["attribute"]))):
            return None
        return Fact(
            entity=parts["entity"], attribute=parts["attribute"].strip(), value=value, many=bool(ADDS.search(statement))
        )
    return None
