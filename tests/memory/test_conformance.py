"""The store's rules, on SQLite, Redis and Redis Cluster, with the real encoder."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import pytest
import redis

from nightmesh import MeshError
from nightmesh.testing.hosted import hosted
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import memory_pb2 as pb
from tests.memory.conftest import User
from tests.support.helpers import fails_with

pytestmark = pytest.mark.slow

ALL = ("active", "superseded", "retracted", "quarantined")


def day(number):
    return datetime(2021, 3, number, 12, tzinfo=UTC)


def values(records):
    return [record.fact.value for record in records]


@pytest.fixture(scope="module")
def replica(back_end):
    with hosted("memory", **back_end) as second:
        yield second.client.memory


def stored_bytes(back_end):
    if "redis_url" not in back_end:
        return b"".join(path.read_bytes() for path in (back_end["home"] / "state").iterdir())
    client = redis.Redis.from_url(back_end["redis_url"])
    client = redis.RedisCluster.from_url(back_end["redis_url"]) if client.info()["cluster_enabled"] else client
    readers = {
        b"hash": client.hgetall,
        b"string": client.get,
        b"set": client.smembers,
        b"zset": lambda key: client.zrange(key, 0, -1),
    }
    keys = client.scan_iter(back_end["redis_prefix"] + ":*", count=1000)
    return repr([(key, readers[client.type(key)](key)) for key in keys]).encode()


class TestVersions:
    def test_a_new_value_supersedes_and_a_repeat_changes_nothing(self, ada):
        [first] = ada.says("My editor is Vim.").written
        assert list(ada.says("Actually, my editor is Emacs now.").superseded) == [first]
        assert not ada.says("my editor is emacs").written
        old, new = ada.history(attribute="Editor")
        assert (values([old, new]), old.superseded_by, len(ada.known())) == (["Vim", "Emacs"], new.id, 1)

    def test_many_values_accumulate(self, ada):
        ada.says("I'm allergic to peanuts.", "I am allergic to latex.", "我的宠物是一只猫", "我的宠物是一只狗")
        ada.write(attribute="visited", value="Peru", many=True)
        ada.write(attribute="visited", value="Laos", many=True)
        assert len(ada.known()) == 6

    def test_the_past_can_be_read_and_a_late_import_never_wins(self, ada):
        for number, desk in ((1, "A1"), (9, "C3"), (5, "B2"), (20, "C3"), (15, "D4")):
            ada.says(f"My desk is {desk}.", said_at=day(number))
        assert ada.known() == ["My desk is C3."]
        assert [values(ada.records(as_of=day(n))) for n in (2, 6, 10, 16, 21)] == [
            ["A1"],
            ["B2"],
            ["C3"],
            ["D4"],
            ["C3"],
        ]
        assert ada.known(as_of=day(6)) == ["My desk is B2."]

    def test_speakers_keep_their_own_facts(self, ada):
        ada.says("My car is a Fiat.", speaker="Bo")
        ada.says("My car is a Saab.", "My car is making a noise.", "My wife's car is a Mini.")
        assert len(ada.known()) == 4 and "Bo: My car is a Fiat." in ada.known()

    def test_a_repeated_request_returns_its_first_result(self, ada):
        first = ada.observe("My desk is A1.", request_id="r")
        ada.says("My desk is B2.")
        assert ada.observe("My desk is A1.", request_id="r") == first and ada.known() == ["My desk is B2."]

    def test_a_long_message_is_kept_to_its_end(self, ada):
        ada.says("Filler goes here. " * 1800 + "The secrets_folder code is 9151.")
        assert ada.answer("What is the secrets_folder code?")[0] == "The secrets_folder code is 9151."


class TestDoors:
    @pytest.mark.parametrize("target", [{}, {"attribute": "名字"}])
    def test_a_correction_of_the_value_alone_changes_all_that_is_shown(self, ada, target):
        ada.says("我的名字是 Wpy")
        assert not ada.correct("王五", **target).became_write
        assert ada.known() == ada.answer("我的名字是什么？") == ["我的名字是 王五"]

    @pytest.mark.parametrize("source_id", ["turn-1", ""])
    def test_a_write_absorbs_the_record_of_its_turn(self, ada, source_id):
        ada.write(attribute="语言", value="英语", said_at=day(1))
        ada.says("记住：我的默认语言是 日语", source_id=source_id)
        ada.write(attribute="语言", value="日语", source_id=source_id)
        assert ada.known() == ["记住：我的默认语言是 日语"]
        ada.says("更正一下：我的默认语言改成 葡萄牙语，日语作废")
        assert values(ada.records()) == ["葡萄牙语"]
        ada.write(attribute="语言", value="法语")
        assert values(ada.history(attribute="语言")) == ["英语", "日语", "葡萄牙语", "法语"] and len(ada.known()) == 1

    def test_speech_joins_the_write_of_its_turn(self, ada):
        ada.write(attribute="city", value="Ghent", source_id="t")
        ada.says("Signed the lease in Ghent today", source_id="t")
        assert [(each.text, each.fact.value) for each in ada.records(ALL)] == [
            ("Signed the lease in Ghent today", "Ghent")
        ]

    def test_one_value_can_belong_to_two_facts(self, ada):
        ada.says("My editor is Emacs.", source_id="t")
        ada.write(attribute="terminal", value="Emacs", source_id="t")
        assert len(ada.known()) == 2

    def test_there_are_no_dead_ends(self, ada):
        ada.write("The spare key is with Bo.")
        ada.write("It is Vim.", attribute="editor", value="Vim")
        [desk] = ada.write(attribute="desk", value="A1").written
        assert ada.get(id=desk).fact.entity == "user"
        assert list(ada.retract(id=desk).retracted) == list(ada.retract(attribute="desk").retracted) == [desk]
        assert ada.correct("B2", id=desk).became_write and ada.correct("tea", attribute="drink").became_write
        assert ada.known() == ["It is Vim.", "My desk is B2", "My drink is tea", "The spare key is with Bo."]
        for call in (ada.get, ada.retract, ada.approve, ada.forget, lambda id: ada.correct("x", id=id)):
            with fails_with("RECORD_NOT_FOUND", "ListRecords"):
                call(id="nope")

    def test_a_doubtful_write_waits_and_never_beats_a_newer_value(self, ada):
        [old] = ada.write(attribute="desk", value="A1", confidence=0.2).quarantined
        [hedged] = ada.says("I'm not sure, but the gate code might be 12").quarantined
        assert ada.known() == []
        ada.says("My desk is B2.")
        ada.approve(old)
        ada.approve(hedged)
        assert values(ada.history(attribute="desk")) == ["A1", "B2"] and len(ada.known()) == 2


class TestUndo:
    def test_an_update_is_taken_back_and_leaves_nothing(self, ada):
        ada.says("My desk is A1.")
        before = ada.export()
        ada.undo(ada.says("My desk is B2."))
        assert ada.export() == before

    def test_forgetting_is_taken_back_once(self, ada):
        change = ada.says("My desk is A1.", "My desk is B2.", "Forget my desk.")
        assert ada.undo(change).written and not ada.undo(change).written and ada.known() == ["My desk is B2."]


class TestForgetting:
    @pytest.mark.parametrize(
        ("said", "request_", "kept"),
        [
            ("我的紧急联系人是 王工，电话分机 7781", "请遗忘我的紧急联系人信息", []),
            ("我的紧急联系人是王工。他的分机是 7781。我的工位是 D9。", "把我的紧急联系人忘掉", ["我的工位是 D9。"]),
            (
                "My editor is VS Code, and my emergency contact is Sam",
                "Forget my emergency contact",
                ["My editor is VS Code"],
            ),
            ("My dentist is Sam. Sam's phone is 555. My cat is Tom.", "Please forget my dentist.", ["My cat is Tom."]),
            ("My name is Ada. My wife's name is Bo.", "Forget my name", ["My wife's name is Bo."]),
            ("My cat is Tom.", "Don't forget my cat is Tom.", ["My cat is Tom."]),
            ("My cat is Tom.", "Forget my passport number.", ["My cat is Tom."]),
            ("My cat is Tom.", "Forget it.", ["My cat is Tom."]),
        ],
    )
    def test_it_takes_the_related_facts_and_spares_the_rest(self, ada, said, request_, kept):
        ada.says(said, request_)
        assert ada.known() == kept

    def test_speech_hides_and_can_be_undone_or_confirmed(self, ada):
        hidden = ada.says("My desk is A1.", "My desk is B2.", "Forget my desk.").hidden
        assert len(hidden) == 2 and ada.known() == list(ada.history(id=hidden[0])) == []
        ada.approve(hidden[0])
        assert ada.known() == ["My desk is B2."]
        ada.says("Forget my desk.")
        assert len(ada.forget(hidden=True).erased) == 2 and not ada.export().records

    def test_what_is_hidden_is_erased_after_the_grace_period(self, ada, memory):
        ada.says("My cat is Tom.", "Forget my cat.")
        memory.configure(forget_grace_seconds=0)
        ada.says("My desk is A1.", "Forget my desk.", "My desk is B2.")
        eventually(lambda: values(ada.export().records) == ["Tom", "B2"])

    def test_a_guess_only_hides_and_no_timer_erases_it(self, ada, memory):
        memory.configure(forget_grace_seconds=0)
        ada.says("I take the tram to the office every morning.")
        effects = ada.forget("how I commute to the office")
        assert (len(effects.hidden), len(effects.erased)) == (1, 0)
        ada.says("My desk is A1.", "Forget my desk.")
        eventually(lambda: [record.id for record in ada.export().records] == list(effects.hidden))

    def test_erased_text_is_nowhere(self, ada, replica, back_end):
        ada.says("My key's hiding place is the zebrawood box.", said_at=day(1))
        ada.says("My key's hiding place is the quokka statue.", "My cat is Tom.")
        for user in (ada, User(replica, ada.name)):
            assert user.answer("Is my key's hiding place the quokka statue?")
        assert b"quokka" in stored_bytes(back_end)
        assert len(ada.forget("my key's hiding place").erased) == 2
        for user in (ada, User(replica, ada.name)):
            seen = [
                user.known(),
                user.known(as_of=day(2)),
                list(user.records(ALL)),
                user.trace(),
                user.export(),
                list(user.changes()),
            ]
            assert "Tom" in str(seen) and "quokka" not in str(seen) and "zebrawood" not in str(seen)
        assert b"quokka" not in stored_bytes(back_end) and b"zebrawood" not in stored_bytes(back_end)

    def test_the_feed_resumes_with_nothing_missed(self, ada):
        first = ada.says("My desk is A1.")
        feed = ada.changes(first.revision, follow=True)
        ada.says("Forget my desk.")
        assert [(each.record_id, each.state) for each in next(feed).changes] == [
            (first.written[0], pb.RECORD_STATE_RETRACTED)
        ]
        ada.forget(hidden=True)
        assert next(feed).changes[0].state == pb.RECORD_STATE_ERASED
        feed.close()


class TestModesAndConfig:
    @pytest.mark.parametrize("mode", ["read_only", "off"])
    @pytest.mark.parametrize(
        "method", list(pb.DESCRIPTOR.services_by_name["MemoryService"].methods), ids=lambda method: method.name
    )
    def test_a_mode_holds_at_every_call(self, ada, memory, mode, method):
        [record] = ada.says("My desk is A1.").written
        before = ada.export()
        given = {
            "user": ada.name,
            "text": "My desk is B2.",
            "query": "my desk",
            "id": record,
            "target": {"id": record},
            "format_version": 1,
        }
        request = getattr(pb, method.input_type.name)(
            **{key: given[key] for key in given if key in method.input_type.fields_by_name}
        )
        memory.configure(mode=mode)
        call = memory._transport.stream if method.server_streaming else memory._transport.call
        try:
            response = call(getattr(memory._stub, method.name), request)
            shown = str(list(response) if method.server_streaming else response)
        except MeshError as error:
            shown = ""
            assert error.reason == ("MEMORY_DISABLED" if mode == "off" else "MEMORY_READ_ONLY")
        assert list(ada.export().records) == ([] if method.name in ("Forget", "EraseUser") else list(before.records))
        reads = {"Export"} | (
            {"Probe", "Search", "GetRecord", "ListRecords", "ListHistory"} if mode == "read_only" else set()
        )
        assert ("desk is A1" in shown) == (method.name in reads)

    def test_a_setting_changes_the_next_call_on_every_replica(self, ada, memory, replica):
        ada.says("My desk is A1.")
        elsewhere = User(replica, ada.name)
        assert elsewhere.probe("Where is my desk?").stop_reason == pb.STOP_REASON_EVIDENCE_FOUND
        memory.configure(probe_threshold=1, quarantine_below=0.9)
        assert elsewhere.probe("Where is my desk?").stop_reason == pb.STOP_REASON_BELOW_THRESHOLD
        assert elsewhere.write("I like tea.", confidence=0.8).quarantined
        memory.configure(mode="off")
        assert elsewhere.probe("Where is my desk?").stop_reason == pb.STOP_REASON_MEMORY_DISABLED

    @pytest.mark.parametrize(
        ("name", "value"), [("treshold", 1), ("probe_threshold", 7), ("probe_threshold", "nan"), ("mode", "")]
    )
    def test_a_bad_setting_is_refused_by_name_and_changes_nothing(self, memory, name, value):
        with fails_with("BAD_SETTING", name):
            memory.configure(refine=True, **{name: value})
        assert memory.state().config["refine"] == "false"

    def test_state_shows_each_part_in_use_or_off(self, ada, memory):
        before = {each.name: each.uses for each in ada.state().components}
        ada.says("Project Alder is led by Imke.", "Project Birch is led by Bo.", "Imke's badge is 77.", "Forget Birch.")
        ada.probe("What is the badge number of the person who leads Project Alder?")
        ada.probe("How tall is Mont Blanc?")
        ada.says("I work at Initech.", "I'm at Globex now")
        ada.probe("Where do I work?")
        ada.search("Alder")
        memory.configure(hops=1)
        state = ada.state()
        assert {each.name for each in state.components if each.uses == before[each.name]} == {"refiner"}
        assert {each.name for each in state.components if each.off} == {"refiner", "hop head"}
        assert dict(state.records) == {"active": 4, "retracted": 1}


class TestUsers:
    def test_they_are_apart_whatever_their_ids(self, memory):
        users = [
            User(memory, name) for name in ("a", "A", "a ", "a:*", "{a}", "a/../b", "*", "%", "安", "a\0", "config")
        ]
        for number, user in enumerate(users):
            user.write(attribute="desk", value=f"D{number}", request_id="same")
        with fails_with("RECORD_NOT_FOUND"):
            users[0].forget(id=users[1].get(attribute="desk").id)
        assert users[0].erase_user() == 1
        assert [user.known() for user in users] == [[], *([f"My desk is D{n}"] for n in range(1, len(users)))]

    def test_export_reset_and_import_restore_a_user_whole(self, ada):
        ada.says(
            "My desk is A1.",
            "My desk is B2.",
            "My cat is Tom. He is grey.",
            "Forget my cat.",
            "Maybe I left yesterday.",
        )
        exported, known = ada.export(), ada.known()
        assert ada.reset() == 5 and ada.known() == []
        ada.import_(exported)
        assert len(ada.import_(exported).repeated) == 5 and (ada.export(), ada.known()) == (exported, known)
        exported.format_version += 1
        with fails_with("NEWER_FORMAT"):
            ada.import_(exported)

    def test_erasing_leaves_nothing_past_any_page(self, ada):
        fields = {"state": pb.RECORD_STATE_ACTIVE, "origin": {"said_at": {"seconds": 1}}}
        records = [pb.Record(id=f"{n:022}", chain=f"{n:022}", text=str(n), **fields) for n in range(1005)]
        ada.import_(pb.ExportResponse(format_version=2, records=records))
        assert len(list(ada.records())) == len(ada.export().records) == ada.erase_user() == 1005
        assert ada.known() == list(ada.records(ALL)) == []


class TestRaces:
    def test_parallel_writes_of_one_fact_leave_one_record(self, ada, memory, replica):
        with ThreadPoolExecutor(20) as pool:
            list(pool.map(lambda client: client.write(ada.name, attribute="desk", value="A1"), [memory, replica] * 10))
        assert len(list(ada.records(ALL))) == 1

    def test_racing_values_leave_one_active_and_an_unbranched_history(self, ada, memory, replica):
        with ThreadPoolExecutor(20) as pool:
            list(
                pool.map(lambda n: (memory, replica)[n % 2].write(ada.name, attribute="desk", value=f"D{n}"), range(20))
            )
        chain = list(ada.history(attribute="desk"))
        assert [each.superseded_by for each in chain] == [each.id for each in chain[1:]] + [""] and len(chain) == 20
        assert ada.known() == User(replica, ada.name).known() == [f"My desk is {chain[-1].fact.value}"]


class TestFaultsThatPeersHave:
    def test_a_dislike_replaces_a_liking(self, ada):
        ada.says("I love jogging.", "I can't stand jogging any more.")
        assert ada.known() == ["I can't stand jogging any more."]

    def test_two_facts_about_one_team_both_stay(self, ada):
        ada.says("The platform team owns billing.", "The platform team also runs the demo.")
        assert len(ada.known()) == 2

    def test_chinese_is_found_with_no_spaces_and_returned_as_written(self, ada):
        ada.says("仓库钥匙放在三号柜。", "我的供应商是青禾纸业", "I play the clarinet.")
        assert ada.answer("钥匙在哪") == ["仓库钥匙放在三号柜。"]
        assert ada.answer("Who is my supplier?") == ["我的供应商是青禾纸业"]
        assert ada.answer("How tall is Mont Blanc?") == []

    def test_a_relative_date_is_placed_by_when_it_was_said(self, ada):
        ada.says("I resigned yesterday", said_at=day(10))
        ada.says("我上周三搬了家", said_at=datetime(2021, 3, 8, 1, tzinfo=timezone(timedelta(hours=8))))
        assert ada.known() == ["I resigned yesterday (yesterday = 2021-03-09)", "我上周三搬了家 (上周三 = 2021-03-03)"]
