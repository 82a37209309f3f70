from types import SimpleNamespace

import pytest

from nightmesh import MeshError
from nightmesh.testing.hosted import Hosted
from nightmesh.v1 import tools_pb2 as pb
from tests.support.helpers import unavailable


class Workspace:
    """`workspace.ReadFile(path=...)` makes that call in it."""

    def __init__(self, service, opened, root):
        self.service = service
        self.id = opened.workspace.id
        self.root = root
        self.opened = opened

    def __getattr__(self, method):
        return lambda **fields: self.service.tools.send(getattr(pb, f"{method}Request")(workspace=self.id, **fields))

    def run(self, command, **fields):
        return self.RunShell(command=command, **fields).result

    def call(self, tool, **arguments):
        return self.service.tools.call(self.id, tool, **arguments)


@pytest.fixture(scope="package", params=["bubblewrap", "landlock"])
def service(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    toolchain = tmp_path_factory.mktemp("toolchain")
    limits = {"command_memory_mb": 300, "command_processes": 40, "command_file_mb": 8, "command_output_mb": 64}
    roots = [tmp_path_factory.getbasetemp()]
    mesh = Hosted(home=home, sandbox=request.param, toolchains=[toolchain], workspace_roots=roots, **limits)
    try:
        mesh.start("tools")
    except MeshError as error:
        unavailable(error.message)
    yield SimpleNamespace(tools=mesh.client.tools, mesh=mesh, tier=request.param, home=home, toolchain=toolchain)
    mesh.close()


@pytest.fixture
def open_folder(service):
    def open_it(folder, *, writable=True, **policy):
        folder.mkdir(exist_ok=True)
        request = pb.OpenWorkspaceRequest(in_place={"path": str(folder), "writable": writable}, policy=policy)
        return Workspace(service, service.tools.send(request), folder)

    return open_it


@pytest.fixture
def workspace(open_folder, tmp_path):
    return open_folder(tmp_path / "work")


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "outside").mkdir()
    path = tmp_path / "outside/secret.txt"
    path.write_text("hunter2")
    return path
