"""What set-up and toolchains give a managed workspace's commands, on both tiers."""

import base64
import http.server
import os
import threading
import uuid

import pytest

from nightmesh.testing.git import make_repository, write_files
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.sandbox.mirrors import INHERITED, read_mirrors
from tests.tools.conftest import Workspace

PASSWORD = "hunter2"
TOKEN = "npm_0123456789abcdef"


@pytest.fixture
def open_copy(service, tmp_path):
    def open_it(**policy):
        source = make_repository(tmp_path / uuid.uuid4().hex, {"a": ""})
        request = pb.OpenWorkspaceRequest(managed={"name": source.name, "source": str(source)}, policy=policy)
        return Workspace(service, service.tools.send(request), None)

    return open_it


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    """The service's user, with none of this machine's own package settings."""
    for name in list(os.environ):
        if INHERITED.fullmatch(name) or name.lower().startswith(("pip_", "npm_", "go", "cargo_", "xdg_", "netrc")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "none"))
    return tmp_path / "user"


@pytest.fixture
def toolchain(tmp_path):
    folder = tmp_path / "lang"
    write_files(folder, {"bin/greet": "#!/bin/sh\necho hello\n", "pip.conf": PASSWORD})
    (folder / "bin/greet").chmod(0o755)
    return folder


def test_the_operators_toolchain_is_on_the_path_without_its_settings(open_copy, toolchain):
    copy = open_copy(toolchains=[str(toolchain)], for_operator=True)
    assert copy.run("greet").output == "hello\n"
    assert PASSWORD not in copy.run(f"cat {toolchain}/pip.conf").output
    assert copy.run(f"echo x >> {toolchain}/bin/greet").exit_code


def test_a_single_program_is_shown_without_its_neighbours(open_copy, toolchain):
    (toolchain / "bin/other").write_text(PASSWORD)
    (toolchain / "hi").symlink_to("bin/greet")
    copy = open_copy(toolchains=[str(toolchain / "hi")], for_operator=True)
    assert copy.run(f"hi; cat {toolchain}/bin/other 2> /dev/null").output == "hello\n"


def test_a_users_token_cannot_name_a_folder_to_read(service, open_copy, toolchain):
    roundabout = f"{service.toolchain}/{os.path.relpath(toolchain, service.toolchain)}"
    link = service.toolchain / uuid.uuid4().hex
    link.symlink_to(toolchain)
    copy = open_copy(toolchains=[str(toolchain), roundabout, str(link)])
    assert "hello" not in copy.run(f"greet; cat {toolchain}/bin/greet {link}/bin/greet").output


def test_no_toolchain_shows_the_meshs_state_or_the_whole_home(service, open_copy, user_home):
    write_files(user_home, {"key": PASSWORD})
    write_files(service.home, {"private/key": PASSWORD})
    copy = open_copy(toolchains=[str(user_home), str(service.home / "private"), "/"], for_operator=True)
    assert PASSWORD not in copy.run(f"cat {user_home}/key {service.home}/private/key").output


def test_only_set_up_writes_its_folder(open_copy):
    copy = open_copy()
    script = 'mkdir "$SETUP_DIR/bin"; echo "echo made" > "$SETUP_DIR/bin/tool"; chmod +x "$SETUP_DIR/bin/tool"'
    assert copy.SetUp(command=script).result.exit_code == 0
    copy.run('echo "echo changed" > "$SETUP_DIR/bin/tool"; chmod -x "$SETUP_DIR/bin/tool"; rm -rf "$SETUP_DIR"')
    assert copy.RunCheck(command="tool").result.output == "made\n"
    copy.SetUp(command="")
    assert copy.RunCheck(command="tool").result.exit_code == 127


@pytest.fixture
def mirror(user_home):
    """A package index that records the logins it is sent, and the user's settings for it."""
    logins = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            logins.append(base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode())
            self.send_response(404 if logins[-1] else 401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        files = {
            ".config/pip/pip.conf": f"[global]\nindex-url = http://ada:{PASSWORD}@{address}/\ncert = ~/ca.pem\n",
            ".npmrc": f"registry=http://{address}/\n//{address}/:_authToken={TOKEN}\n",
            "ca.pem": "our authority\n",
        }
        write_files(user_home, files)
        yield logins
        server.shutdown()


FETCH_AND_RECORD = """git ls-remote "$PIP_INDEX_URL"; cat "$PIP_CERT" ~/.npmrc; env
{ env; cat ~/.npmrc; } | tee lock > "$SETUP_DIR/lock"; chmod 400 lock"""


def test_set_up_has_the_mirrors_credentials_and_leaves_none_behind(open_copy, mirror):
    copy = open_copy(for_operator=True, network=True)
    output = copy.SetUp(command=FETCH_AND_RECORD, network=True).result.output
    assert f"ada:{PASSWORD}" in mirror and "our authority" in output and "_authToken=***" in output
    seen = (
        output + copy.run('env | grep -i "pip_i\\|npm"; grep -h "PIP_I\\|auth" lock "$SETUP_DIR/lock" ~/.npmrc').output
    )
    assert seen.count("PIP_INDEX_URL=") == 3 and PASSWORD not in seen and TOKEN not in seen


def test_a_users_set_up_gets_the_mirror_without_the_operators_credentials(open_copy, mirror):
    output = open_copy().SetUp(command='echo "$PIP_INDEX_URL" | base64 -w0; echo; base64 -w0 ~/.npmrc').result.output
    address, npmrc = (base64.b64decode(line).decode() for line in output.splitlines())
    assert address.startswith("http://127.0.0.1:") and npmrc == f"registry={address}"


def test_set_up_sees_the_packages_of_an_index_on_disk(open_copy, user_home, tmp_path, monkeypatch):
    write_files(tmp_path / "index", {"simple/a/index.html": "1", "packages/a.whl": "2", "private": "3"})
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "index/simple").as_uri())
    command = f"cd {tmp_path}/index; cat simple/a/index.html packages/a.whl private 2> /dev/null"
    assert open_copy().SetUp(command=command).result.output == "12"


def test_each_package_managers_settings_are_read(user_home, monkeypatch):
    files = {
        ".config/uv/uv.toml": '[[index]]\nurl = "https://uv.test/simple"\ndefault = true\n',
        ".config/go/env": "GOPROXY=https://go.test,direct\nGOFLAGS=-v\n",
        ".cargo/config.toml": '[source.crates-io]\nreplace-with = "own"\n[build]\njobs = 1\n',
        ".cargo/credentials.toml": '[registry]\ntoken = "publishing"\n[registries.own]\ntoken = "reading"\n',
        ".netrc": "machine go.test login ada password one\nmachine bank.test login ada password two\n",
    }
    write_files(user_home, files)
    monkeypatch.setenv("https_proxy", "ada:three@proxy.test:3128")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    mirrors = read_mirrors()
    public = {"UV_DEFAULT_INDEX": "https://uv.test/simple", "GOPROXY": "https://go.test,direct"}
    assert mirrors.without_credentials().variables == public | {"https_proxy": "proxy.test:3128"}
    assert mirrors.variables["CARGO_REGISTRIES_OWN_TOKEN"] == "reading" and "publishing" not in str(mirrors)
    assert mirrors.cargo_config == '"source"."crates-io"."replace-with" = "own"\n'
    assert mirrors.netrc == "machine go.test login ada password one\n"
