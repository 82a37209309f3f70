import json

import pytest

from nightmesh.cli.notes import read_import
from nightmesh.v1 import memory_pb2 as pb
from tests.support.helpers import fails_with


def test_a_bullet_keeps_its_headings_and_parents():
    notes = "# Home\n## Wifi\n- Guest\n  - password: heron\n## Car\nIt is a Saab.\n# Work\n* Desk A1\n"
    found = read_import(notes.encode(), "-")
    assert [(message.about, message.text) for message in found.items] == [
        ("Home > Wifi", "Guest"),
        ("Home > Wifi > Guest", "password: heron"),
        ("Home > Car", "It is a Saab."),
        ("Work", "Desk A1"),
    ]
    assert found.as_facts


def test_pasted_notes_read_like_typed_ones():
    pasted = "#\xa0Work\n-\xa0My\xa0desk is \x1b[32mA1\x1b[0m.\0\n"
    [message] = read_import(pasted.encode(), "-").items
    assert (message.about, message.text) == ("Work", "My desk is A1.")


def test_mem0s_memories_come_oldest_first_with_their_dates():
    results = [
        {"id": "b", "memory": "Lives in Leeds", "created_at": "2024-05-01T10:00:00-07:00", "updated_at": None},
        {"id": "a", "memory": "Is vegetarian", "created_at": "2023-01-01T00:00:00+00:00"},
    ]
    found = read_import(json.dumps({"results": results}).encode(), "-")
    assert [(item.origin.source_id, item.origin.said_at.ToDatetime().year) for item in found.items] == [
        ("a", 2023),
        ("b", 2024),
    ]


def test_only_the_users_chat_messages_are_taken():
    chat = [{"role": "user", "content": "I row."}, {"role": "assistant", "content": "I am a model."}]
    found = read_import(json.dumps(chat).encode(), "chat.json")
    assert ([message.text for message in found.items], found.as_facts) == (["I row."], False)


def test_an_export_is_recognised():
    assert read_import(b'{"format_version": 1}', "-") == pb.ExportResponse(format_version=1)


@pytest.mark.parametrize("content", [b"\xff\xfe", b'{"records": [', b'[{"text": "x"}]', b"3"])
def test_bad_input_is_refused_by_name(content):
    with fails_with("BAD_REQUEST", "a.json"):
        read_import(content, "a.json")
