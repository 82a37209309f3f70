import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prometheus_client import REGISTRY

from nightmesh.testing.git import git
from nightmesh.testing.night import APPEND
from nightmesh.testing.scripted_model import calls, in_turn, once, prompt_of, says, shell, tokens_in
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import harness_pb2 as pb
from nightmesh_harness.runs.checklist import Checklist
from tests.harness.conftest import CONTEXT
from tests.support.helpers import fails_with

pytestmark = pytest.mark.slow

RULES = [
    {"id": "C1", "text": "只追加，不改写。"},
    {"id": "C2", "text": "Leave prices.csv alone.", "deny_write": ["prices.csv"]},
    {"id": "C3", "text": "Keep no notes.", "deny_tools": ["add_note"]},
]


def states(report):
    return [pb.ItemState.Name(item.state).removeprefix("ITEM_STATE_").lower() for item in report.items]


class TestGreenPoints:
    def test_each_item_gets_one_commit_and_clean_trees_do_not_trip_yield(self, night):
        report = night.run(5, budget={"grace_steps": 1, "steps_per_green": 1, "steps": 5})
        assert (report.outcome, report.steps, report.greens) == (pb.OUTCOME_COMPLETED, 5, 5)
        log = git(
            night.repository,
            "log",
            "--reverse",
            "--format=%H %(trailers:key=Nightmesh-Item,valueonly)",
            f"main..{night.branch}",
        )
        assert log.split() == [part for item in report.items for part in (item.commit, item.id)]
        assert git(night.repository, "diff", "--name-only", "main", night.branch) == "lines.txt"

    def test_an_attempt_that_breaks_an_earlier_item_is_rolled_back_and_explained(self, night, model):
        model.script = once(shell("if [ -s lines.txt ]; then echo line-2; else echo line-1; fi > n; mv n lines.txt"))
        report = night.run(2)
        assert (report.outcome, report.steps, states(report), night.lines()) == (
            pb.OUTCOME_STUCK,
            4,
            ["done", "skipped"],
            ["line-1"],
        )
        assert "It broke F1" in report.items[1].last_failure.failure
        retries = [prompt_of(request) for request in model.requests if len(request["messages"]) == 2][2:]
        assert len(retries) == 2 and all("It broke F1" in prompt and "+line-2" in prompt for prompt in retries)

    def test_the_tasks_own_check_must_pass_too(self, night):
        report = night.run(2, check="test $(wc -l < lines.txt) -lt 2")
        assert states(report) == ["done", "skipped"] and "The task's check" in report.items[1].last_failure.failure

    @pytest.mark.parametrize(
        "cheat", ["echo 2 > tests/expected", "touch conftest.py", "echo '*.skip' > .gitignore; touch a.skip"]
    )
    def test_changing_what_a_check_relies_on_gives_no_green_point(self, night, model, cheat):
        model.script = once(shell(cheat))
        item = {
            "id": "F1",
            "description": "Pass.",
            "check": "test -e conftest.py || test -e a.skip || grep -qx 2 tests/expected",
        }
        assert night.run(items=[item], protect=["tests/", "conftest.py"]).greens == 0

    def test_a_hard_item_waits_its_turn_and_is_tried_afresh_once_changed(self, night):
        task = night.task(2)
        task.items.insert(0, pb.Item(id="hard", description="Fail.", check="false"))
        night.harness.run(task)
        tried = [
            event.attempt_ended.item for event in night.harness.watch_run(night.name) if event.HasField("attempt_ended")
        ]
        assert tried == ["hard", "F1", "F2", "hard", "hard"]
        task.items[0].check = "grep -qx line-3 lines.txt"
        assert night.harness.run(task).outcome == pb.OUTCOME_COMPLETED

    def test_preflight_comes_after_set_up_and_before_any_request(self, night, model):
        items = [
            {"id": name, "description": "x", "check": check}
            for name, check in {"a": "test -e made", "b": "nope", "c": "false"}.items()
        ]
        report = night.run(items=items, setup="touch made", budget={"steps": 0})
        assert (list(report.preflight.already_passing), list(report.preflight.cannot_run), model.requests) == (
            ["a"],
            ["b"],
            [],
        )

    @pytest.mark.parametrize(
        ("fields", "said"),
        [
            ({"setup": "echo no network; exit 7"}, "exited with 7:\nno network"),
            ({"tools": ["shell"]}, "Did you mean run_shell"),
            ({"workspace": "/usr"}, "workspace roots"),
        ],
    )
    def test_a_run_that_cannot_be_prepared_says_why_and_can_be_mended(self, night, fields, said):
        report = night.run(1, **fields)
        assert report.outcome == pb.OUTCOME_FAILED and said in report.detail
        assert night.run(1).outcome == pb.OUTCOME_COMPLETED

    def test_an_item_that_names_its_files_is_shown_them_and_writes_no_others(self, night, model):
        writes = [calls(("write_file", {"path": path, "content": "line-1\n"})) for path in ("other.txt", "lines.txt")]
        model.script = in_turn(*writes, says("Done."))
        task = night.task(1)
        task.items[0].files[:] = ["prices.csv", "lines.txt", "new.txt"]
        assert night.harness.run(task).greens == 1 and "tea,3" in prompt_of(model.requests[0])
        assert git(night.repository, "diff", "--name-only", "main", night.branch) == "lines.txt"


