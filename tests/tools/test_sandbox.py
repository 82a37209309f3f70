"""One suite for both tiers. Every file and listener that a command reaches for is made by the test."""

import errno
import re
import shlex
import shutil
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import psutil
import pyseccomp
import pytest

import nightmesh
from nightmesh.local.process import is_serving, spawn
from nightmesh.testing.git import git, make_repository
from nightmesh.testing.hosted import TOKEN, Hosted, hosted
from nightmesh.testing.local_mesh import LocalMesh
from nightmesh.testing.waiting import eventually
from nightmesh.v1 import tools_pb2 as pb
from tests.support.helpers import fails_with, unavailable

Result = pb.CommandResult


@pytest.fixture
def marker():
    """A length of sleep that no other process on the machine has."""
    return f"600.{uuid.uuid4().int % 10**9}"


def sleepers(marker):
    return [process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == ["sleep", marker]]


def python(script):
    return f"python3 -c {shlex.quote(script)}"


@pytest.fixture
def temporary_name():
    """A name in the machine's /tmp that nothing uses."""
    path = Path("/tmp", f"nightmesh-test-{uuid.uuid4().hex}")
    yield path
    path.unlink(missing_ok=True)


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


@pytest.mark.parametrize(
    "command",
    [
        "chmod 666 {0}",
        "chmod 777 {0.parent}",
        "touch -c -d 2001-01-01 {0}",
        "chown $(id -u):$(id -g) {0}",
        "ln -s {0} link; chmod 666 link; touch -c -d 2001-01-01 link",
        "cd {0.parent}; chmod 666 {0.name}",
        python("import os; os.setxattr('{0}', 'user.note', b'x')"),
        python("import os; os.chmod('/proc/self/fd/%d' % os.open('{0}', os.O_PATH), 0o666)"),
    ],
)
def test_a_command_cannot_change_the_mode_owner_or_times_of_a_file_outside(workspace, secret, command):
    before = [path.stat().st_ctime_ns for path in (secret, secret.parent)]
    workspace.run(command.format(secret))
    assert [path.stat().st_ctime_ns for path in (secret, secret.parent)] == before


def test_a_file_that_is_open_for_reading_keeps_its_mode_and_times(service, workspace):
    tool = service.toolchain / "data"
    tool.write_text("x")
    before = tool.stat().st_ctime_ns
    for change in ("os.fchmod(file, 0o777)", "os.utime(file, (1, 1))", "os.fchown(file, -1, os.getgid())"):
        assert "Error" in workspace.run(python(f"import os; file = os.open('{tool}', os.O_RDONLY); {change}")).output
    assert tool.stat().st_ctime_ns == before


def test_a_command_sets_the_mode_and_times_of_its_own_files(workspace):
    script = "echo x > a; chmod 751 a; touch -d @1000 a; cp -p a b; ln -s b c; touch -h -d @2000 c; chown $(id -u) b"
    result = workspace.run(f"set -e; {script}; tar cf t.tar b; mkdir d; tar xf t.tar -C d")
    copy = (workspace.root / "d/b").stat()
    assert (result.output, copy.st_mode & 0o777, copy.st_mtime) == ("", 0o751, 1000)
    assert (workspace.root / "c").lstat().st_mtime == 2000


def test_a_command_can_use_tmp_by_name_and_leaves_nothing_there(workspace, temporary_name):
    script = f"""set -e; umask 027; top={temporary_name}
        mkdir -p $top/a/b; echo 1 > $top/a/b/f; echo 2 >> $top/a/b/f; mv $top/a $top/c; ln -s c/b/f $top/link
        cd /tmp; cp $top/link {temporary_name.name}.txt; chmod +x $top.txt; stat -c %a $top.txt; cat $top.txt
        cd - > /dev/null
        mkfifo $top/pipe; echo 3 > $top/pipe & cat $top/pipe; mv $top.txt kept; rm -r $top/c; ls $top"""
    assert workspace.run(script).output == "750\n1\n2\n3\nlink\npipe\n"
    assert (workspace.root / "kept").read_text() == "1\n2\n" and not temporary_name.exists()


def test_a_file_that_is_already_in_tmp_stays_out_of_reach(workspace, temporary_name):
    temporary_name.write_text("hunter2")
    before = temporary_name.stat().st_ctime_ns
    script = (
        "cat $0; ln $0 $0.link; cat $0.link; echo x >> $0; echo x > $0.new; mv -f $0.new $0; chmod 777 $0; rm -f $0"
    )
    assert "hunter2" not in workspace.run(script.replace("$0", str(temporary_name))).output
    assert (temporary_name.read_text(), temporary_name.stat().st_ctime_ns) == ("hunter2", before)


def test_a_file_that_cannot_be_read_seems_not_to_exist(workspace, secret):
    script = f"import os; print(os.path.exists('{secret}')); open('{secret}')"
    output = workspace.run(python(script)).output
    assert "False" in output and "FileNotFoundError" in output


