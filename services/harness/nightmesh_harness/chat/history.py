"""What a turn needs from what came before it, whether the harness keeps that or the client does."""

from dataclasses import dataclass, field
from typing import Protocol

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import Message


@dataclass
class Past:
    """All of it is without what has been forgotten."""

    message: str  # the user's message, with whatever their client put around it
    exchanges: list[list[Message]] = field(default_factory=list)  # each starts with the user's words
    under_way: list[Message] = field(default_factory=list)  # calls and results that have already followed it
    recalled: list[pb.Turn] = field(default_factory=list)  # from a session's archive
    rules: pb.SessionRules = field(default_factory=pb.SessionRules)
    client_instructions: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)  # what an answer may draw on
    last_paths: list[str] = field(default_factory=list)  # the files that the turn before was about


class History(Protocol):
    async def is_new(self, text: str) -> bool:
        """Whether the user is saying this now. What a client merely sends again is not observed."""

    async def past(self, turn: pb.Turn) -> Past:
        """If memory cannot say what has been forgotten, every fact is left out and `turn.memory_error` is set."""

    async def record(self, turn: pb.Turn) -> None:
        """A turn that failed is recorded too, with no `stop`: memory may have taken in its words."""
