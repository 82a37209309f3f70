"""All four services, with a scripted model: these tests are about what the harness does whatever a model says."""

import uuid

import pytest

from nightmesh.security.tokens import Caller, new_signing_key, public_key, sign
from nightmesh.testing.hosted import hosted
from nightmesh.testing.night import APPEND, Night
from nightmesh.testing.scripted_model import Upstream, in_turn, once, says, shell
from nightmesh.testing.waiting import free_port

CONTEXT = 4096
SIGNING_KEY = new_signing_key()


@pytest.fixture(scope="package")
def mesh(tmp_path_factory):
    with Upstream(context_length=CONTEXT) as upstream:
        settings = {"engine": "openai", "upstream_url": upstream.url, "reply_tokens": 512, "sweep_seconds": 3}
        folders = {"home": tmp_path_factory.mktemp("home"), "workspace_roots": [tmp_path_factory.getbasetemp()]}
        settings["http_listen"] = f"127.0.0.1:{free_port()}"
        settings["token_keys"] = [public_key(SIGNING_KEY)]
        settings["service_token"] = sign(Caller(role="service"), SIGNING_KEY)
        with hosted("inference", "memory", "tools", "harness", **settings, **folders) as started:
            started.upstream = upstream
            started.signing_key = SIGNING_KEY
            yield started


@pytest.fixture
def model(mesh):
    mesh.upstream.script = once(shell(APPEND))
    mesh.upstream.requests = []
    return mesh.upstream


@pytest.fixture
def night(mesh, model, tmp_path):
    return Night(mesh, tmp_path)


@pytest.fixture
def user():
    return uuid.uuid4().hex


@pytest.fixture
def chat(mesh, model, user):
    model.script = in_turn(says("Noted."))
    return lambda text, **options: mesh.client.harness.chat(user=user, text=text, **options)


def stored_sessions(mesh):
    return b"".join(path.read_bytes() for path in mesh.settings["home"].glob("state/harness.db*"))