def test_a_folder_that_cannot_be_read_is_absent_or_shows_nothing_of_others(workspace, secret):
    script = f"import os; print(os.path.isdir('{secret.parent}'), 'outside' in os.listdir('{workspace.root.parent}'))"
    assert workspace.run(python(script)).output == "False False\n"


ORDINARY_PROGRAMS = {
    "pool": "import multiprocessing as m; print(m.Pool(2).map(abs, [-7])[0])",
    "manager": "import multiprocessing as m; manager = m.Manager(); print(manager.list([7])[0])",
    "forkserver": "import multiprocessing as m; print(m.get_context('forkserver').Pool(1).map(abs, [-7])[0])",
    "shared memory": """
from multiprocessing.shared_memory import SharedMemory
block = SharedMemory(create=True, size=8)
block.buf[0] = 7
other = SharedMemory(block.name)
print(other.buf[0])
block.unlink()""",
    "a server on a port found free": """
import http.server, socket, threading, urllib.request
with socket.socket() as probe:
    probe.bind(("", 0))
    port = probe.getsockname()[1]
http.server.SimpleHTTPRequestHandler.log_message = lambda *_: None
server = http.server.HTTPServer(("", port), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
open("seven", "w").write("7")
print(urllib.request.urlopen(f"http://localhost:{port}/seven").read().decode())""",
    "asyncio": """
import asyncio
async def main():
    server = await asyncio.start_server(lambda _, writer: writer.write(b"7") or writer.close(), "127.0.0.1", 0)
    for _ in range(150):
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        answer = await reader.read()
        writer.close()
    print(answer.decode())
asyncio.run(main())""",
    "unix sockets": """
import os, socket
for name in (f"/tmp/nightmesh-test-{os.urandom(8).hex()}", "here.sock", b"\\0" + os.urandom(8).hex().encode()):
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind(name)
    server.listen()
    client.connect(server.getsockname())
    client.send(b"7")
    answer = server.accept()[0].recv(1)
print(answer.decode())""",
}


@pytest.mark.parametrize("name", ORDINARY_PROGRAMS)
def test_what_ordinary_tests_do_works(workspace, name):
    assert workspace.run(python(ORDINARY_PROGRAMS[name])).output == "7\n"


@pytest.mark.slow
def test_a_virtual_environment_can_be_made(workspace):
    if not list(Path("/usr/lib").glob("python3*/ensurepip")):
        unavailable("The system's Python has no ensurepip.")
    assert workspace.run("python3 -m venv env && env/bin/pip --version").output.startswith("pip ")


def test_a_server_of_its_own_does_not_open_the_way_to_another_on_that_port(workspace):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        script = f"own = create_server(('127.0.0.2', {port})); create_connection(('127.0.0.1', {port}))"
        assert "ConnectionRefusedError" in workspace.run(python(f"from socket import *; {script}")).output


@pytest.mark.parametrize("network", [False, True])
def test_a_daemons_unix_socket_is_out_of_reach(open_folder, tmp_path, secret, network):
    with socket.socket(socket.AF_UNIX) as listener:
        path = str(secret.parent / "s")
        listener.bind(path)
        listener.listen()
        connect = python("from socket import *; socket(AF_UNIX).connect('link')")
        assert "Error" in open_folder(tmp_path / "work", network=network).run(f"ln -s {path} link; {connect}").output


def test_the_mesh_state_and_other_workspaces_are_out_of_sight(service, workspace, open_folder, tmp_path):
    (service.home / "token").write_text("hunter2")
    (open_folder(tmp_path / "other").root / "theirs").write_text("hunter2")
    assert "hunter2" not in workspace.run(f"cat {service.home}/token {tmp_path}/other/theirs").output


def test_a_toolchain_is_on_the_path_and_read_only(service, workspace):
    tool = service.toolchain / "greet"
    tool.write_text("#!/bin/sh\necho hello\n")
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
    repository = make_repository(tmp_path / "repo", {"src/a": "1"})
    workspace = open_folder(repository)
    workspace.run("echo x > .git/hooks/pre-commit; git config core.fsmonitor x; mv .git gone; echo 2 > src/a")
    assert workspace.call("write_file", path=".git/hooks/pre-commit", content="x").refused
    assert not (repository / ".git/hooks/pre-commit").exists() and "fsmonitor" not in git(repository, "config", "-l")
    assert workspace.run("git status --short").output == " M src/a\n"
    before = (repository / ".git/config").stat().st_ctime_ns
    workspace.run("chmod 777 .git/config; ln .git/config link; mkdir new; mv src/a new/b; rmdir src; echo 3 > top")
    assert sorted(path.name for path in repository.iterdir()) == [".git", "new", "top"]
    assert (repository / ".git/config").stat().st_ctime_ns == before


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
        path = str(secret.parent / "s")
        unix.bind(path)
        workspace.run(f"echo x > /dev/udp/127.0.0.1/{udp.getsockname()[1]}")
        for making in ("socket(AF_UNIX, SOCK_DGRAM)", "socketpair(AF_UNIX, SOCK_DGRAM)[0]"):
            result = workspace.run(f"""python3 -c 'from socket import *; {making}.sendto(b"x", "{path}")'""")
            assert "Error" in result.output
        for listener in (udp, unix):
            with pytest.raises(BlockingIOError):
                listener.recv(1, socket.MSG_DONTWAIT)


