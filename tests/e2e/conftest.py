import sys

import pytest

from nightmesh.cli.main import main


@pytest.fixture
def command(mesh, monkeypatch, capsys):
    """Runs `nightmesh` in this process, for tests of many commands. Returns what it printed, and any error."""
    monkeypatch.setenv("NIGHTMESH_HOME", str(mesh.home))
    monkeypatch.chdir(mesh.folder)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nightmesh", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capsys.readouterr()
        return printed.out + printed.err if ending.value.code and "--json" not in arguments else printed.out

    return run
