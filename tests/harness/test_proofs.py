"""What a run may call done, and what the model is shown and may reply with."""

import pytest

from nightmesh.reports import render
from nightmesh.testing.git import git, write_files
from nightmesh.testing.night import APPEND
from nightmesh.testing.scripted_model import calls, in_turn, once, prompt_of, says, shell
from nightmesh.v1 import harness_pb2 as pb
from nightmesh.v1.inference_pb2 import Completion
from nightmesh_harness.runs import checks
from nightmesh_harness.runs.model import RunModel
from tests.harness.test_runs import states

pytestmark = pytest.mark.slow

SUITE = "python3 -m unittest discover -s tests -t ."
TEST = "import unittest\nimport shop\n\nclass T(unittest.TestCase):\n    def test(self):\n        {}\n"
DOUBLE = "printf 'def double(n):\\n    return 2 * n\\n' >> shop.py"
FILLER = "".join(f"def other_{number}():\n    return {number}\n\n\n" for number in range(300))
STUB = 'def triple(n):\n    """Three times n."""\n    raise NotImplementedError\n'


def add_test(assertion, name="double"):
    return f"cat > tests/test_{name}.py <<'END'\n{TEST.format(assertion)}END\n"


def commit(night, files):
    write_files(night.repository, files)
    git(night.repository, "add", ".")
    git(night.repository, "commit", "-qm", "More")


def code(body):
    return says(f"Here it is.\n```python\n{body}\n```")


@pytest.fixture
def shop(night):
    """Runs items against a suite that is green."""
    files = {"shop.py": "def price():\n    return 3\n", "tests/__init__.py": ""}
    commit(night, files | {"tests/test_price.py": TEST.format("self.assertEqual(shop.price(), 3)")})

    def run(*descriptions, steps=1, **fields):
        wanted = descriptions or ["Add double(n) to shop.py"]
        items = [{"id": f"F{number}", "description": text} for number, text in enumerate(wanted, 1)]
        return night.run(items=items, default_check=SUITE, protect=["tests/"], budget={"steps": steps}, **fields)

    return run


@pytest.fixture
def triple(night):
    """Runs one item whose function is a stub in a long file."""
    test = TEST.format("self.assertEqual(shop.triple(2), 6)")
    commit(night, {"shop.py": f"{FILLER}{STUB}", "tests/__init__.py": "", "tests/test_triple.py": test})
    item = {"id": "F1", "description": "Implement triple", "check": "python3 -m unittest tests.test_triple"}
    return lambda steps=1, **fields: night.run(items=[item], budget={"steps": steps}, **fields)


