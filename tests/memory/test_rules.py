"""The rules, in any order, against a model too simple to be wrong."""

from datetime import UTC, datetime, timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from nightmesh.v1 import memory_pb2 as pb
from nightmesh_memory.language.statements import Statement
from nightmesh_memory.language.structure import fact_in
from nightmesh_memory.language.topics import matches_of
from nightmesh_memory.models.labels import Intent
from nightmesh_memory.router import correcting, writing
from nightmesh_memory.router.forget_targets import Targets
from nightmesh_memory.router.linking import ClassifiedStatement
from nightmesh_memory.store import edits, forgetting
from nightmesh_memory.store.audit import audit
from nightmesh_memory.store.record_set import Draft, RecordSet

ATTRIBUTES, VALUES = st.sampled_from(["desk", "editor", "car"]), st.sampled_from(["A1", "B2", "C3"])


class Store(RuleBasedStateMachine):
    """The model: an attribute's value is the one said last, unless that has been withdrawn."""

    def __init__(self):
        super().__init__()
        self.records, self.now, self.late = (
            RecordSet(),
            datetime(2021, 1, 1, tzinfo=UTC),
            datetime(2020, 1, 1, tzinfo=UTC),
        )
        self.values = {}

    def change(self, edit):
        self.now += timedelta(hours=1)
        edit(draft := Draft(self.records))
        for record in draft.changed:
            self.records.put(record)
        for record_id in draft.erased:
            self.records.remove(record_id)

    def hear(self, text, time=None, intent=Intent.FACT):
        statements = [ClassifiedStatement(Statement(text, intent, fact_in(text)))]
        targets = {text: self.targets(statements[0].statement.topic)}
        message = writing.Message(statements, pb.Origin(said_at=time or self.now), targets)
        hiding = forgetting.HideRequest(self.now, self.now)
        self.change(lambda draft: writing.observe(draft, message, hiding, lambda *_: True))

    def targets(self, topic):
        return Targets(named=tuple(record.id for record in matches_of(self.records, topic).named))

    def write(self, attribute, value, doubtful):
        fact = {"attribute": attribute, "value": value}
        self.change(
            lambda draft: writing.write(
                draft, pb.WriteRequest(fact=fact, origin={"said_at": self.now}), doubtful=doubtful
            )
        )

    @rule(attribute=ATTRIBUTES, value=VALUES, door=st.sampled_from(["speech", "write", "correct"]))
    def state_a_value(self, attribute, value, door):
        if door == "speech":
            self.hear(f"My {attribute} is {value}.")
        elif door == "write":
            self.write(attribute, value, doubtful=False)
        else:
            self.change(
                lambda draft: correcting.correct(
                    draft, pb.CorrectRequest(target={"attribute": attribute}, value=value), self.now, None
                )
            )
        self.values[attribute] = value

    @rule(attribute=ATTRIBUTES, value=VALUES)
    def import_an_older_statement(self, attribute, value):
        self.late -= timedelta(hours=1)
        self.hear(f"My {attribute} is {value}.", self.late)
        self.values.setdefault(attribute, value)

    @rule(attribute=ATTRIBUTES, value=VALUES)
    def write_doubtfully(self, attribute, value):
        self.write(attribute, value, doubtful=True)

    @rule(attribute=ATTRIBUTES, spoken=st.booleans())
    def withdraw(self, attribute, spoken):
        if attribute in self.values:
            if spoken:
                self.hear(f"Forget my {attribute}.", intent=Intent.FORGET)
            else:
                self.change(lambda draft: edits.retract(draft, pb.Target(attribute=attribute), self.now))
            self.values[attribute] = None

    @rule(attribute=ATTRIBUTES)
    def forget_and_undo(self, attribute):
        before = sorted((record.id, record.state) for record in self.records)
        hidden_before = {record.id for record in self.records if record.HasField("hiding")}
        self.hear(f"Forget my {attribute}.", intent=Intent.FORGET)
        hidden = [record.id for record in self.records if record.HasField("hiding") and record.id not in hidden_before]
        self.change(lambda draft: edits.undo(draft, pb.Effects(hidden=hidden)))
        assert sorted((record.id, record.state) for record in self.records) == before

    @rule(attribute=ATTRIBUTES)
    def erase(self, attribute):
        self.change(
            lambda draft: writing.forget(draft, pb.ForgetRequest(topic=attribute), self.targets(attribute), None)
        )
        self.values.pop(attribute, None)
        assert not any(record.fact.attribute == attribute for record in self.records)

    @invariant()
    def agrees_with_the_model(self):
        active = [
            (each.fact.attribute, each.fact.value) for each in self.records if each.state == pb.RECORD_STATE_ACTIVE
        ]
        assert sorted(active) == sorted(pair for pair in self.values.items() if pair[1])
        assert list(audit(self.records)) == []


TestStore = Store.TestCase
TestStore.settings = settings(derandomize=True, deadline=None, max_examples=100, stateful_step_count=30, database=None)