def test_a_command_sees_its_own_processes_and_the_machine_but_no_other_command_line(workspace, marker):
    with subprocess.Popen(["sleep", marker]) as other:
        ways = f"cat /proc/*/cmdline; ln -s /proc/{other.pid} link; cat link/cmdline; cd /proc; cat {other.pid}/cmdline"
        seen = workspace.run(f"sleep 600.5 & sleep 0.05; {ways}").output
        other.kill()
    assert marker not in seen
    assert re.search(r"sleep\W?600\.5", seen)
    by_descriptor = "import os; os.open('status', os.O_RDONLY, dir_fd=os.open('/proc/self', os.O_RDONLY))"
    result = workspace.run(
        f"head -qc1 /proc/cpuinfo /proc/mounts /proc/net/dev /proc/$$/stat && {python(by_descriptor)}"
    )
    assert result.exit_code == 0, result.output


def test_a_command_cannot_use_the_kernels_keyring(workspace):
    keyctl = pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, "keyctl")
    # It asks for the id of its own process's keyring, and has one made.
    script = f"from ctypes import *; CDLL(None, use_errno=True).syscall({keyctl}, 0, -2, 1); print(get_errno())"
    assert workspace.run(python(script)).output == f"{errno.EPERM}\n"


def test_a_command_may_take_half_of_the_free_space(workspace, monkeypatch):
    def small_disk(_):
        return SimpleNamespace(free=20 * 2**20 - sum(path.stat().st_size for path in workspace.root.iterdir()))

    monkeypatch.setattr(shutil, "disk_usage", small_disk)
    fill = "for n in $(seq {}); do head -c 1000000 /dev/zero > $n; done; sleep {}"
    assert workspace.run(fill.format(3, 0.3)).limit == Result.LIMIT_UNSPECIFIED
    assert workspace.run(fill.format(15, 60)).limit == Result.LIMIT_DISK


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


@pytest.mark.slow
def test_a_command_that_ignores_signals_is_stopped_on_time(workspace, marker):
    result = workspace.run(f"echo begun; trap '' TERM; setsid sleep {marker} & wait", timeout_seconds=2)
    assert (result.limit, result.output, sleepers(marker)) == (Result.LIMIT_TIME, "begun\n", [])


def test_a_detached_child_that_holds_the_pipe_ends_with_the_command(workspace, marker):
    assert workspace.run(f"(setsid sleep {marker} &); sleep 0.3; echo done").output == "done\n"
    assert sleepers(marker) == []


@pytest.mark.slow
def test_a_call_past_its_deadline_leaves_nothing_running(service, workspace, marker):
    request = pb.RunShellRequest(workspace=workspace.id, command=f"touch begun; setsid sleep {marker} & wait")
    with nightmesh.connect(service.mesh.addresses, TOKEN, timeout=3) as mesh, fails_with("DEADLINE_EXCEEDED"):
        mesh.tools.send(request)
    assert workspace.run("ls").output == "begun\n" and sleepers(marker) == []


@pytest.mark.slow
def test_a_killed_service_leaves_nothing_running(service, marker, tmp_path):
    mesh = Hosted()
    address = mesh.addresses["tools"]
    environment = LocalMesh(tmp_path, SANDBOX=service.tier, LISTEN=address, TOKEN=TOKEN).environment
    (tmp_path / "work").mkdir()
    with ThreadPoolExecutor() as pool, mesh.client:
        process = spawn("tools", environment, tmp_path / "log")
        try:
            eventually(lambda: is_serving(address))
            workspace = mesh.client.tools.open(tmp_path / "work")
            pool.submit(mesh.client.tools.call, workspace, "run_shell", command=f"setsid sleep {marker} & wait")
            eventually(lambda: sleepers(marker))
        finally:
            process.kill()
        eventually(lambda: not sleepers(marker))


def test_long_output_keeps_its_head_and_tail(workspace):
    result = workspace.run("seq 100000")
    assert result.output.startswith("1\n2\n") and result.output.endswith("99999\n100000\n")
    assert result.dropped_bytes == 588895 - 4000 and "584,895 bytes dropped" in result.output


def test_a_repeated_request_runs_once(workspace):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: workspace.run("sleep 0.2; echo x >> n; cat n", request_id="r"), range(4)))
    assert {result.output for result in results} == {"x\n"} == {(workspace.root / "n").read_text()}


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
