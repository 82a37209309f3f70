"""What the judge's outputs stand for, and how its inputs are worded. Training and serving share them."""

from enum import IntEnum


class Relation(IntEnum):
    """Of a first text to a stored statement. Each is judged on its own."""

    ANSWERS = 0
    LEADS = 1  # it names who or what the question goes on to ask about
    REPLACES = 2
    FORGETS = 3


class Intent(IntEnum):
    FACT = 0
    FIX = 1  # a correction that makes sense only after the statement that it corrects
    FORGET = 2
    ASKS = 3  # it asserts nothing, and memory may bear on it
    GENERAL = 4  # it asserts nothing, and needs no memory


class Part(IntEnum):
    """Of a token. One more output follows these: whether a new fact starts at the token."""

    OTHER = 0
    ENTITY = 1
    ATTRIBUTE = 2
    VALUE = 3


PREFIXES = {Relation.ANSWERS: "", Relation.LEADS: "", Relation.REPLACES: "New: ", Relation.FORGETS: "Forget: "}


def outdating_pair(question: str, earlier: str, later: str) -> tuple[str, str]:
    """For the reviewer's REPLACES: whether the later statement takes the earlier one's place as the answer."""
    return f"Changed: {question}", f"{earlier} → {later}"


class Act(IntEnum):
    """What a statement does, for the small heads. Each is judged on its own."""

    FORGET = 0  # it asks memory to forget, and not a program or a person to delete
    INSTRUCTION = 1  # it says how every reply should be
    PREFERENCE = 2
    TASK = 3  # it asks for work or advice, on which preferences may bear
    OVERVIEW = 4  # it asks what is known about the user as a whole
    ADDITION = 5  # it gives one more value for what was just said: "And Peru too"
    MENTION = 6  # it speaks of a fact and does not state it: "I always forget where I park"


class Topic(IntEnum):
    """A preference bears on a task of the same topic."""

    OTHER = 0
    FOOD = 1
    TRAVEL = 2
    CODE = 3
    WRITING = 4
    TIME = 5
    MONEY = 6
    HEALTH = 7
    FUN = 8
