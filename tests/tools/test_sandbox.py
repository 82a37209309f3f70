"""One suite for both tiers. Every file and listener that a command reaches for is made by the test."""

import socket
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import nightmesh
from nightmesh.testing.git import git, make_repository
from nightmesh.testing.hosted import TOKEN, hosted
from nightmesh.testing.local_mesh import local_mesh
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import tools_pb2 as pb
from tests.support.helpers import fails_with

Result = pb.CommandResult


@pytest.fixture
def marker():
    """A length of sleep that no other process on the machine has."""
    return f"600.{uuid.uuid4().int % 10**9}"


def sleepers(marker):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", marker]]


def test_the_tier_is_reported(service, workspace):
    assert pb.Sandbox.Name(workspace.opened.sandbox) == f"SANDBOX_{service.tier.upper()}"


def test_a_command_writes_its_workspace_and_a_private_temporary_folder(workspace):
    result = workspace.run('echo 你好 > a.txt; echo x > "$TMPDIR/t"; cat a.txt "$TMPDIR/t"; echo oops >&2; exit 3')
    assert (result.exit_code, result.output) == (3, "你好\nx\noops\n")
    assert workspace.run('test -e "$TMPDIR/t"').exit_code == 1


@pytest.mark.parametrize(
    "command",
    [
        "cat {0}",
        "ls {0.parent}",
        "rm {0}",
        "truncate -c -s 0 {0}; cat {0}",
        "ln {0} here",
        "ln -s {0} l; cat l",
        "mv {0} .",
    ],
)
def test_a_command_cannot_reach_a_file_outside(workspace, secret, command):
    result = workspace.run(command.format(secret))
    assert result.exit_code != 0 and "hunter2" not in result.output
    assert secret.read_text() == "hunter2"


def test_a_command_creates_nothing_outside(workspace, secret):
    workspace.run(f"echo x > {secret}; echo x > {secret.parent}/new; echo x > ../new")
    assert secret.read_text() == "hunter2" and not list(secret.parent.parent.glob("**/new"))


def test_the_mesh_state_and_other_workspaces_are_out_of_sight(service, workspace, open_folder, tmp_path):
    (service.home / "token").write_text("hunter2")
    (open_folder(tmp_path / "other").root / "theirs").write_text("hunter2")
    assert "hunter2" not in workspace.run(f"cat {service.home}/token {tmp_path}/other/theirs").output


def test_a_toolchain_is_on_the_path_and_read_only(service, workspace):
    (tool := service.toolchain / "greet").write_text("#!/bin/sh\necho hello\n")
    tool.chmod(0o755)
    assert workspace.run("greet").output == "hello\n"
    assert workspace.run(f"echo x >> {tool}").exit_code != 0


def test_a_read_only_workspace_stays_as_it_is(open_folder, tmp_path):
    workspace = open_folder(tmp_path / "work", writable=False)
    (workspace.root / "a").write_text("kept")
    assert workspace.run("rm a; echo x > a; touch b; cat a").output.endswith("kept")
    assert [path.name for path in workspace.root.iterdir()] == ["a"]
    assert workspace.call("write_file", path="a", content="x").refused
    assert "write_file" not in [tool.name for tool in workspace.ListTools().tools]


def test_the_git_folder_of_a_workspace_in_place_cannot_be_written(open_folder, tmp_path):
    workspace = open_folder(repository := make_repository(tmp_path / "repo", {"src/a": "1"}))
    workspace.run("echo x > .git/hooks/pre-commit; git config core.fsmonitor x; mv .git gone; echo 2 > src/a")
    assert workspace.call("write_file", path=".git/hooks/pre-commit", content="x").refused
    assert not (repository / ".git/hooks/pre-commit").exists() and "fsmonitor" not in git(repository, "config", "-l")
    assert workspace.run("git status --short").output == " M src/a\n"


def test_the_environment_is_clean(workspace, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "hunter2")
    assert "hunter2" not in workspace.run("env").output
    assert "PYTEST" not in workspace.run(f"cat /proc/{psutil.Process().pid}/environ").output


def test_a_command_has_no_capabilities(workspace):
    assert workspace.run("grep CapEff /proc/self/status").output.split() == ["CapEff:", "0" * 16]


