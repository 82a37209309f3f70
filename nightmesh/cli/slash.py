"""A terminal conversation's settings, and its slash commands."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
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

# Each command's argument and its help. The method `Conversation._NAME` runs `/NAME`.
COMMANDS = {
    "/memory": ("", "Show what is remembered."),
    "/all": ("", "Show replaced, hidden and unapproved records too."),
    "/trace": ("[N]", "Show memory's last decisions."),
    "/probe": ("QUESTION", "Ask memory alone."),
    "/arm": ("on|off", "Turn memory on or off for this conversation."),
    "/undo": ("", "Take back the last turn's changes to files and memory."),
    "/pin": ("[RULE]", "Add a rule to every prompt of this session, or list the rules."),
    "/unpin": ("ID", "Remove a rule."),
    "/reset": ("", "Empty this session. Memory and the rules stay."),
    "/tools": ("", "List the model's tools."),
    "/help": ("", "Show this."),
}
SHOWN_HIDDEN = 10
MEMORY_TOOLS = "memory_read, memory_write, memory_admin: Look up, keep, correct or forget what you have said."
READING_TOOLS = """read_file, list_files, search_files: Look further than the passages that come with each message.
tally, calculate: Count, add up and sort.
measure: Check the disk, the folder's size, processes or ports.
run_shell: Run a command in the sandbox.
memory_read: Look up what you have said."""
WRITING_TOOLS = "add_line, remove_line, edit_file, write_file: Change a file."
SMALL_MODELS = "A small local model gets no shell and no memory tools: the mesh remembers and recalls for it."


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

    def run_command(self, line: str) -> str:
        name, *rest = line.split(maxsplit=1)
        require(name in COMMANDS, f"There is no command {name}.", did_you_mean(name, COMMANDS, "See /help."))
        usage = COMMANDS[name][0]
        fits = usage.startswith("[") or bool(rest) == bool(usage)
        require(fits, f"That is not how {name} is used.", f"Type: {name} {usage}".strip())
        method = getattr(self, f"_{name.removeprefix('/')}")
        return str(method(*map(str.strip, rest)))

    def _memory(self) -> str:
        return record_lines(list(map(as_plain, self.mesh.memory.records(self.user))))

    def _all(self) -> str:
        return record_lines(list(map(as_plain, self.mesh.memory.records(self.user, STATES))))

    def _trace(self, count: str = "5") -> str:
        require(re.fullmatch(r"[0-9]{1,6}", count), f"{count!r} is not a number.", "Type: /trace 3")
        decisions = self.mesh.memory.trace(self.user).decisions[: int(count)]
        lines = ["\n  ".join([probe.query, *decision_lines(probe.response)]) for probe in reversed(decisions)]
        return "\n".join(lines) or "There are no recent decisions."

    def _probe(self, question: str) -> str:
        return "\n".join(decision_lines(self.mesh.memory.probe(self.user, question)))

    def _arm(self, state: str) -> str:
        require(state in ("on", "off"), f"{state!r} is neither on nor off.", "Type: /arm on")
        self.mode = "on" if state == "on" else "off"
        return f"Memory is {state}."

    def _undo(self) -> str:
        undone = self.mesh.harness.undo_turn(self.user, self.session)
        lines = [f"Put back: {path}" for path in undone.restored_paths]
        if undone.erased_record_ids or undone.restored_record_ids:
            lines.append(f"Undone: {len(undone.erased_record_ids)} erased, {len(undone.restored_record_ids)} back.")
        return "\n".join(lines) or "This session has no change to undo."

    def hidden_words(self, turn: pb.Turn) -> list[str]:
        """What a turn hid, so that the user can see a wrong guess."""
        words = []
        for record_id in turn.observed.hidden[:SHOWN_HIDDEN]:
            with suppress(MeshError):  # it has been erased already
                record = self.mesh.memory.get(self.user, id=record_id)
                words.append(record.text or f"{record.fact.attribute}: {record.fact.value}")
        return words

    def _pin(self, text: str = "") -> str:
        constraints = list(self._stored().rules.constraints)
        if text:
            taken = {rule.id for rule in constraints}
            free = next(f"C{number}" for number in itertools.count(1) if f"C{number}" not in taken)
            constraints.append(pb.Constraint(id=free, text=text))
            self._set_constraints(constraints)
        return "\n".join(f"{rule.id}: {rule.text}" for rule in constraints) or "No rule is pinned."

    def _unpin(self, name: str) -> str:
        constraints = self._stored().rules.constraints
        require(any(rule.id == name for rule in constraints), f"There is no rule {name}.", "/pin lists them.")
        self._set_constraints([rule for rule in constraints if rule.id != name])
        return self._pin()

    def _reset(self) -> str:
        stored = self._stored()
        self.mesh.harness.delete_session(self.user, self.session)
        if stored.HasField("rules"):
            self._set_rules(stored.rules)
        return "The session is empty. Memory is as it was."

    def _tools(self) -> str:
        if not self.workspace:
            return f"{MEMORY_TOOLS}\n{SMALL_MODELS}\nStart with --workspace DIR for the tools that work on files."
        tools = f"{WRITING_TOOLS}\n{READING_TOOLS}" if self.write else READING_TOOLS
        return f"{tools}\n{SMALL_MODELS}"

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