class TestProof:
    def test_doing_nothing_is_never_a_green_point(self, shop, model):
        model.script = in_turn(says("Done."))
        report = shop(steps=9)
        assert (report.outcome, report.greens) == (pb.OUTCOME_STUCK, 0)
        assert "changed nothing" in report.items[0].last_failure.failure and "add a test" in prompt_of(
            model.requests[0]
        )

    @pytest.mark.parametrize("test", ["", add_test("self.assertTrue(True)")])
    def test_work_that_proves_nothing_leads_the_report(self, shop, model, test):
        model.script = once(shell(test + DOUBLE))
        report = shop()
        assert (report.outcome, states(report)) == (pb.OUTCOME_REVIEW, ["unproven"])
        for shown in (render.text(report), render.markdown(report), render.html(report, [])):
            assert shown.index("Read this") < shown.index("+def double") < shown.index("Review and merge")

    def test_a_new_test_proves_its_item(self, shop, model):
        model.script = once(shell(add_test("self.assertEqual(shop.double(4), 8)") + DOUBLE))
        report = shop()
        assert (report.outcome, report.items[0].proof.tests) == (pb.OUTCOME_COMPLETED, ["tests/test_double.py"])
        assert "tests/test_double.py failed on the old code" in render.text(report)

    def test_a_new_test_cannot_hide_a_broken_one_now_or_later(self, shop, model):
        patching = add_test("shop.price = lambda: 3; shop.double(1)") + DOUBLE
        breaking = "\necho 'def price(): return 4' >> shop.py"
        model.script = once(shell(patching + breaking))
        assert "Without the added tests" in shop().items[0].last_failure.failure
        model.script = lambda request: once(shell(breaking if "Item F2" in prompt_of(request) else patching))(request)
        report = shop("Add double(n) to shop.py", "Tidy up.", steps=4)
        assert states(report) == ["done", "pending"] and "Without the added" in report.items[1].last_failure.failure

    def test_a_shared_check_that_turns_green_proves_no_item(self, night, model):
        model.script = once(shell("echo line-1 > lines.txt"))
        items = [{"id": name, "description": f"Do {name}."} for name in "AB"]
        assert states(night.run(items=items, default_check="test -s lines.txt")) == ["unproven", "skipped"]

    def test_a_ticked_item_costs_no_step_only_if_its_check_passes(self, night):
        task = night.task(1)
        task.items[0].ticked = True
        task.items.add(id="old", description="Sell tea.", check="grep -q tea prices.csv", ticked=True)
        report = night.harness.run(task)
        assert (report.outcome, report.steps, states(report)) == (pb.OUTCOME_COMPLETED, 1, ["done", "already_done"])

    def test_one_broken_item_among_many_is_named(self, night, model):
        night.run(5)
        model.script = once(shell("sed -i s/line-4/line-6/ lines.txt"))
        assert "It broke F4" in night.run(6, budget={"steps": 6}).items[5].last_failure.failure

    def test_a_check_that_mends_the_files_cannot_cover_for_another(self, night, model):
        task = night.task(3)
        task.items[0].check += " && echo line-2 >> lines.txt"
        night.harness.run(task)
        model.script = once(shell("sed -i s/line-2/line-4/ lines.txt"))
        task.items.add(id="F4", description="Append line-4.", check="grep -qx line-4 lines.txt")
        assert "It broke F2" in night.harness.run(task).items[3].last_failure.failure

    def test_a_check_that_cannot_run_stops_the_run_before_any_step(self, night, model):
        report = night.run(items=[{"id": "F1", "description": "Work.", "check": "pytset -q"}])
        assert (report.outcome, model.requests) == (pb.OUTCOME_FAILED, []) and "`pytset` is missing" in report.detail

    def test_an_unpublished_branch_is_not_completed(self, night):
        night.run(2, budget={"steps": 1})
        git(night.repository, "checkout", "-q", night.branch)
        assert night.run(2).outcome == pb.OUTCOME_FAILED
        git(night.repository, "checkout", "-q", "main")
        assert night.run(2).outcome == pb.OUTCOME_COMPLETED and len(night.lines()) == 2


class TestLaterNights:
    def test_an_edited_item_is_open_again_and_refills_no_budget(self, night):
        night.run(2)
        task = night.task(2, budget={"steps": 2})
        task.items[1].check = "grep -qx line-3 lines.txt"
        report = night.harness.run(task)
        assert (report.outcome, states(report)) == (pb.OUTCOME_STEPS, ["done", "pending"])

    @pytest.mark.parametrize("merge", ["--ff-only", "--no-ff", "--squash"])
    def test_after_a_merge_a_new_list_has_a_whole_budget(self, night, merge):
        night.run(3, budget={"steps": 2})
        git(night.repository, "merge", "-q", "--no-edit", merge, night.branch)
        commit(night, {"TODO.md": "More.\n"})
        git(night.repository, "branch", "-D", night.branch)
        task = night.task(4, budget={"steps": 2})
        del task.items[0]
        for number, item in enumerate(task.items, 1):
            item.id = f"F{number}"
        report = night.harness.run(task)
        assert (report.outcome, report.steps, len(night.lines())) == (pb.OUTCOME_COMPLETED, 2, 4)
        assert report.base == git(night.repository, "rev-parse", "main")


