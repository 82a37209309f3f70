import json
from contextlib import ExitStack, nullcontext
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from nightmesh import MeshError
from nightmesh.cli.main import app
from nightmesh.security.tokens import Caller, public_key
from nightmesh.security.vault import Vault
from nightmesh.testing.hosted import hosted
from nightmesh.testing.waiting import eventually
from tests.support.helpers import fails_with


@pytest.fixture
def vault(tmp_path):
    (vault := Vault(tmp_path / "secrets")).fill()
    return vault


@pytest.fixture
def start_replica(tmp_path, vault):
    """A harness, and a memory service that serves only what every service with a store does."""
    keys = [public_key(key) for key in (vault.folder / "signing-keys").read_text().split()]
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
def test_a_revocation_reaches_every_replica_and_no_other_token(vault, start_replica):
    first = start_replica()
    second = start_replica()
    ada, bo, other_of_bo = (vault.issue(user, [], [], timedelta(1)) for user in ("ada", "bo", "bo"))
    without_an_id = vault.token(Caller(role="user", user="ada"))
    tokens = (ada, without_an_id, bo, other_of_bo)
    assert all(is_taken(second, token) for token in tokens)

    first.client.tokens.revoke(user="ada")
    first.client.tokens.revoke(token_id=vault.issued()[1].id)
    eventually(lambda: not is_taken(second, bo))
    for replica in (first, second, start_replica()):
        assert [is_taken(replica, token) for token in tokens] == [False, False, False, True]
    assert is_taken(first, vault.issue("ada", [], [], timedelta(1)))
    with first.connect(other_of_bo) as client, fails_with("NOT_ALLOWED"):
        client.tokens.revoke(user="ada")


def test_the_command_line_issues_lists_and_revokes(vault, start_replica, tmp_path, monkeypatch):
    replica = start_replica()
    monkeypatch.setattr("nightmesh.cli.access.connect", lambda: replica.connect(replica.settings["token"]))

    def nightmesh(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--json", "--folder", str(vault.folder)], catch_exceptions=False)
        return json.loads(result.stdout)

    ada = nightmesh("token", "ada", "--grant", "setup")["token"]
    nightmesh("token", "bo")
    nightmesh("tokens", "revoke", "--user", "ada")
    listed = [(token["user"], token["state"], token["grants"]) for token in nightmesh("tokens", "list")["tokens"]]
    assert listed == [("ada", "revoked", ["setup"]), ("bo", "active", [])]
    assert not is_taken(replica, ada) and ada not in (vault.folder / "issued-tokens").read_text()
    with fails_with("BAD_REQUEST", "either"):
        nightmesh("tokens", "revoke")
    with fails_with("BAD_REQUEST", "no grant"):
        nightmesh("token", "ada", "--grant", "all")
