"""What the user typed, out of a message that a chat client has built. Only that may become memory.

Clients send requests of their own in the user's role, and wrap documents around what the user typed. In doubt,
words are taken to be the client's: a fact that is missed can be said again, and a false one does harm unseen.
"""

import re

# How the clients' own requests begin: Open WebUI's, then Continue's, then LibreChat's.
BACKGROUND_OPENINGS = (
    "### Task:",
    "Your task is to reflect the speaker's",
    "You have been provided with a set of responses",
    "Review the completed conversation turn",
    "History:\n",
    "Query: ",
    "Given the following... please reply with a title",
    "Create a comprehensive summary of this conversation",
    "Please provide a concise summary of our conversation",
    "The user has requested a section of code",
    "You are a HOLE FILLER",
    "Provide a concise, 5-word-or-less title",
    "Please generate a concise, 5-word-or-less title",
)
BACKGROUND_MARKS = ("<chat_history>", "Above is the file of code that the user is currently editing")
SPEAKER = re.compile(r"^(?:(user|human)|assistant|ai|system|query): ?", re.IGNORECASE | re.MULTILINE)
# Some clients put the user's words in a tag of their own.
USERS_TAG = re.compile(r"<(user_query|user_message|userRequest|task)>")
OPENING_TAG = re.compile(r"^[ \t]{0,8}<([A-Za-z][\w-]{0,40})(?: [^<>\n]{0,500})?>", re.MULTILINE)
FENCE = re.compile(r"^[ \t]{0,8}`{3}.*$", re.MULTILINE)
# Open WebUI appends its instructions for running code.
APPENDED_INSTRUCTIONS = "\n#### Code Interpreter"
MAX_BLOCKS = 50


def typed_words(message: str) -> str:
    """Empty for a request that the client made by itself."""
    text = message.partition(APPENDED_INSTRUCTIONS)[0].strip()
    if text.startswith("### Task:") and "</context>" in text and not text.endswith("</chat_history>"):
        text = text.rpartition("</context>")[2].strip()  # sources, and then the user's question
    if text.startswith(BACKGROUND_OPENINGS) or any(mark in text for mark in BACKGROUND_MARKS):
        return ""
    text = _without_code(text)
    if (tag := USERS_TAG.search(text)) and not OPENING_TAG.search(text, 0, tag.start()):
        text = text[tag.end() :].partition(f"</{tag[1]}>")[0]
    return _before_a_transcript(_without_blocks(text)).strip()


def quoted_messages(message: str) -> list[str]:
    """The messages that a request quotes, as a request for a title quotes the chat."""
    quoted = message.rpartition("</chat_history>")[0] or message
    return [piece.strip().strip('"') for piece in SPEAKER.split(quoted)[2::2]]


def _without_code(text: str) -> str:
    """An attached file may hold fences of its own, so all from the first fence to the last goes."""
    fences = list(FENCE.finditer(text))
    if not fences:
        return text
    after = text[fences[-1].end() :] if len(fences) % 2 == 0 else ""
    return f"{text[: fences[0].start()]}\n{after}"


def _without_blocks(text: str) -> str:
    kept: list[str] = []
    for _ in range(MAX_BLOCKS):
        if not (tag := OPENING_TAG.search(text)):
            return "\n".join([*kept, text])
        inside, closing, after = text[tag.end() :].rpartition(f"</{tag[1]}>")
        kept.append(text[: tag.start()])
        if closing and USERS_TAG.fullmatch(f"<{tag[1]}>"):
            kept.append(inside)
        text = after
    return "\n".join(kept)


def _before_a_transcript(text: str) -> str:
    speakers = list(SPEAKER.finditer(text))
    has_both_sides = len({bool(speaker[1]) for speaker in speakers}) == 2
    return text[: speakers[0].start()] if has_both_sides else text