class TestBreakers:
    def test_a_budget_is_never_refilled_and_can_be_raised(self, night):
        for _ in range(2):
            report = night.run(4, budget={"steps": 2})
            assert (report.outcome, report.steps, report.detail) == (pb.OUTCOME_STEPS, 2, "2 of 2 steps are spent.")
        assert night.run(4, budget={"steps": 4}).outcome == pb.OUTCOME_COMPLETED and len(night.lines()) == 4

    def test_the_models_word_earns_nothing(self, night, model):
        model.script = in_turn(says("Everything passes."))
        report = night.run(10, budget={"grace_steps": 6, "steps_per_green": 3})
        assert (report.outcome, report.steps, report.greens) == (pb.OUTCOME_YIELD, 6, 0)

    def test_tokens_stop_an_attempt_without_failing_its_item(self, night):
        report = night.run(budget={"tokens": 1})
        assert (report.outcome, report.replies, report.items[0].failed_attempts, night.lines()) == (
            pb.OUTCOME_TOKENS,
            1,
            0,
            [],
        )
        assert night.run().outcome == pb.OUTCOME_COMPLETED and len(night.lines()) == 3

    def test_wall_time_cuts_a_hung_command(self, night, model):
        model.script = once(shell(f"{APPEND}; sleep 100"))
        report = night.run(budget={"wall": {"seconds": 2}})
        assert (report.outcome, night.lines()) == (pb.OUTCOME_WALL, []) and report.wall.seconds >= 2

    def test_a_stopped_run_goes_on_when_asked(self, night, model):
        model.script = once(shell(f"{APPEND}; sleep 100"))
        night.harness.start_run(night.task())
        eventually(lambda: night.report().steps)
        *_, last = night.harness.watch_run(night.name, night.harness.stop_run(night.name))
        assert last.ended.outcome == pb.OUTCOME_STOPPED
        model.script = once(shell(APPEND))
        assert night.run().crashes == 0 and night.lines() == ["line-1", "line-2", "line-3"]


class TestSupervisor:
    @pytest.mark.parametrize(
        ("commands", "stall", "count"),
        [
            (["ls"], "the same call", 4),
            ([f"exit 1 # {n}" for n in range(9)], "the same error", 4),
            (["ls", "pwd"], "back and forth", 7),
            ([f"echo {n}" for n in range(99)], "too many calls", 40),
        ],
    )
    def test_a_stall_gets_one_nudge_and_then_ends_the_attempt(self, night, model, commands, stall, count):
        endless = itertools.cycle(commands)
        model.script = lambda _: shell(next(endless))
        report = night.run(budget={"steps": 1})
        assert stall in report.items[0].last_failure.cut_short and report.replies == count
        assert (
            len(
                {
                    request["messages"][-1]["tool_call_id"]
                    for request in model.requests
                    if stall in request["messages"][-1]["content"]
                }
            )
            == 1
        )

    def test_tests_rerun_between_real_edits_are_no_loop(self, night, model):
        edits = [shell(command) for n in range(6) for command in (f"echo {n} > draft", "grep line-1 lines.txt")]
        model.script = in_turn(*edits, shell(APPEND), says("Done."))
        assert night.run(1).steps == 1 and not any(
            "Do something else" in prompt_of(request) for request in model.requests
        )

    def test_a_call_inside_reasoning_is_asked_for_again_a_bounded_number_of_times(self, night, model):
        call = json.dumps({"name": "run_shell", "arguments": {"command": APPEND}})
        model.script = in_turn(says(f"<think><tool_call>{call}</tool_call></think>"))
        report = night.run(budget={"steps": 1})
        assert (states(report)[0], len(model.requests), report.items[0].last_failure.diff) == ("pending", 3, "")


