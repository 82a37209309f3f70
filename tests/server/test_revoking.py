import json
from contextlib import ExitStack, nullcontext
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from nightmesh import MeshError
from nightmesh.cli.main import app
from nightmesh.security.secrets_folder import SecretsFolder
from nightmesh.security.tokens import Caller, public_key
from nightmesh.testing.hosted import hosted
from nightmesh.testing.waiting import eventually
from tests.support.helpers import fails_with


@pytest.fixture
def secrets_folder(tmp_path):
    secrets_folder = SecretsFolder(tmp_path / "secrets")
    secrets_folder.fill()
    return secrets_folder


@pytest.fixture
def start_replica(tmp_path, secrets_folder):
    """A harness, and a memory service that serves only what every service with a store does."""
    keys = [public_key(key) for key in (secrets_folder.folder / "signing-keys").read_text().split()]
    with ExitStack() as stack:

        def start():
            replica = stack.enter_context(hosted("harness", home=tmp_path, token_keys=keys))
            replica.start("memory", lambda host: nullcontext())
            return replica

        yield start


def is_taken(replica, token):
    with replica.connect(token) as client:
        try:
            list(client.harness.runs())
        except MeshError as error:
            assert "revoked" in error.message
            return False
    return True


@pytest.mark.slow
def test_a_revocation_reaches_every_replica_and_no_other_token(secrets_folder, start_replica):
    first = start_replica()
    second = start_replica()
    ada, bo, other_of_bo = (secrets_folder.issue(user, [], [], timedelta(1)) for user in ("ada", "bo", "bo"))
    without_an_id = secrets_folder.token(Caller(role="user", user="ada"))
    tokens = (ada, without_an_id, bo, other_of_bo)
    assert all(is_taken(second, token) for token in tokens)

    first.client.tokens.revoke(user="ada")
    first.client.tokens.revoke(token_id=secrets_folder.issued()[1].id)
    eventually(lambda: not is_taken(second, bo))
    for replica in (first, second, start_replica()):
        assert [is_taken(replica, token) for token in tokens] == [False, False, False, True]
    assert is_taken(first, secrets_folder.issue("ada", [], [], timedelta(1)))
    with first.connect(other_of_bo) as client, fails_with("NOT_ALLOWED"):
        client.tokens.revoke(user="ada")


def test_the_command_line_issues_lists_and_revokes(secrets_folder, start_replica, tmp_path, monkeypatch):
    replica = start_replica()
    monkeypatch.setattr("nightmesh.cli.access.connect", lambda: replica.connect(replica.settings["token"]))

    def nightmesh(*arguments):
        result = CliRunner().invoke(
            app, [*arguments, "--json", "--folder", str(secrets_folder.folder)], catch_exceptions=False
        )
        return json.loads(result.stdout)

    ada = nightmesh("token", "ada", "--grant", "setup")["token"]
    nightmesh("token", "bo")
    nightmesh("tokens", "revoke", "--user", "ada")
    listed = [(token["user"], token["state"], token["grants"]) for token in nightmesh("tokens", "list")["tokens"]]
    assert listed == [("ada", "revoked", ["setup"]), ("bo", "active", [])]
    assert not is_taken(replica, ada) and ada not in (secrets_folder.folder / "issued-tokens").read_text()
    with fails_with("BAD_REQUEST", "either"):
        nightmesh("tokens", "revoke")
    with fails_with("BAD_REQUEST", "no grant"):
        nightmesh("token", "ada", "--grant", "all")
