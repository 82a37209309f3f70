"""What each kind of token reaches, on every route."""

from contextvars import copy_context
from datetime import timedelta

import grpc
import httpx
import pytest
from google.protobuf.message_factory import GetMessageClass

from nightmesh.security.tokens import GRANTS, Caller, new_signing_key, sign
from nightmesh.server.access import HARNESS, authorize, caller
from nightmesh.v1 import backup_pb2, harness_pb2, inference_pb2, memory_pb2, tokens_pb2, tools_pb2
from tests.support.helpers import fails_with

pytestmark = pytest.mark.slow

PROTOS = [
    ("inference", inference_pb2),
    ("memory", memory_pb2),
    ("tools", tools_pb2),
    ("harness", harness_pb2),
    ("memory", backup_pb2),
    ("harness", backup_pb2),
    ("memory", tokens_pb2),
    ("harness", tokens_pb2),
]


def token(mesh, user, *workspaces):
    return sign(Caller(role="user", user=user, workspaces=tuple(map(str, workspaces))), mesh.signing_key)


def methods_not_denied(mesh, bearer):
    """Every method is called about somebody else."""
    for name, module in PROTOS:
        [service] = module.DESCRIPTOR.services_by_name.values()
        with grpc.insecure_channel(mesh.addresses[name]) as channel:
            for method in service.methods:
                about = {"user": "somebody"} if "user" in method.input_type.fields_by_name else {}
                body = GetMessageClass(method.input_type)(**about).SerializeToString()
                call = channel.stream_stream(f"/{service.full_name}/{method.name}")
                reply = call(iter([body]), metadata=[("authorization", f"Bearer {bearer}")])
                try:
                    list(reply)
                except grpc.RpcError as error:
                    if error.code() == grpc.StatusCode.PERMISSION_DENIED:
                        continue
                yield method.name


def test_a_users_token_reaches_no_method_about_another_user_or_the_whole_mesh(mesh, user):
    allowed = set(methods_not_denied(mesh, token(mesh, user)))
    assert allowed == {"GetModel", "StartRun", "StopRun", "GetRun", "ListRuns", "WatchRun"}


def test_the_services_token_reaches_no_harness_setting_or_backup(mesh, model):
    allowed = set(methods_not_denied(mesh, mesh.settings["service_token"]))
    assert {"Probe", "Generate", "CallTool"} <= allowed
    assert not allowed & {
        "UpdateConfig",
        "BackUp",
        "Restore",
        "RevokeTokens",
        *(method.name for method in harness_pb2._HARNESSSERVICE.methods),
    }


def test_a_user_has_their_own_memory_and_sessions(mesh, chat, user):
    with mesh.connect(token(mesh, user)) as own:
        turn = own.harness.chat(user="", text="My desk is A1.")
        assert [session.name for session in own.harness.sessions(user)] == [turn.session]
    assert mesh.client.memory.search(user, "desk").evidence[0].text == "My desk is A1."


def test_a_workspace_must_be_granted_by_its_whole_name(mesh, night, chat, user):
    with mesh.connect(token(mesh, user, night.repository)) as own:
        assert own.harness.chat(user=user, text="Hello.", workspace=night.repository).sandbox
        with fails_with("NOT_ALLOWED", "--workspace"):
            own.harness.chat(user=user, text="Hello.", workspace=night.repository / "tests")
        with fails_with("NOT_ALLOWED"):
            own.harness.start_run(night.task(workspace=str(night.repository.parent)))


def test_a_run_is_its_owners_alone(mesh, night, user):
    with (
        mesh.connect(token(mesh, user, night.repository)) as own,
        mesh.connect(token(mesh, f"bo/{user}", night.repository)) as bo,
    ):
        assert own.harness.run(night.task(1, owner="bo")).greens == 1
        assert [(run.name, run.greens) for run in own.harness.runs()] == [(night.name, 1)]
        assert not list(bo.harness.runs())
        for call in (bo.harness.report, bo.harness.stop_run, lambda name: list(bo.harness.watch_run(name))):
            with fails_with("RUN_NOT_FOUND") as caught:
                call(night.name)
            assert night.name not in caught.value.hint
        assert mesh.client.harness.report(night.name).greens == 1

        report = bo.harness.run(night.task(2))
        assert (report.greens, report.steps, report.branch) == (2, 2, f"nightmesh-{night.name}")
        assert own.harness.report(night.name).branch == f"nightmesh/{night.name}"
    listed = {run.name: run.greens for run in mesh.client.harness.runs() if night.name in run.name}
    assert listed == {f"{user}/{night.name}": 1, f"bo/{user}/{night.name}": 2}
    assert all(mesh.client.harness.report(name).greens == greens for name, greens in listed.items())
    with fails_with("RUN_NOT_FOUND", "Several users"):
        mesh.client.harness.report(night.name)


@pytest.mark.parametrize("field", [{"network": True}, {"setup": "true"}, {"webhook": "http://127.0.0.1:9/"}])
def test_what_reaches_the_network_must_be_granted(field):
    [name] = field
    request = harness_pb2.StartRunRequest(task=field)

    def start_with(*grants):
        caller.set(Caller(role="user", user="ada", grants=grants))
        authorize(f"{HARNESS}/StartRun", request)

    with fails_with("NOT_ALLOWED", f"--grant {name}"):
        copy_context().run(start_with, *(set(GRANTS) - {name}))
    copy_context().run(start_with, name)


def test_http_keeps_a_user_to_their_own_memory(mesh, chat, user):
    def post(**fields):
        body = {"model": "nightmesh", "messages": [{"role": "user", "content": "My desk is A1."}], **fields}
        url = f"http://{mesh.settings['http_listen']}/v1/chat/completions"
        headers = {"Authorization": bearer}
        return httpx.post(url, json=body, headers=headers, timeout=60, trust_env=False).status_code

    bearer = f"Bearer {token(mesh, user)}"
    assert (post(user="somebody"), post()) == (403, 200)
    assert mesh.client.memory.search(user, "desk").evidence
    bearer = f"Bearer {mesh.settings['service_token']}"
    assert post() == 403


@pytest.mark.parametrize(("is_ours", "days", "said"), [(True, -1, "expired"), (False, 1, "wrong")])
def test_an_expired_or_foreign_token_is_refused(mesh, is_ours, days, said):
    signed = sign(Caller(role="operator"), mesh.signing_key if is_ours else new_signing_key(), timedelta(days))
    with mesh.connect(signed) as client, fails_with("BAD_TOKEN", said):
        client.memory.state()
