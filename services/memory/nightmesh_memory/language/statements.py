"""A message's statements, each kept word for word, and what their wording alone shows."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nightmesh.core.terms import is_chinese
from nightmesh.v1.memory_pb2 import RECORD_KIND_UNSPECIFIED, Fact, RecordKind
from nightmesh_memory.language.cues import CHANGING
from nightmesh_memory.models.labels import Intent

# About what the encoder reads in one pass.
ENGLISH_CHUNK = 480
CHINESE_CHUNK = 160


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


BOUNDARY = _pattern(
    # A quotation is not split, or its second sentence would pass for the user's own.
    # Nor is a title or "(rev. 2)".
    r"(?P<quoted>[(（][^()（）\n]{1,100}[)）]|《[^《》\n]{1,100}》|"
    r'“[^“”\n]{1,300}”|「[^「」\n]{1,300}」|(?<!\w)"(?=\S)[^"\n]{1,300}")',
    r'\n+|(?<=[。！？；])|(?<=[!?;])\s+|(?<=[.!?]["”])\s+(?=(?-i:[A-Z]))|(?<=[。！？][”」])',
    r"(?<=\.)(?<!\b[a-z]\.)(?<!\b(?:mr|ms|dr|st|no|vs)\.)(?<!\bmrs\.)(?<!\bprof\.)\s+",
    # A clause with a subject of its own is a fact of its own, and can be forgotten apart.
    r"(?:,\s*(?:and|but)|\s+(?:and|but))\s+(?=my [\w' -]{1,40} (?:is|are)\b|(?:please )?forget\b)",
    r"[，,]\s*(?:还有|另外|而且|但是|不过)?(?=请?(?:忘[掉记了]|遗忘)我)",
)
# Where the judge may find that another fact starts.
CLAUSE_BREAK = _pattern(r"(?:,\s+(?:(?:and|but)\s+)?|\s+(?:and|but)\s+|[，,](?!\d{3})\s*(?:还有|另外|而且)?)(?=\S)")
LEAD_IN = _pattern(
    r"^(?:(?:actually|also|btw|by the way|correction|update|fyi|oh|ok(?:ay)?|no|sorry|hi|hello|hey|well|thanks)"
    r"\b[\s,:!-]*"
    r"|(?:please |just )?(?:remember|note|don't forget)(?: that\b|\s*[:,]|(?= (?:my|i)\b))\s*|(?:and|but|so) )+",
    r"^(?:(?:请|千万)?(?:帮我)?(?:记住|记一下|记下|别忘了)|更正一下|更正|纠正一下|改了|改一下|对了|其实|另外|你好)[\s，,：:]*",
)
_PLEASE = r"(?:please |pls |(?:can|could) (?:you|u) |i want you to )*"
FORGET = _pattern(
    rf"^{_PLEASE}(?:forget|stop remembering)(?: about)? (?P<a>.+)",
    rf"^{_PLEASE}(?:erase|delete|remove) what i (?:said|told (?:you|u)) about (?P<e>[^,]+)",
    r"^(?:please )?(?:erase|delete|remove) (?P<b>.+) from (?:your )?memory",
    r"^(?:请你?|麻烦你?|帮我)*(?:遗忘|忘掉|忘记(?!了)|不要再记)掉?(?P<c>.+)",
    r"^(?:请你?|麻烦你?|帮我)*把(?P<d>.+?)都?(?:忘掉|忘了|从记忆[里中]?删[掉除])",
    r"^(?P<f>[^，。]+)，?(?:请|麻烦)你忘[了掉]吧",
)
TAKES_BACK = _pattern(
    r"^\W*(?:(?:ha)+|lol|nah|no|哈+)?\W*(?:(?:just|only) (?:kidding|joking)|kidding\b(?! aside)"
    r"|jk(?=\W*$|[,!.] | (?:lol|jk|i)\b)|我?开个?玩笑|骗你的|逗你)"
)
ENDS_AS_A_JOKE = _pattern(r"(?<!not )(?:\bjk|\b(?:just|only) (?:kidding|joking)|(?<![是没])开玩笑的?)\W*$")
# "Will is my brother" and "Can't wait" have no subject after the verb.
UNMARKED_QUESTION = _pattern(
    r"^(?:(?:wait|hm+|so|and|but|ok|also|btw)\W+)*"
    r"(?:(?:is|are|was|were|do|does|did|can|could|should|would|will) (?:i|we|there|it)\b|what if\b).*\w$",
)
HEDGE = _pattern(r"^(?:maybe|perhaps|i guess)\b|\bi'm not sure, but\b|^我?(?:好像|不确定|可能是|大概是)")
POINTS_BACK = _pattern(r"^(?:he|she|it|they|his|her|its|their)\b|^[他她它其]")
LEANS_ON_THE_LAST = _pattern(
    r"\b(?:he|she|it|they|him|his|her|its|them|their|there|that one)\b",
    r"^(?:or|what about|how about)\b|^[a-z]+(?: \w+)?\?",
    r"(?<![其吉])[他她它]|那[里儿边]|^还是|^.{0,5}？",
)
# A clause that only adds to the one before it: how to reach someone, where, or until when.
GIVES_A_DETAIL = _pattern(
    r"^(?:ext(?:ension)?|tel|phone|mobile|pager|e-?mail|at|in|on|with|from|for|near|who|which|where|since|until)\b",
    r"^(?:[他她其]的?)?(?:联系)?(?:电话|手机号|分机|邮箱|微信)",
)
# Requests to forget that do not say what: "Wipe it", and "Don't keep what I just said".
MEANS_PREVIOUS = _pattern(
    r"^(?:\S+ ){1,3}(?:it|them|that|those|this)(?:\W*|,? (?:please|pls|all)\W*)$|^[请都全]*[删清忘别][^我]{1,4}$"
)
MEANS_LAST_MESSAGE = _pattern(
    r"^(?!.*(?:about|关于)).*?(?:\bjust (?:said|told|wrote)|\blast (?:message|bit|thing)|刚[才刚说]|上一[句条])"
)
OWN_SUBJECT = _pattern(r"^(?:i|my|we|our)\b|^我")
# "The office has moved" says what changed, and "Moved to Graz" does not.
NAMES_WHAT_CHANGED = _pattern(
    r"^(?:the|my|our) ",
    r"^(?!我[^的]|[他她它刚]|现在|目前|已经|最近|[今昨前明上下这][天周个年])\w{2,6}?[搬换改调升降涨变]",
)
# Agents write of "the user". Only a verb after it shows that it is not "user accounts".
THE_USER = _pattern(
    r"^(?:the )?user(?:(?P<possessive>['’]s)|(?P<adverb> (?:now|also|really|usually|always|never))? "
    r"(?P<verb>is|has|does|doesn't|was|can't|cannot|\w+ed|(?:live|work|like|love|hate|prefer|enjoy|use|own|drive|speak"
    r"|want|need|play|dislike|take|eat|drink|run|keep|avoid)s))\b",
    r"^该?用户(?=的|[住在是有对喜不叫养会想搬]|现在|目前)",
)
FIRST_PERSON_VERBS = {"is": "am", "has": "have", "does": "do", "doesn't": "don't", "was": "was"}
PERSONAL_PRONOUN = _pattern(r"^(?:he|she)(?P<contraction>['’]s)?\b|^(?P<possessive>his|her)\b|^[他她](?!们)")
PERSON = _pattern(
    r"\b(?:my|our) (?:\w+ )??(?:sister|brother|mother|father|mum|mom|dad|wife|husband|partner|son|daughter|aunt|uncle"
    r"|cousin|niece|nephew|grand\w+|\w*friend|boss|manager|colleague|coworker|neighbou?r|landlord|\w+mate|doctor"
    r"|dentist|teacher|client|dog|cat)\b",
    r"我的?(?:[表堂]?[姐妹哥弟]{1,2}|[爸妈爷奶舅姑姨叔]{1,2}|老[婆公板师]|儿子|女儿|[男女]?朋友|同[事学]|室友|邻居|房东|领导)",
)


@dataclass(frozen=True)
class Statement:
    text: str
    intent: Intent
    fact: Fact | None = None
    kind: RecordKind.ValueType = RECORD_KIND_UNSPECIFIED
    intro: str = ""  # of a quotation
    is_withdrawn: bool = False  # the same message goes on to ask that it be forgotten

    @property
    def asserts(self) -> bool:
        return self.intent in (Intent.FACT, Intent.FIX)

    @property
    def topic(self) -> str:
        """Of a request to forget, where it is worded plainly."""
        request = FORGET.match(without_lead_in(self.text))
        return next(filter(None, request.groups())) if request else ""

    @property
    def is_question(self) -> bool:
        return self.intent is Intent.ASKS and is_question(self.text)

    @property
    def signals_change(self) -> bool:
        return CHANGING.search(self.text) is not None

    @property
    def is_doubtful(self) -> bool:
        return HEDGE.search(self.text) is not None

    @property
    def points_back(self) -> bool:
        return POINTS_BACK.match(self.text) is not None


def pieces_of(message: str) -> Iterator[str]:
    # Long runs of white space would make the patterns quadratic.
    message = re.sub(r"[^\S\n]{8,}", " ", message)
    edges = [edge for found in BOUNDARY.finditer(message) if not found["quoted"] for edge in found.span()]
    for start, end in zip([0, *edges[1::2]], [*edges[::2], len(message)], strict=True):
        sentence = message[start:end]
        width = CHINESE_CHUNK if is_chinese(sentence) else ENGLISH_CHUNK
        yield from textwrap.wrap(
            sentence.strip(), width, expand_tabs=False, replace_whitespace=False, break_on_hyphens=False
        )


def is_question(sentence: str) -> bool:
    return sentence.endswith(("?", "？"))


def separate_questions(pieces: Iterable[str]) -> list[str]:
    """The questions of a message that asks several things, or none. "Who is she? What is her number?" asks one."""
    questions: list[str] = []
    for piece in pieces:
        if not is_question(piece):
            continue
        question = without_lead_in(piece)
        opening = re.split("[,，]", question)[0]
        if questions and LEANS_ON_THE_LAST.search(opening):
            questions[-1] += f" {question}"
        else:
            questions.append(question)
    return questions if len(questions) > 1 else []


def continues(first: str, second: str) -> bool:
    """Whether two statements in a row were cut from one sentence, and the second has no subject of its own."""
    return first[-1:].isalnum() and not OWN_SUBJECT.match(without_lead_in(second))


def stands_alone(clause: str) -> bool:
    """Whether a clause may be a fact of its own. One such as "extension 4062" is a detail of the clause before it."""
    if OWN_SUBJECT.match(clause):
        return True
    return not (POINTS_BACK.match(clause) or GIVES_A_DETAIL.match(clause) or any(map(str.isdigit, clause)))


def names_what_changed(text: str) -> bool:
    return NAMES_WHAT_CHANGED.match(without_lead_in(text)) is not None


def with_question_mark(text: str) -> str:
    """People leave it out, and the judge relies on it."""
    return f"{text}?" if UNMARKED_QUESTION.match(text) else text


def without_lead_in(text: str) -> str:
    return LEAD_IN.sub("", text.replace("’", "'"))


def without_value(text: str, value: str) -> str:
    return text.replace(value, "…").rstrip(".。") if value else text


def as_first_person(text: str) -> str:
    """ "User lives in Leeds" as "I live in Leeds"."""
    found = THE_USER.match(text)
    if not found:
        return text
    rest = text[found.end() :]
    if found["verb"]:
        verb = found["verb"].lower()
        return f"I{found['adverb'] or ''} {FIRST_PERSON_VERBS.get(verb, verb.removesuffix('s'))}{rest}"
    return f"My{rest}" if found["possessive"] else f"我{rest}"


def antecedent(text: str, earlier: str) -> str:
    """Whom a statement that starts with "he" or "she" means, if the one before it speaks of one person."""
    people = set(PERSON.findall(earlier))
    return people.pop() if PERSONAL_PRONOUN.match(text) and len(people) == 1 else ""


def with_antecedent(text: str, person: str) -> str:
    """ "She has two kids" as "My sister has two kids". Empty if it does not start with such a pronoun."""
    found = PERSONAL_PRONOUN.match(text)
    if not found or not PERSON.fullmatch(person):
        return ""
    rest = text[found.end() :]
    if found["possessive"]:
        return f"{person}'s{rest}"
    if found["contraction"]:
        return f"{person} is{rest}"
    return person + rest


def with_subject(text: str, subject: str) -> str:
    if not subject:
        return text
    return f"{text}（关于：{subject}）" if is_chinese(text) else f"{text} (about: {subject})"
