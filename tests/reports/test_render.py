from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

from markdown_it import MarkdownIt

from nightmesh.reports import render
from nightmesh.reports.events import timeline
from nightmesh.v1 import harness_pb2 as pb

NASTY = '"><script>alert(1)</script> ![x](http://localhost/x) | `\n```\n<img src=x>'
REPORT = pb.Report(
    name="night",
    outcome="OUTCOME_STUCK",
    detail=NASTY,
    goal=NASTY,
    workspace="/my repo",
    branch="nightmesh/night",
    base="b" * 40,
    greens=1,
    steps=4,
    wall={},
    downtime={},
    budget={"steps": 9},
    sandbox="SANDBOX_NONE",
    sequence=99,
    items=[
        {"id": "F1", "description": "Works.", "state": "ITEM_STATE_DONE", "commit": "a" * 40},
        {
            "id": NASTY,
            "description": NASTY,
            "state": "ITEM_STATE_SKIPPED",
            "last_failure": {"failure": "It exited with 1.", "output": NASTY, "diff": NASTY},
        },
    ],
    constraints=[{"id": "C1", "text": NASTY}],
    refusals=[{"item": "F1", "action": NASTY}],
)
KINDS = [
    {"attempt_started": {"item": "F1"}},
    {"started": {"after_crash": True, "downtime": {"seconds": 30}}},
    {"attempt_started": {"item": "F1"}},
    {"attempt_ended": {"item": "F1", "commit": "a"}},
    {"attempt_started": {"item": NASTY}},
    {"attempt_ended": {"item": NASTY}},
]
EVENTS = [
    pb.RunEvent(time=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=n), **kind) for n, kind in enumerate(KINDS)
]


def tags_in(page):
    parser = HTMLParser()
    tags = set()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(page)
    return tags


def test_every_form_has_the_commit_the_failure_the_budget_and_the_way_to_merge():
    for shown in (render.text(REPORT), render.markdown(REPORT), render.html(REPORT, EVENTS)):
        for part in ("aaaaaaaa", "It exited with 1.", "4 of 9", "no sandbox", "merge nightmesh/night"):
            assert part in shown
    assert "git -C '/my repo' merge" in render.text(REPORT)


def test_task_and_model_text_stays_text():
    for page in (render.html(REPORT, EVENTS), MarkdownIt().enable("table").render(render.markdown(REPORT))):
        assert "table" in tags_in(page) and not tags_in(page) & {"script", "img", "a", "link"}


def test_the_timeline_shows_attempts_and_downtime():
    spans = [(span.kind, (span.end - span.start).seconds) for span in timeline(EVENTS)]
    assert spans == [("interrupted", 30), ("down", 30), ("green", 60), ("failed", 60)]
