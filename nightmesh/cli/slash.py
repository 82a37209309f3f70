"""A terminal conversation's settings, and its slash commands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nightmesh.cli.output import record_lines
from nightmesh.cli.transcript import decision_lines
from nightmesh.core.errors import MeshError, Reason, did_you_mean, require
from nightmesh.core.plain import as_plain
from nightmesh.sdk.harness import MemoryMode
from nightmesh.sdk.memory import STATES
from nightmesh.sdk.mesh import Mesh
from nightmesh.v1 import harness_pb2 as pb

# Each with what follows it, and what it does.
COMMANDS = {
    "/memory": ("", "Show what is remembered."),
    "/all": ("", "Show replaced, hidden and unapproved records too."),
    "/trace": ("[N]", "Show memory's last decisions."),
    "/probe": ("QUESTION", "Ask memory alone."),
    "/arm": ("on|off", "Turn memory on or off for this conversation."),
    "/undo": ("", "Take back this session's last change to memory."),
    "/pin": ("[RULE]", "Add a rule to every prompt of this session, or list the rules."),
    "/unpin": ("ID", "Remove a rule."),
    "/reset": ("", "Empty this session. Memory and the rules stay."),
    "/tools": ("", "List the model's tools."),
    "/help": ("", "Show this."),
}
MEMORY_TOOLS = "memory_read, memory_write, memory_admin: Offered when you speak of remembering or forgetting."


def is_command(text: str) -> bool:
    """A path such as /etc/hosts is not one."""
    return re.match(r"/[a-z]+(?:\s|$)", text) is not None


@dataclass
class Conversation:
    mesh: Mesh
    user: str
    session: str
    workspace: Path | None
    write: bool
    mode: MemoryMode

    def say(self, text: str) -> Iterator[pb.ChatResponse]:
        return self.mesh.harness.stream_chat(
            user=self.user,
            text=text,
            session=self.session,
            workspace=self.workspace,
            write=self.write,
            memory=self.mode,
        )

    def obey(self, line: str) -> str:
        name, *rest = line.split(maxsplit=1)
        require(name in COMMANDS, f"There is no command {name}.", did_you_mean(name, COMMANDS, "See /help."))
        usage = COMMANDS[name][0]
        fits = usage.startswith("[") or bool(rest) == bool(usage)
        require(fits, f"That is not how {name} is used.", f"Type: {name} {usage}".strip())
        return str(getattr(self, f"_{name[1:]}")(*map(str.strip, rest)))

    def _memory(self) -> str:
        return record_lines(list(map(as_plain, self.mesh.memory.records(self.user))))

    def _all(self) -> str:
        return record_lines(list(map(as_plain, self.mesh.memory.records(self.user, STATES))))

    def _trace(self, count: str = "5") -> str:
        require(re.fullmatch(r"[0-9]{1,6}", count), f"{count!r} is not a number.", "Type: /trace 3")
        decisions = self.mesh.memory.trace(self.user).decisions[: int(count)]
        lines = ["\n  ".join([each.query, *decision_lines(each.response)]) for each in reversed(decisions)]
        return "\n".join(lines) or "There are no recent decisions."

    def _probe(self, question: str) -> str:
        return "\n".join(decision_lines(self.mesh.memory.probe(self.user, question)))

    def _arm(self, state: str) -> str:
        require(state in ("on", "off"), f"{state!r} is neither on nor off.", "Type: /arm on")
        self.mode = "on" if state == "on" else "off"
        return f"Memory is {state}."

    def _undo(self) -> str:
        stored = self._stored()
        for turn in reversed([*(turn for chunk in stored.archive for turn in chunk.turns), *stored.turns]):
            change = turn.observed
            if change.written or change.quarantined or change.hidden:
                undone = self.mesh.memory.undo(self.user, change)
                if undone.erased or undone.written:
                    return f"Undone: {len(undone.erased)} erased, {len(change.superseded) + len(change.hidden)} back."
        return "This session has no change to undo."

    def _pin(self, text: str = "") -> str:
        constraints = list(self._stored().rules.constraints)
        if text:
            taken = {each.id for each in constraints}
            free = next(name for n in range(1, len(taken) + 2) if (name := f"C{n}") not in taken)
            self._set_constraints(constraints := [*constraints, pb.Constraint(id=free, text=text)])
        return "\n".join(f"{each.id}: {each.text}" for each in constraints) or "No rule is pinned."

    def _unpin(self, name: str) -> str:
        constraints = self._stored().rules.constraints
        require(any(each.id == name for each in constraints), f"There is no rule {name}.", "/pin lists them.")
        self._set_constraints([each for each in constraints if each.id != name])
        return self._pin()

    def _reset(self) -> str:
        stored = self._stored()
        self.mesh.harness.delete_session(self.user, self.session)
        if stored.HasField("rules"):
            self._set_rules(stored.rules)
        return "The session is empty. Memory is as it was."

    def _tools(self) -> str:
        if not self.workspace:
            return f"{MEMORY_TOOLS}\nStart with --workspace DIR for the tools that work on files."
        tools = self.mesh.tools.catalogue(self.mesh.tools.open(self.workspace, write=self.write))
        return "\n".join([*(f"{each.name}: {each.description}" for each in tools), MEMORY_TOOLS])

    def _help(self) -> str:
        return "\n".join(f"{f'{name} {usage}':<16} {does}" for name, (usage, does) in COMMANDS.items())

    def _stored(self) -> pb.Session:
        try:
            return self.mesh.harness.session(self.user, self.session)
        except MeshError as error:
            if error.reason is not Reason.SESSION_NOT_FOUND:
                raise
            return pb.Session()

    def _set_constraints(self, constraints: list[pb.Constraint]) -> None:
        self._set_rules(pb.SessionRules(constraints=constraints, history_tokens=self._stored().rules.history_tokens))

    def _set_rules(self, rules: pb.SessionRules) -> None:
        budget = rules.history_tokens or None
        self.mesh.harness.update_session(self.user, self.session, constraints=rules.constraints, history_tokens=budget)