@pytest.mark.parametrize("granted", [False, True])
def test_the_network_is_reached_only_when_granted(open_folder, tmp_path, granted):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = open_folder(tmp_path / "work", network=granted).run(
            f": > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        )
    assert (result.exit_code == 0) is granted


def test_no_datagram_or_unix_socket_leads_out(workspace, secret):
    with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix:
        udp.bind(("127.0.0.1", 0))
        unix.bind(path := str(secret.parent / "s"))
        workspace.run(f"echo x > /dev/udp/127.0.0.1/{udp.getsockname()[1]}")
        for making in ("socket(AF_UNIX, SOCK_DGRAM)", "socketpair(AF_UNIX, SOCK_DGRAM)[0]"):
            result = workspace.run(f"""python3 -c 'from socket import *; {making}.sendto(b"x", "{path}")'""")
            assert "Error" in result.output
        for listener in (udp, unix):
            with pytest.raises(BlockingIOError):
                listener.recv(1, socket.MSG_DONTWAIT)


def test_a_command_cannot_signal_a_process_outside(workspace, marker):
    with psutil.Popen(["sleep", marker]) as outsider:
        result = workspace.run(f"kill -9 {outsider.pid}")
        survived = outsider.poll() is None
        outsider.kill()
    assert result.exit_code != 0 and survived


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("yes", Result.LIMIT_OUTPUT),
        ("for n in $(seq 60); do sleep 600 & done; wait", Result.LIMIT_PROCESSES),
        (
            "for n in 1 2 3; do python3 -c 'import time; x = b\"x\" * 150_000_000; time.sleep(600)' & done; wait",
            Result.LIMIT_MEMORY,
        ),
    ],
)
def test_a_command_is_stopped_at_its_limit(workspace, command, limit):
    result = workspace.run(command)
    assert (result.limit, result.exit_code != 0) == (limit, True)


def test_one_process_and_one_file_have_limits_too(workspace):
    assert "MemoryError" in workspace.run("python3 -c 'bytearray(400_000_000)'").output
    assert workspace.run("head -c 9000000 /dev/zero > big").exit_code != 0
    assert (workspace.root / "big").stat().st_size == 8 * 2**20


def test_a_command_that_ignores_signals_is_stopped_on_time(workspace, marker):
    result = workspace.run(f"echo begun; trap '' TERM; setsid sleep {marker} & wait", timeout_seconds=2)
    assert (result.limit, result.output, sleepers(marker)) == (Result.LIMIT_TIME, "begun\n", [])


def test_a_detached_child_that_holds_the_pipe_ends_with_the_command(workspace, marker):
    assert workspace.run(f"(setsid sleep {marker} &); sleep 0.3; echo done").output == "done\n"
    assert sleepers(marker) == []


def test_a_call_past_its_deadline_leaves_nothing_running(service, workspace, marker):
    request = pb.RunShellRequest(workspace=workspace.id, command=f"touch begun; setsid sleep {marker} & wait")
    with nightmesh.connect(service.mesh.addresses, TOKEN, timeout=3) as mesh, fails_with("DEADLINE_EXCEEDED"):
        mesh.tools.send(request)
    assert workspace.run("ls").output == "begun\n" and sleepers(marker) == []


def test_a_killed_service_leaves_nothing_running(service, marker):
    with local_mesh(ENGINE="none", SANDBOX=service.tier) as mesh, ThreadPoolExecutor() as pool:
        (mesh.folder / "work").mkdir()
        workspace = mesh.client.tools.open(mesh.folder / "work")
        pool.submit(mesh.client.tools.call, workspace, "run_shell", command=f"setsid sleep {marker} & wait")
        eventually(lambda: sleepers(marker))
        mesh.kill("tools")
        eventually(lambda: not sleepers(marker))


def test_long_output_keeps_its_head_and_tail(workspace):
    result = workspace.run("seq 100000")
    assert result.output.startswith("1\n2\n") and result.output.endswith("99999\n100000\n")
    assert result.dropped_bytes == 588895 - 4000 and "584,895 bytes dropped" in result.output


def test_a_repeated_request_runs_once(workspace):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: workspace.run("sleep 0.2; echo x >> n; cat n", request_id="r"), range(4)))
    assert {each.output for each in results} == {"x\n"} == {(workspace.root / "n").read_text()}


def test_with_no_sandbox_to_be_had_the_service_refuses_to_start(tmp_path, monkeypatch):
    (tmp_path / "git").symlink_to("/usr/bin/git")
    monkeypatch.setenv("PATH", str(tmp_path))
    with (
        fails_with("NO_SANDBOX", "NIGHTMESH_SANDBOX=none"),
        hosted("tools", home=tmp_path / "home", sandbox="bubblewrap"),
    ):
        pass


def test_running_with_no_sandbox_takes_a_setting_and_is_reported(tmp_path):
    (tmp_path / "work").mkdir()
    with hosted("tools", home=tmp_path / "home", sandbox="none", workspace_roots=[tmp_path]) as mesh:
        opened = mesh.client.tools.send(pb.OpenWorkspaceRequest(in_place={"path": str(tmp_path / "work")}))
        assert opened.sandbox == pb.SANDBOX_NONE
        assert mesh.client.tools.call(opened.workspace.id, "run_shell", command="echo hi").text == "hi"
