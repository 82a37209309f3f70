import uuid
from functools import partial

import pytest

from nightmesh.testing.hosted import hosted
from nightmesh_memory.store.record import ASIDE_KINDS


class User:
    """The SDK's memory client, bound to one user."""

    def __init__(self, memory, name=None):
        self.memory, self.name = memory, name or uuid.uuid4().hex

    def __getattr__(self, method):
        return partial(getattr(self.memory, method), self.name)

    def says(self, *texts, **origin):
        return [self.observe(text, **origin) for text in texts][-1]

    def known(self, **options):
        """The facts that a search can reach."""
        found = self.search("anything", 1000, **options).evidence
        return sorted(item.text for item in found if item.kind not in ASIDE_KINDS)

    def answer(self, query):
        return [item.text for item in self.probe(query).evidence]


@pytest.fixture(scope="module")
def mesh(back_end):
    with hosted("memory", **back_end) as started:
        yield started


@pytest.fixture
def memory(mesh):
    defaults = dict(mesh.client.memory.state().config)
    yield mesh.client.memory
    mesh.client.memory.configure(**defaults)


@pytest.fixture
def ada(memory):
    yield (user := User(memory))
    assert not user.audit().findings


@pytest.fixture(scope="session")
def sqlite_mesh(tmp_path_factory):
    """For tests that do not depend on the back end."""
    with hosted("memory", home=tmp_path_factory.mktemp("home")) as started:
        yield started