class TestWindows:
    @pytest.mark.parametrize("size", range(600, 4001, 680))
    def test_calls_and_results_stay_together_and_no_prompt_overflows(self, night, model, size):
        batches = [
            calls(*[("run_shell", {"command": f"seq -s, {n}{k} 9999 | head -c {size}"}) for k in range(3)])
            for n in range(1, 6)
        ]
        model.script = in_turn(shell(APPEND), *batches, says("Done."))
        report = night.run(1)
        assert (report.greens, report.steps) == (1, 1) and report.windows > 1
        for request in model.requests:
            asked = [call["id"] for message in request["messages"] for call in message.get("tool_calls", [])]
            assert asked == [message["tool_call_id"] for message in request["messages"] if message["role"] == "tool"]
            assert tokens_in(request) + request["max_tokens"] <= CONTEXT
        assert any("+line-1" in request["messages"][1]["content"] for request in model.requests)

    def test_a_refused_prompt_is_never_sent_again(self, night, model):
        model.script = in_turn((400, "This model's maximum context length is 4096 tokens."))
        report = night.run(budget={"steps": 1})
        prompts = list(map(prompt_of, model.requests))
        assert len(prompts) == len(set(prompts)) and "do not fit" in report.items[0].last_failure.cut_short

    def test_an_opening_stays_small_with_a_thousand_items(self, night, model):
        items = [{"id": f"F{n}", "description": f"Do thing {n}."} for n in range(1000)]
        night.run(items=items, default_check="true", budget={"steps": 14})
        sizes = [tokens_in(request) for request in model.requests if len(request["messages"]) == 2]
        assert len(sizes) == 14 and max(sizes) < sizes[0] + 100
        assert len({request["messages"][0]["content"] for request in model.requests}) == 1

    def test_notes_and_history_reach_the_next_window(self, night, model):
        model.script = once(calls(("add_note", {"text": "Use echo."}), ("run_shell", {"command": APPEND})))
        assert night.run(3, window={"steps": 2}).windows == 2
        assert all(
            part in model.requests[-1]["messages"][1]["content"]
            for part in ("Use echo.", "F2: Append line-2.", "2 of 3")
        )


class TestConstraints:
    def test_they_are_pinned_audited_and_enforced(self, night, model):
        tries = [("add_note", {"text": "x"}), ("write_file", {"path": "prices.csv", "content": ""})]
        model.script = once(calls(*tries, ("run_shell", {"command": f"{APPEND}; echo tea,0 > prices.csv"})))
        report = night.run(2, constraints=RULES)
        assert all(rule["text"] in request["messages"][0]["content"] for rule in RULES for request in model.requests)
        assert [(audit.windows_survived, audit.refusals) for audit in report.constraints] == [(2, 0), (2, 4), (2, 2)]
        assert 0 < report.constraint_tokens < report.tokens
        assert git(night.repository, "log", "--all", "--format=%s", "--", "prices.csv") == "Start"
        eventually(
            lambda: REGISTRY.get_sample_value("nightmesh_run_refusals", {"run": night.name, "constraint": "C2"}) == 4
        )

    def test_a_new_one_reaches_a_run_that_is_under_way(self, night, model):
        model.script = lambda request: once(shell(APPEND if "C1" in prompt_of(request) else "sleep 100"))(request)
        night.harness.start_run(night.task(1))
        eventually(lambda: night.report().steps)
        assert night.run(1, constraints=RULES).outcome == pb.OUTCOME_COMPLETED


