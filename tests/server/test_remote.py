"""Secrets, TLS, the remote profile, and replicas."""

import ssl

import httpx
import pytest
import yaml

from nightmesh import Mesh, Tls
from nightmesh.local.process import is_serving
from nightmesh.security.secrets_folder import SecretsFolder
from nightmesh.server.access import Authenticator
from nightmesh.server.downstream import open_channel
from nightmesh.server.settings import ServerSettings
from nightmesh.testing.git import make_repository
from nightmesh.testing.hosted import TOKEN, hosted, on_loop
from nightmesh.testing.local_mesh import LocalMesh
from nightmesh.testing.scripted_model import Upstream, once, says, shell
from nightmesh.testing.waiting import eventually, free_port
from nightmesh.v1 import harness_pb2, inference_pb2, inference_pb2_grpc
from tests.support.helpers import fails_with

pytestmark = pytest.mark.slow


def secrets_of(secrets_folder):
    return next(yaml.safe_load_all((secrets_folder.folder / "kubernetes.yaml").read_text()))["stringData"]


def test_replicas_on_either_side_of_a_rotation_accept_each_other(tmp_path):
    generations = []
    for _ in range(3):
        secrets_folder = SecretsFolder(tmp_path)
        secrets_folder.fill(rotate=True)
        generations.append(secrets_of(secrets_folder))

    def check(server, client):
        authenticator = Authenticator(ServerSettings(token_keys=generations[server]["token-keys"]))
        authenticator.authenticate({"authorization": f"Bearer {generations[client]['service-token']}"})

    check(0, 1)
    check(1, 0)
    with fails_with("BAD_TOKEN"):
        check(2, 0)
    assert len({secrets["redis-password"] for secrets in generations}) == 1
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_a_service_with_no_token_does_not_start():
    with fails_with("BAD_SETTING", "no token"):
        Authenticator(ServerSettings())


def test_an_unusable_certificate_is_named(tmp_path):
    junk = tmp_path / "junk.crt"
    junk.write_text("junk")
    with fails_with("BAD_SETTING", "junk.crt"):
        Tls(tls="on", tls_ca=junk).channel_credentials()


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    laptop = LocalMesh(tmp_path_factory.mktemp("laptop"))
    laptop.json("secrets")
    folder = laptop.home / "secrets"
    settings = {
        "tls": "mutual",
        "tls_ca": folder / "ca.crt",
        "tls_cert": folder / "tls.crt",
        "tls_key": folder / "tls.key",
    }
    settings |= {
        name.replace("-", "_"): secrets_of(SecretsFolder(folder))[name] for name in ("token-keys", "service-token")
    }
    settings |= {"home": tmp_path_factory.mktemp("home"), "http_listen": f"127.0.0.1:{free_port()}"}
    with (
        Upstream(lambda _: says("Hello.")) as upstream,
        hosted("inference", "memory", "harness", engine="openai", upstream_url=upstream.url, **settings) as mesh,
    ):
        mesh.laptop = laptop
        mesh.secrets = folder
        yield mesh


def test_mutual_tls_turns_away_plain_text_and_a_client_with_no_certificate(secured):
    for tls in (None, Tls(tls="on", tls_ca=secured.secrets / "ca.crt")):
        with Mesh(secured.addresses, TOKEN, 60, tls) as client, fails_with("UNAVAILABLE"):
            client.memory.state()


def test_http_has_the_same_tls(secured):
    url = f"https://{secured.settings['http_listen']}/v1/models"
    headers = {"Authorization": f"Bearer {TOKEN}"}
    context = ssl.create_default_context(cafile=secured.secrets / "ca.crt")
    with pytest.raises(httpx.TransportError):
        httpx.get(url, headers=headers, verify=context, trust_env=False)
    context.load_cert_chain(secured.secrets / "client.crt", secured.secrets / "client.key")
    assert httpx.get(url, headers=headers, verify=context, trust_env=False).status_code == 200


def test_a_user_logs_in_chats_as_themself_and_logs_out(secured):
    laptop = secured.laptop
    folder = secured.secrets
    login = ["login", *secured.addresses.values(), "--token-file", "-", "--ca", folder / "ca.crt"]
    login += ["--cert", folder / "client.crt", "--key", folder / "client.key"]
    assert "wrong" in laptop.command(*login, input="junk").stderr and not (laptop.home / "profile.json").exists()
    assert laptop.command(*login, input=laptop.command("token", "王五").stdout).returncode == 0
    assert laptop.json("chat", "--say", "My desk is A1.")["answer"] == "Hello."
    assert secured.client.memory.search("王五", "desk").evidence
    laptop.command("logout")
    assert "nightmesh up" in laptop.command("runs", "list").stderr


def test_probes_have_a_plain_port_of_their_own(secured):
    tls = {name: secured.settings[name] for name in Tls.model_fields}
    with hosted("inference", engine="none", health_listen=(address := f"127.0.0.1:{free_port()}"), **tls) as mesh:
        assert is_serving(address) and not is_serving(mesh.addresses["inference"])


def test_calls_on_one_channel_are_spread_over_replicas():
    async def engines(address):
        async with open_channel(address, ServerSettings(token=TOKEN)) as channel:
            stub = inference_pb2_grpc.InferenceServiceStub(channel)
            return {(await stub.GetModel(inference_pb2.GetModelRequest())).engine for _ in range(20)}

    with (
        Upstream() as upstream,
        hosted("inference", engine="none") as one,
        hosted("inference", engine="openai", upstream_url=upstream.url) as other,
    ):
        both = f"ipv4:{one.addresses['inference']},{other.addresses['inference']}"
        assert eventually(lambda: on_loop(engines(both)) == {"none", "openai"})


def test_a_run_stays_on_the_tools_replica_that_holds_its_workspace(tmp_path):
    def run(name, count):
        items = [
            {"id": f"F{n}", "description": "Add a line.", "check": f"test $(wc -l < a) -gt {n}"} for n in range(count)
        ]
        return mesh.client.harness.run(harness_pb2.Task(name=name, workspace=str(repository), items=items)).greens

    def held_by(replica):
        return {workspace.managed.name for workspace in replica.client.tools.workspaces()}

    repository = make_repository(tmp_path / "repo", {"a": ""})
    roots = {"workspace_roots": [tmp_path]}
    with (
        Upstream(once(shell("echo >> a"))) as upstream,
        hosted(
            "inference", "tools", "harness", engine="openai", upstream_url=upstream.url, home=tmp_path / "one", **roots
        ) as mesh,
        hosted("tools", home=tmp_path / "other", **roots) as added,
    ):
        early = [f"early-{n}" for n in range(4)]
        assert [run(name, 1) for name in early] == [1] * 4
        mesh.stop("harness")
        mesh.settings["tools_address"] = [added.addresses["tools"], mesh.addresses["tools"]]
        mesh.start("harness")
        assert [run(name, 2) for name in early] == [2] * 4 and not held_by(added)
        assert any(run(f"late-{n}", 1) and held_by(added) for n in range(40))
