"""What `init` writes for a Python project really runs, in both sandboxes, with a local folder as the only mirror."""

import subprocess
import sys
import uuid
import zipfile

import pytest

from nightmesh.tasks.projects.detect import detect
from nightmesh.testing.git import make_repository
from nightmesh.v1 import tools_pb2 as pb

pytestmark = pytest.mark.slow

WHEEL = {
    "from_mirror.py": "",
    "from_mirror-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: from-mirror\nVersion: 1\n",
    "from_mirror-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "from_mirror-1.dist-info/RECORD": "",
}
TEST = "import unittest, from_mirror, by_hand\nclass Test(unittest.TestCase):\n    def test_it(self): pass\n"


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """The user's own environment, with a module that no manifest names."""
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    (next(folder.glob("lib/*/site-packages")) / "by_hand.py").touch()
    return folder


def test_a_check_imports_from_the_users_environment_and_from_their_mirror(service, venv, tmp_path, monkeypatch):
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    with zipfile.ZipFile(wheels / "from_mirror-1-py3-none-any.whl", "w") as wheel:
        for name, text in WHEEL.items():
            wheel.writestr(name, text)
    for name, value in {"VIRTUAL_ENV": venv, "PIP_FIND_LINKS": wheels, "PIP_NO_INDEX": 1}.items():
        monkeypatch.setenv(name, str(value))
    source = make_repository(tmp_path / "shop", {"requirements.txt": "from-mirror\n", "tests/test_it.py": TEST})
    recipe = detect(source, [])

    policy = pb.Policy(toolchains=map(str, recipe.toolchains), for_operator=True)
    managed = pb.ManagedWorkspace(name=uuid.uuid4().hex, source=str(source))
    workspace = service.tools.send(pb.OpenWorkspaceRequest(managed=managed, policy=policy)).workspace.id
    set_up = service.tools.send(pb.SetUpRequest(workspace=workspace, command="\n".join(recipe.setup), network=True))
    assert set_up.result.exit_code == 0, set_up.result.output
    checked = service.tools.send(pb.RunCheckRequest(workspace=workspace, command=recipe.test)).result
    assert checked.exit_code == 0 and "Ran 1 test" in checked.output, checked.output
    assert not list(venv.glob("lib/*/site-packages/from_mirror*"))
