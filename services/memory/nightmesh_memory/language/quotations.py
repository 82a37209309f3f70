"""Telling the user's own words in a message from text that they paste or quote."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nightmesh.core.terms import terms_of

# Less than this after a colon is a value, as in "Email: ada@example.org".
MIN_QUOTED_TERMS = 4
MAX_INTRO_CHARACTERS = 200

_DOCUMENT = (
    r"\b(?:e-?mails?|messages?|letters?|texts?|reviews?|posts?|comments?|tickets?|complaints?|articles?|paragraphs?"
    r"|passages?|excerpts?|drafts?|essays?|bio|cv|r[eé]sum[eé]|transcript|chat|thread|dm|listing|tweet|story|enquiry"
    r"|inquiry|feedback|notice|announcement|note from|intro(?:duction)?)\b"
    r"|邮件|来信|消息|留言|短信|私信|评论|评价|帖子|文章|原文|文案|简历|工单|投诉|通知|公告|[聊群][天聊]记录|自我介绍|段话|作文|反馈"
)
_HANDLING = (
    r"\b(?:translate|proofread|summari[sz]e|rewrite|rephrase|polish|shorten|reply to|respond to|past(?:e|ed|ing)"
    r"|forward(?:ed|ing)|fwd?)\b|翻译|润色|校对|改写|总结|转发|粘贴|[帮替]我回|怎么回"
)
_REPORTING = (
    r"(?<!\bi )\b(?:wrote|writes|says|said|sent|posted|replied|reads|texted)\b|写道|发来|发的|(?<![我你])说[：:]"
)
DOCUMENT = re.compile(_DOCUMENT, re.IGNORECASE)
HANDLING = re.compile(_HANDLING, re.IGNORECASE)
REPORTING = re.compile(_REPORTING, re.IGNORECASE)
# "Is this review fair? Two stars. My order…": what follows is the text, if it has several sentences.
ASKS_ABOUT_THIS_TEXT = re.compile(rf"\bthis (?:{_DOCUMENT})[^.!?\n]{{0,80}}\?\s+", re.IGNORECASE)
POINTING = re.compile(
    r"\b(?:this|these|below|following|here(?:'s| is)|from)\b|下面|以下|如下|这[封段条篇份是]|收到", re.IGNORECASE
)
ASKS_FOR_HELP = re.compile(
    r"\b(?:help|can you|could you|please|what do you think|thoughts)\b|[帮替给]我|你看|看[看下]|👇", re.IGNORECASE
)
# Lines of a chat between other people. Labels such as "Desk: B2" look the same, but do not speak of "I".
SPEAKER_LINES = re.compile(r"(?:^[^\W\d][\w .]{0,19}(?:：|: )[^\n]+(?:\n|\Z)){2,}", re.MULTILINE)
_NOT_THE_USER = r"(?!(?:me|note|update|correction|also|fyi|ps|todo|我|备注|更正|另外)[:：])"
TIMED_LINE = re.compile(
    rf"^\[\d{{1,2}}:\d\d(?::\d\d)?(?: ?[ap]m)?\] ?{_NOT_THE_USER}[^\W\d][\w .]{{0,29}}[:：]", re.I | re.M
)
SPEAKS_OF_SELF = re.compile(rf"^{_NOT_THE_USER}[^\n:：]+[:：][^\n]*(?:\b(?:i|my)\b|我)", re.I | re.M)
OWN_LABEL = re.compile(r"^\W*(?:my|我的)[\w -]{1,20}[:：]$", re.IGNORECASE)
INTRO_END = re.compile(r"：|:(?=\s|[\"“])|\n|(?<=[.?!])\s+(?=[\"“])|(?<=[。？！])(?=[“「])")
SENTENCE_END = re.compile(r"[.!?]\s+(?=\S)|[。！？\n](?=\S)")
BLOCK = re.compile(r"^(```|\"\"\"|~~~).*?(?:^\1|\Z)|(?:^>.*?(?:\n|\Z))+", re.MULTILINE | re.DOTALL)
MAIL_HEADER = re.compile(r"^(?:from|subject|发件人|主题)[:：]|^-+ ?(?:forwarded|original) message", re.I | re.M)
SALUTATION = re.compile(r"^(?:dear|hi|hello|尊敬的|亲爱的|您好)[^\n]{0,40}[,，:：]\s*$", re.IGNORECASE | re.MULTILINE)
SIGN_OFF = re.compile(
    r"^(?:(?:best|kind) ?\w*|regards|sincerely|thanks|cheers|yours \w+|此致|祝好|谢谢)\W*\n+\S", re.I | re.M
)
BACK_TO_THE_USER = re.compile(
    r"\n\s*\n(?=(?:btw|by the way|anyway|unrelated|how (?:should|do|would) i|what (?:should|do) (?:i|you))\b"
    r"|对了|顺便|帮我|我该)",
    re.IGNORECASE,
)
ABOUT_THE_ABOVE = re.compile(
    r"\n(?=[^\n]{0,80}(?:\babove\b|\b(?:translate|proofread|summari[sz]e|reply to) (?:this|that|it)\b|上面|以上)"
    r"[^\n]{0,80}\Z)",
    re.IGNORECASE,
)
CLOSING_MARKS = {'"': '"', "“": "”", "「": "」", "'": "'", "‘": "’"}


@dataclass(frozen=True)
class Passage:
    text: str
    is_quoted: bool = False
    intro: str = ""  # the user's words that led up to a quotation


def passages_of(message: str) -> list[Passage]:
    passages: list[Passage] = []
    position = 0
    for block in BLOCK.finditer(message):
        before = message[position : block.start()]
        passages += _prose(before)
        passages.append(Passage(block[0].strip('`"~\n'), is_quoted=True, intro=_last_sentence(before)))
        position = block.end()
    passages += _prose(message[position:])
    return [passage for passage in passages if passage.text.strip()]


def _prose(text: str) -> Iterator[Passage]:
    while span := _first_quotation(text):
        start, end = span
        yield Passage(text[:start])
        yield Passage(text[start:end], is_quoted=True, intro=_last_sentence(text[:start]))
        text = text[end:]
    yield Passage(text)


def _first_quotation(text: str) -> tuple[int, int] | None:
    starts = [_after_intro(text), _after_question(text), _letter_start(text), _transcript_start(text)]
    if found := [start for start in starts if start is not None]:
        return min(found), _quotation_end(text, min(found))
    if request := ABOUT_THE_ABOVE.search(text.rstrip()):
        return (0, request.start()) if request.start() else None
    return None


def _after_intro(text: str) -> int | None:
    for end in INTRO_END.finditer(text):
        intro = _last_sentence(text[max(end.end() - MAX_INTRO_CHARACTERS, 0) : end.end()])
        if intro.endswith((":", "：")):
            names_text = DOCUMENT.search(intro) or HANDLING.search(intro) or REPORTING.search(intro)
            introduces = bool(names_text and not OWN_LABEL.match(intro))
        else:
            points = POINTING.search(intro) or (end[0] == "\n" and ASKS_FOR_HELP.search(intro))
            introduces = bool(points and (DOCUMENT.search(intro) or HANDLING.search(intro)))
        if introduces and len(terms_of(text[end.end() : end.end() + MAX_INTRO_CHARACTERS])) >= MIN_QUOTED_TERMS:
            return end.end()
    return None


def _after_question(text: str) -> int | None:
    question = ASKS_ABOUT_THIS_TEXT.search(text)
    return question.end() if question and SENTENCE_END.search(text, question.end()) else None


def _letter_start(text: str) -> int | None:
    if header := MAIL_HEADER.search(text):
        return header.start()
    salutation = SALUTATION.search(text)
    return salutation.start() if salutation and SIGN_OFF.search(text, salutation.end()) else None


def _transcript_start(text: str) -> int | None:
    """A profile such as "Home: I live in Graz" has each label once, and in a chat the speakers take turns."""
    if timed := TIMED_LINE.search(text):
        return timed.start()
    for lines in SPEAKER_LINES.finditer(text):
        speakers = [re.split("[:：]", line)[0] for line in lines[0].splitlines()]
        if len(set(speakers)) < len(speakers) and len(set(speakers)) > 1 and SPEAKS_OF_SELF.search(lines[0]):
            return lines.start()
    return None


def _quotation_end(text: str, start: int) -> int:
    opening = len(text) - len(text[start:].lstrip())
    if mark := CLOSING_MARKS.get(text[opening]):
        # An apostrophe inside a word closes nothing.
        closing = re.compile(f"{mark}(?![A-Za-z])").search(text, opening + 1)
        if closing:
            return closing.end()
    resumed = BACK_TO_THE_USER.search(text, opening + 1)
    return resumed.start() if resumed else len(text)


def _last_sentence(text: str) -> str:
    return SENTENCE_END.split(text[-MAX_INTRO_CHARACTERS:].strip())[-1].replace("’", "'")