class TestCode:
    def test_the_model_is_shown_the_function_and_its_test_and_replies_in_plain_code(self, night, triple, model):
        commit(night, {"AGENTS.md": "Prefer multiplication.\n"})
        model.script = in_turn(code("def triple(n):\n    return 3 * n"))
        assert triple().outcome == pb.OUTCOME_COMPLETED
        [[system, opening]] = [[message["content"] for message in request["messages"]] for request in model.requests]
        assert STUB in opening and "shop.triple(2)" in opening and "other_7" not in opening
        assert "Prefer multiplication." in opening and "Prefer multiplication." not in system
        expected = FILLER + STUB.replace("raise NotImplementedError", "return 3 * n")
        assert git(night.repository, "show", f"{night.branch}:shop.py") == expected.strip()

    def test_repairs_belong_to_one_attempt_and_commit_nothing_that_a_check_left(self, night, triple, model):
        bodies = ["return (3 * n", "return 2 * n", "return 3 * n"]
        model.script = in_turn(*(code(f"def triple(n):\n    {body}") for body in bodies))
        report = triple(check="touch litter && python3 -c 'import shop'")
        feedback = [request["messages"][-1]["content"] for request in model.requests[1:]]
        assert (report.greens, report.steps) == (1, 1) and "not valid python" in feedback[0] and "4 != 6" in feedback[1]
        assert git(night.repository, "diff", "--name-only", "main", night.branch) == "shop.py"

    @pytest.mark.parametrize(("factors", "replies"), [([1, 1], 2), ([1, 2, 4, 5, 6], 4)])
    def test_repairs_end_at_a_repeat_or_after_three(self, triple, model, factors, replies):
        model.script = in_turn(*(code(f"def triple(n):\n    return {factor} * n") for factor in factors))
        assert triple().replies == replies

    def test_code_that_never_ends_is_stopped_long_before_the_time_limit(self, triple, model, monkeypatch):
        monkeypatch.setattr(checks, "SHORTEST_LIMIT_SECONDS", 0)
        model.script = in_turn(code("def triple(n):\n    while True:\n        __import__('time').sleep(1)"))
        assert "time limit" in triple(check_timeout={"seconds": 3600}).items[0].last_failure.failure

    def test_definitions_can_be_written_with_a_tool(self, triple, model):
        arguments = {"path": "shop.py", "code": "def triple(n):\n    return 3 * n"}
        model.script = in_turn(calls(("write_definitions", arguments)), code("def triple(n):\n    ..."))
        assert triple().greens == 1

    @pytest.mark.parametrize("rule", [{"deny_tools": ["edit_file"]}, {"deny_write": ["shop.py"]}])
    def test_plain_code_is_held_to_the_constraints(self, triple, model, rule):
        model.script = in_turn(code("def triple(n):\n    return 3 * n"))
        report = triple(constraints=[{"id": "C1", "text": "Leave it.", **rule}])
        assert report.greens == 0 and report.constraints[0].refusals

    def test_a_model_that_answers_in_code_is_asked_for_the_test(self, shop, model):
        test = says(f"tests/test_double.py\n```python\n{TEST.format('self.assertEqual(shop.double(4), 8)')}```")
        model.script = in_turn(code("def double(n):\n    return 2 * n"), test)
        assert states(shop()) == ["done"] and "tests/test_double.py" in model.requests[1]["messages"][-1]["content"]

    def test_a_small_model_that_repeats_itself_is_sampled_afresh_on_clean_files(
        self, night, triple, model, monkeypatch
    ):
        async def small(_):
            return True

        monkeypatch.setattr(RunModel, "is_small", small)
        wrong = says("    return twice(n)\n\n\ndef twice(n):\n    return 2 * n")
        model.script = in_turn(
            wrong, says("it doubles."), wrong, says("    return 3 * n\n    raise NotImplementedError")
        )
        report = triple()
        first, _, repair, fresh = model.requests
        assert (report.greens, report.steps) == (1, 1) and "4 != 6" in repair["messages"][-1]["content"]
        assert fresh["messages"] == first["messages"] and fresh["temperature"] > first["temperature"]
        expected = FILLER + STUB.replace("raise NotImplementedError", "return 3 * n")
        assert git(night.repository, "show", f"{night.branch}:shop.py") == expected.strip()

    def test_in_a_later_attempt_a_fresh_sample_begins_with_a_comment(self, night, triple, model, monkeypatch):
        async def small(_):
            return True

        async def reply(_, request):
            is_in_steps = request.reply_prefix.endswith("# First,")
            written = " multiply.\n    return 3 * n" if is_in_steps else "    return n"
            return Completion(message={"content": request.reply_prefix + written})

        monkeypatch.setattr(RunModel, "is_small", small)
        monkeypatch.setattr(RunModel, "reply", reply)
        assert triple(steps=2).items[0].failed_attempts == 1
        assert git(night.repository, "show", f"{night.branch}:shop.py").endswith("# First, multiply.\n    return 3 * n")

    def test_a_small_model_gets_no_tools_until_its_last_attempt(self, shop, model, monkeypatch):
        async def small(_):
            return True

        monkeypatch.setattr(RunModel, "is_small", small)
        model.script = lambda request: once(shell(APPEND))(request) if request.get("tools") else says("No.")
        report = shop(steps=3)
        assert (states(report), report.steps) == (["unproven"], 3) and "tools" not in model.requests[0]
