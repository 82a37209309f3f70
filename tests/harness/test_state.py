from datetime import timedelta

import pytest

from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.harness_pb2 import RunEvent
from nightmesh.v1.tools_pb2 import Commit
from nightmesh_harness.runs import breakers, resume
from nightmesh_harness.runs.checklist import Checklist
from nightmesh_harness.runs.state import RunState

ATTEMPT = [{"attempt_started": {"item": "F1"}}, {"replied": {}}]
CRASH = [{"started": {"after_crash": True}}]
OUTAGE = [{"outage": {"attempt_dropped": True}}]


def steps_after(kinds):
    state = RunState()
    for kind in kinds:
        state.apply(RunEvent(**kind))
    return state.totals.steps


def test_an_attempt_costs_a_step_from_its_first_reply():
    assert (steps_after(ATTEMPT[:1] + CRASH), steps_after(ATTEMPT + CRASH)) == (0, 1)


def test_an_outage_gives_back_only_the_step_that_it_cut():
    assert steps_after(ATTEMPT + OUTAGE + OUTAGE) == 0
    assert steps_after(ATTEMPT + CRASH + OUTAGE) == 1


def task_of(*descriptions, **fields):
    items = [{"id": f"F{n}", "description": text, "check": f"check {text}"} for n, text in enumerate(descriptions, 1)]
    return pb.Task(name="night", items=items, **fields)


def after(task, *kinds):
    state = RunState()
    for kind in [{"submitted": task}, {"prepared": {"base": "base"}}, *kinds]:
        state.apply(RunEvent(**kind))
    return state


def attempt(task, item, proof=None, **proof_fields):
    ended = pb.Attempt(item=item, item_digest=Checklist(task).digests[item])
    if proof:
        ended.commit = f"commit-{item}"
        ended.proof.CopyFrom(pb.Proof(kind=f"KIND_{proof}", check="make test", **proof_fields))
    return [{"attempt_started": {"item": item}}, {"attempt_ended": ended}]


def ending_of(state):
    ending = breakers.next_item_or_ending(state)
    return ending.id if isinstance(ending, pb.Item) else (pb.Outcome.Name(ending.outcome), ending.detail)


class TestEndings:
    def test_what_is_left_names_the_outcome(self):
        task = task_of("a", "b", budget={"steps": 2})
        done = attempt(task, "F1", "CHECK")
        unproven = attempt(task, "F1", "NONE")
        skipped = attempt(task, "F2") * 3
        assert ending_of(after(task, *done, *attempt(task, "F2", "TESTS"))) == (
            "OUTCOME_COMPLETED",
            "Every item is done.",
        )
        assert ending_of(after(task, *done, *skipped)) == (
            "OUTCOME_STUCK",
            "Only skipped items are left: 1 failed 3 times each.",
        )
        assert ending_of(after(task, *unproven, *skipped)) == (
            "OUTCOME_REVIEW",
            "Nothing is left to try. Committed with no proof: 1. Skipped: 1.",
        )

    def test_a_branch_that_is_behind_fails_only_a_run_that_has_commits(self):
        task = task_of("a")
        behind = {"published": {"error": "It is checked out."}}
        outcome, detail = ending_of(after(task, *attempt(task, "F1", "CHECK"), behind))
        assert outcome == "OUTCOME_FAILED" and "It is checked out." in detail
        assert ending_of(after(task, *attempt(task, "F1") * 3, behind))[0] == "OUTCOME_STUCK"

    @pytest.mark.parametrize(
        ("budget", "expected"),
        [
            ({}, "F2"),
            ({"steps": 2, "tokens": 8}, "F2"),
            ({"steps": 1}, ("OUTCOME_STEPS", "1 of 1 steps are spent.")),
            ({"steps": 0}, ("OUTCOME_STEPS", "1 of 0 steps are spent.")),
            ({"tokens": 7}, ("OUTCOME_TOKENS", "7 of 7 tokens are spent.")),
            ({"tokens": 5}, ("OUTCOME_TOKENS", "7 of 5 tokens are spent.")),
        ],
    )
    def test_a_budget_trips_when_it_is_reached(self, budget, expected):
        task = task_of("a", "b", budget=budget)
        started, ended = attempt(task, "F1")
        reply = {"replied": {"usage": {"prompt_tokens": 5, "completion_tokens": 2}}}
        assert ending_of(after(task, started, reply, ended)) == expected

    @pytest.mark.parametrize(
        ("budget", "steps", "greens", "trips"),
        [
            ({}, 9, 0, False),
            ({}, 10, 1, True),
            ({}, 14, 2, False),
            ({}, 14, 9, False),
            ({"grace_steps": 0}, 5, 0, True),
            ({"grace_steps": 2, "steps_per_green": 3}, 5, 1, False),
            ({"grace_steps": 2, "steps_per_green": 3}, 6, 1, True),
        ],
    )
    def test_yield(self, budget, steps, greens, trips):
        state = after(task_of("a", budget=budget))
        state.totals.steps = steps
        state.totals.green_points = greens
        ending = breakers.low_yield(state)
        assert bool(ending) == trips
        assert not trips or (
            ending.outcome == pb.OUTCOME_YIELD and f"{greens} green points in {steps}" in ending.detail
        )

    def test_the_wall(self):
        task = task_of("a", budget={"wall": {"seconds": 60}})
        assert [breakers.wall_left(given, timedelta(seconds=15)) for given in (task, task_of("a"))] == [45, None]
        assert breakers.out_of_wall(task) == RunEvent.Ended(
            outcome=pb.OUTCOME_WALL, detail="The wall budget of 0:01:00 is spent."
        )


