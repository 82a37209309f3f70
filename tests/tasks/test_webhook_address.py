import pytest

from nightmesh.core.task_rules import check_task, first_problem
from nightmesh.v1.harness_pb2 import Task
from tests.support.helpers import fails_with


def task(webhook):
    return Task(name="a", workspace="/a", items=[{"id": "F1", "description": "Do.", "check": "true"}], webhook=webhook)


@pytest.mark.parametrize(
    "webhook", ["http://a:99999/", "http://a:0", "http://a:b", "http://", "http://[a", "http://a b"]
)
def test_a_webhook_that_cannot_be_used_is_refused_when_the_task_is_submitted(webhook):
    check_task(task("https://user:secret@[::1]:8443/done?run=a"))
    with fails_with("BAD_TASK", "webhook"):
        check_task(task(webhook))


def test_an_empty_webhook_is_no_webhook():
    items = [{"id": "F1", "description": "Do.", "check": "true"}]
    assert first_problem({"name": "a", "workspace": "/a", "items": items, "webhook": ""}) is None
