"""Checks of a live mesh. They change only their own throwaway users. Each builds on those written above it."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from nightmesh.core.errors import MeshError, Reason
from nightmesh.sdk.mesh import Mesh
from nightmesh.v1 import harness_pb2, inference_pb2, tools_pb2

BRIEF = inference_pb2.Sampling(max_tokens=8)
OPEN_EMPTY = tools_pb2.OpenWorkspaceRequest(request_id="selftest", empty=tools_pb2.EmptyWorkspace())
SESSION = "selftest"
COPY = "selftest copy"


@dataclass(frozen=True)
class Outcome:
    name: str
    state: Literal["ok", "failed", "skipped"]
    detail: str = ""


class CheckError(Exception):
    pass


def run_checks(mesh: Mesh) -> Iterator[Outcome]:
    checks = Checks(mesh)
    try:
        for name in vars(Checks):
            if name.startswith("check_"):
                yield _outcome(name.removeprefix("check_").replace("_", " "), getattr(checks, name))
    finally:
        with suppress(MeshError):
            checks.clean_up()


def _outcome(name: str, check: Callable[[], None]) -> Outcome:
    try:
        check()
    except (CheckError, MeshError) as error:
        has_no_model = isinstance(error, MeshError) and error.reason is Reason.NO_MODEL
        return Outcome(name, "skipped" if has_no_model else "failed", str(error))
    return Outcome(name, "ok")


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise CheckError(otherwise)


def refuses(reason: Reason, call: Callable[[], object]) -> None:
    try:
        call()
    except MeshError as error:
        expect(error.reason is reason, f"It failed with {error.reason}, not {reason}: {error}")
    else:
        raise CheckError("It was accepted.")


class Checks:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self._memory = mesh.memory
        self._harness = mesh.harness
        self._user = f"selftest-{uuid.uuid4().hex}"
        self._other = f"selftest-{uuid.uuid4().hex}"
        self._uses_before: dict[str, int] = {}

    def clean_up(self) -> None:
        for user in (self._user, self._other):
            self._memory.erase_user(user)

    def check_inference_answers(self) -> None:
        expect(self._mesh.inference.model().engine, "It names no engine.")

    def check_memory_answers(self) -> None:
        state = self._memory.state()
        self._uses_before = {part.name: part.uses for part in state.components}
        expect(state.config["mode"] == "on", f"Its mode is {state.config['mode']}.")

    def check_tools_answers(self) -> None:
        next(self._mesh.tools.workspaces(), None)

    def check_harness_answers(self) -> None:
        expect(not list(self._harness.sessions(self._user)), "A new user has sessions.")

    def check_an_empty_store_abstains(self) -> None:
        expect(not self._answer("Where is my desk?"), "It gave evidence.")

    def check_a_fact_is_kept(self) -> None:
        expect(self._memory.observe(self._user, "My desk is A1.").written, "Nothing was written.")

    def check_a_question_is_not_kept(self) -> None:
        expect(not self._memory.observe(self._user, "Where do I live?").written, "It was written.")

    def check_a_probe_finds_it(self) -> None:
        expect("A1" in self._answer("Where is my desk?"), "It gave no evidence.")

    def check_a_near_miss_is_refused(self) -> None:
        expect(not self._answer("Where is my wife's desk?"), "It gave evidence.")

    def check_a_general_question_gets_no_evidence(self) -> None:
        expect(not self._answer("What is the capital of Peru?"), "It gave evidence.")

    def check_an_update_supersedes(self) -> None:
        expect(self._memory.observe(self._user, "My desk is now B2.").superseded, "The old value is still active.")

    def check_a_correction_changes_the_evidence(self) -> None:
        self._memory.correct(self._user, "C3", attribute="desk")
        shown = self._answer("Where is my desk?")
        expect("C3" in shown and "B2" not in shown, f"It shows {shown}.")

    def check_history_keeps_every_version(self) -> None:
        values = [record.fact.value for record in self._memory.history(self._user, attribute="desk")]
        expect(values == ["A1", "B2", "C3"], f"It holds {values}.")

    def check_a_structured_write_in_chinese(self) -> None:
        self._memory.write(self._user, attribute="项目代号", value="青鸾-83")
        expect("青鸾-83" in self._answer("我的项目代号是什么？"), "It gave no evidence.")

    def check_two_hops(self) -> None:
        for text in ("Project Alder is led by Imke.", "Imke's badge number is 7731."):
            self._memory.observe(self._user, text)
        expect("7731" in self._answer("What is the badge number of the leader of Project Alder?"), "It stopped short.")

    def check_an_update_in_other_words(self) -> None:
        for text in ("I work at Initech.", "I'm at Globex now"):
            self._memory.observe(self._user, text)
        shown = self._answer("Where do I work?")
        expect("Globex" in shown and "Initech" not in shown, f"It shows {shown}.")

    def check_a_retraction(self) -> None:
        self._memory.retract(self._user, attribute="项目代号")
        expect("青鸾" not in self._everything(), "It is still found.")

    def check_forgetting_in_speech(self) -> None:
        self._memory.observe(self._user, "My locker is K7.")
        expect(self._memory.observe(self._user, "Forget my locker.").hidden, "Nothing was hidden.")
        expect("K7" not in self._everything() and "C3" in self._everything(), "The wrong records went.")

    def check_forgetting_in_other_words(self) -> None:
        self._memory.observe(self._user, "I cycle to work along the canal.")
        expect(self._memory.observe(self._user, "Forget how I get to work.").hidden, "Nothing was hidden.")
        expect("canal" not in self._everything() and "C3" in self._everything(), "The wrong records went.")

    def check_erasure(self) -> None:
        self._memory.forget(self._user, hidden=True)
        expect("K7" not in str(self._memory.export(self._user)), "It is still in the export.")

    def check_users_are_apart(self) -> None:
        expect(not self._memory.search(self._other, "desk").evidence, "Another user sees the records.")

    def check_export_and_import(self) -> None:
        exported = self._memory.export(self._user)
        self._memory.import_(self._other, exported)
        expect(self._memory.export(self._other) == exported, "The copy differs.")

    def check_the_audit_is_clean(self) -> None:
        findings = self._memory.audit(self._user).findings
        expect(not findings, " ".join(finding.detail for finding in findings))

    def check_every_gate_is_on(self) -> None:
        off = [part.name for part in self._memory.state().components if part.off and part.name != "refiner"]
        expect(not off, f"These are off: {', '.join(off)}. See `nightmesh memory config`.")

    def check_every_gate_is_in_use(self) -> None:
        """Counts are a replica's own, so behind a balancer it can only ask that they are above zero."""
        state = self._memory.state()
        least = self._uses_before if state.back_end == "sqlite" else {}
        idle = [part.name for part in state.components if not part.off and part.uses <= least.get(part.name, 0)]
        expect(not idle, f"These did no work: {', '.join(idle)}.")

    def check_bad_settings_are_refused(self) -> None:
        refuses(Reason.BAD_SETTING, lambda: self._memory.configure(no_such_setting=1))
        refuses(Reason.BAD_SETTING, lambda: self._memory.configure(coverage_threshold=7))
        refuses(Reason.BAD_REQUEST, lambda: self._harness.configure_chat(history_tokens=1))

    def check_a_turn_with_memory_on(self) -> None:
        turn = self._chat("Where is my desk?")
        expect("C3" in str(turn.probe) and turn.evidence_tokens, "No evidence reached the prompt.")

    def check_a_turn_has_its_diagnostics(self) -> None:
        turn = self._chat("Hello.")
        expect(
            turn.answer and turn.usage.prompt_tokens and turn.contention and turn.probe.stop_reason, "Some are missing."
        )

    def check_a_turn_with_memory_read_only(self) -> None:
        turn = self._chat("My desk is D4.", memory="read_only")
        expect(turn.probe.stop_reason and "D4" not in self._everything(), "It wrote, or did not read.")

    def check_a_turn_with_memory_off(self) -> None:
        turn = self._chat("My desk is E5.", memory="off")
        expect(not turn.HasField("probe") and "E5" not in self._everything(), "It used memory.")

    def check_compaction_keeps_the_rules(self) -> None:
        rule = harness_pb2.Constraint(id="C1", text="Be brief.")
        turns = [
            harness_pb2.Turn(text=f"Name river {n}.", answer="The Ebro. " * 4, stop=harness_pb2.TURN_STOP_ANSWERED)
            for n in range(6)
        ]
        rules = harness_pb2.SessionRules(constraints=[rule], history_tokens=32)
        self._harness.load_session(
            self._user, harness_pb2.Session(name=SESSION, turns=turns, rules=rules, format_version=1)
        )
        expect(self._chat("Hello.", session=SESSION).compaction.archived_turns, "Nothing was archived.")
        expect(self._harness.session(self._user, SESSION).rules == rules, "The rules changed.")

    def check_a_session_is_saved_loaded_and_deleted(self) -> None:
        self._chat("Hello again.", session=SESSION)
        saved = self._harness.session(self._user, SESSION)
        saved.name = COPY
        self._harness.load_session(self._user, saved)
        expect(self._harness.session(self._user, COPY).turns == saved.turns, "The copy differs.")
        refuses(Reason.SESSION_NOT_FOUND, lambda: self._harness.session(self._other, COPY))
        self._harness.delete_session(self._user, COPY)
        refuses(Reason.SESSION_NOT_FOUND, lambda: self._harness.session(self._user, COPY))

    def check_the_sandbox_runs_a_command_and_confines_it(self) -> None:
        tools = self._mesh.tools
        opened = tools.send(OPEN_EMPTY)
        expect(opened.sandbox != tools_pb2.SANDBOX_NONE, "There is no sandbox.")
        expect("42" in tools.call(opened.workspace.id, "run_shell", command="echo $((6 * 7))").text, "It did not run.")
        write = tools_pb2.RunShellRequest(workspace=opened.workspace.id, command="touch selftest")
        expect(tools.send(write).result.exit_code, "It wrote to a read-only workspace.")

    def check_the_model_calls_a_tool(self) -> None:
        tools = self._mesh.tools
        workspace = tools.send(OPEN_EMPTY).workspace.id
        request = inference_pb2.GenerateRequest(
            messages=[inference_pb2.Message(role=inference_pb2.ROLE_USER, content="Show the notes.")],
            tools=tools.catalogue(workspace),
            tool_choice=inference_pb2.ToolChoice(mode=inference_pb2.ToolChoice.MODE_REQUIRED, name="read_notes"),
        )
        completion = self._mesh.inference.generate(request)
        expect(completion.message.tool_calls, f"It made no call. {completion.format_error}")
        result = tools.send(tools_pb2.CallToolRequest(workspace=workspace, call=completion.message.tool_calls[0]))
        expect(not result.failed, result.text)

    def check_a_user_is_erased(self) -> None:
        self._memory.erase_user(self._user)
        expect(not self._memory.export(self._user).records, "Records are left.")
        refuses(Reason.SESSION_NOT_FOUND, lambda: self._harness.session(self._user, SESSION))

    def _answer(self, question: str) -> str:
        return " ".join(item.text for item in self._memory.probe(self._user, question).evidence)

    def _everything(self) -> str:
        return " ".join(item.text for item in self._memory.search(self._user, "desk", 100).evidence)

    def _chat(self, text: str, **options: Any) -> harness_pb2.Turn:
        return self._harness.chat(user=self._user, text=text, sampling=BRIEF, **options)