class TestResuming:
    @pytest.mark.parametrize(
        ("later", "has_ended", "base", "is_new"),
        [
            ("ab", True, "moved", False),
            ("ac", True, "base", False),
            ("ac", True, "moved", True),
            ("ac", True, "another", True),
            ("cd", True, "base", True),
            ("cd", False, "moved", False),
        ],
    )
    def test_what_starts_a_new_round(self, later, has_ended, base, is_new):
        task = task_of("a", "b")
        ending = [{"ended": {}}] if has_ended else []
        state = after(task, *attempt(task, "F1"), *ending, {"submitted": task_of(*later)})
        assert resume.is_new_round(state, base) == is_new

    def test_a_green_point_is_found_again_from_its_trailers(self):
        task = task_of("a", "b")
        green = attempt(task, "F2", "TESTS")[1]["attempt_ended"]
        commit = Commit(id=green.commit, trailers=resume.trailers_of(task, green))
        green.proof.check = "check b"
        assert resume.unrecorded_greens(after(task), [commit]) == [(task.items[1], green)]
        assert not resume.unrecorded_greens(after(task, {"attempt_ended": green}), [commit])
        assert not resume.unrecorded_greens(after(task_of("a", "another")), [commit])
        for another_run in ("day", "other"):
            commit.trailers[resume.RUN_TRAILER] = another_run
            assert not resume.unrecorded_greens(after(task), [commit])

    def test_a_commit_that_names_no_proof_is_found_as_unproven(self):
        task = task_of("a")
        trailers = resume.trailers_of(task, attempt(task, "F1", "CHECK")[1]["attempt_ended"])
        del trailers[resume.PROOF_TRAILER]
        [(_, green)] = resume.unrecorded_greens(after(task), [Commit(id="c", trailers=trailers)])
        assert green.proof.kind == pb.Proof.KIND_NONE

    def test_only_this_rounds_commits_must_be_on_the_branch(self):
        task = task_of("a", "b", "c")
        worked = [*attempt(task, "F1", "CHECK"), {"new_round": {}}, *attempt(task, "F2", "CHECK")]
        state = after(task, *worked, *attempt(task, "F3", "CHECK"))
        lost = [item for item, _ in resume.missing_greens(state, [Commit(id="commit-F2")])]
        assert lost == [task.items[2]]
        assert "commits of F3. Put it back with `git branch -f b commit-F3`" in resume.disagreement(state, "b", lost)

    def test_a_disagreement_names_at_most_twenty_items(self):
        task = task_of(*"abcdefghijklmnopqrstuv")
        state = after(task, *attempt(task, "F1", "CHECK"))
        assert "F19, F20. Put it back" in resume.disagreement(state, "b", task.items)

    @pytest.mark.parametrize(
        ("proof", "tests", "command"),
        [
            ("CHECK", [], "make test"),
            ("TESTS", ["a b.py"], "test -e './a b.py' || exit\nmake test"),
            ("TESTS", [], ""),
            ("NONE", ["a.py"], ""),
            ("UNSPECIFIED", ["a.py"], ""),
        ],
    )
    def test_how_squashed_work_is_recognised(self, proof, tests, command):
        assert resume.command_to_find(attempt(task_of("a"), "F1", proof, tests=tests)[1]["attempt_ended"]) == command

    def test_a_format_1_ledger_keeps_its_commits_and_only_its_true_claims(self):
        task = task_of("a", "b", "c", "c")
        greens = [{"attempt_ended": {"item": item.id, "commit": item.id}} for item in task.items]
        state = after(task, {"preflight": {"already_passing": ["F2"]}}, *greens)
        assert [state.green_of(item).commit for item in task.items] == ["F1", "F2", "F3", "F4"]
        assert [state.item_state(item) for item in task.items] == [pb.ITEM_STATE_DONE, *[pb.ITEM_STATE_UNPROVEN] * 3]
