from nightmesh.v1.harness_pb2 import RunEvent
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