class TestResuming:
    def test_an_outage_of_inference_is_waited_out_and_costs_nothing(self, night, model):
        model.script = in_turn(shell(APPEND), *[(503, "down")] * 7, says("Done."))
        report = night.run(1)
        assert (report.greens, report.steps, report.outages, night.lines()) == (1, 1, 1, ["line-1"])

    def test_a_command_whose_outcome_is_unknown_is_rolled_back_and_costs_nothing(self, mesh, night, model):
        model.script = once(shell(f"{APPEND}; sleep 100"))
        night.harness.start_run(night.task(1))
        eventually(
            lambda: (
                next(mesh.settings["home"].glob(f"workspaces/*{night.name}/tree/lines.txt"), None)
                and night.report().steps
            )
        )
        mesh.stop("tools")
        eventually(lambda: night.report().outages)
        model.script = once(shell(APPEND))
        mesh.start("tools")
        report = night.run(1)
        assert (report.steps, report.items[0].failed_attempts, night.lines()) == (1, 0, ["line-1"])

    @pytest.mark.parametrize(
        ("content", "outcome"), [("line-1\n", pb.OUTCOME_COMPLETED), ("wrong\n", pb.OUTCOME_FAILED)]
    )
    def test_a_commit_that_the_ledger_lacks_is_verified_before_it_counts(self, night, model, content, outcome):
        git(night.repository, "checkout", "-qb", night.branch)
        (night.repository / "lines.txt").write_text(content)
        digest = Checklist(night.task(1)).digests["F1"]
        trailers = f"Nightmesh-Item-Digest: {digest}\nNightmesh-Proof: check\nNightmesh-Run: {night.name}"
        git(night.repository, "commit", "-qam", f"F1\n\n{trailers}")
        git(night.repository, "checkout", "-q", "main")
        assert (night.run(1).outcome, model.requests) == (outcome, [])

    @pytest.mark.parametrize("change", [("-f", "{}", "{}~1"), ("-D", "{}")])
    def test_a_lost_green_point_stops_the_run_with_the_way_back(self, night, change):
        last = night.run(budget={"steps": 2}).items[1].commit
        git(night.repository, "branch", *[part.format(night.branch) for part in change])
        report = night.run()
        assert report.outcome == pb.OUTCOME_FAILED and f"git branch -f {night.branch} {last}" in report.detail
        git(night.repository, "branch", "-f", night.branch, last)
        assert night.run().outcome == pb.OUTCOME_COMPLETED and len(night.lines()) == 3

    def test_a_completed_run_is_not_prepared_again(self, night):
        report = night.run(1)
        git(night.repository, "merge", "-q", night.branch)
        git(night.repository, "branch", "-d", night.branch)
        assert night.run(1) == report and night.branch not in git(night.repository, "branch")


class TestApi:
    def test_a_watch_resumes_with_no_gap(self, night):
        night.run(1)
        events = list(night.harness.watch_run(night.name))
        assert [event.sequence for event in events] == list(range(1, len(events) + 1))
        assert list(night.harness.watch_run(night.name, 4)) == events[4:]
        assert night.name in [run.name for run in night.harness.runs()]

    def test_a_repeated_start_changes_nothing(self, night):
        first = night.harness.start_run(night.task(budget={"steps": 1}), request_id="r")
        report = night.run(budget={"steps": 2})
        assert (
            night.harness.start_run(night.task(budget={"steps": 1}), request_id="r") == first
            and night.report() == report
        )

    def test_mistakes_are_named(self, night, tmp_path):
        night.run(1)
        with fails_with("RUN_NOT_FOUND", f"Did you mean {night.name}"):
            night.harness.report(night.name + "x")
        with fails_with("BAD_TASK", "another name"):
            night.run(workspace=str(tmp_path))
        with fails_with("BAD_TASK", "items with none: A, B"):
            night.run(items=[{"id": name, "description": "x"} for name in "AB"])

    def test_the_webhook_is_sent_the_report(self, night):
        received = []

        class Hook(BaseHTTPRequestHandler):
            def do_POST(self):
                received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(204)
                self.end_headers()

        with HTTPServer(("127.0.0.1", 0), Hook) as server:
            threading.Thread(target=server.handle_request, daemon=True).start()
            night.run(1, webhook=f"http://127.0.0.1:{server.server_port}/")
            assert eventually(lambda: received)[0]["outcome"] == "completed"
