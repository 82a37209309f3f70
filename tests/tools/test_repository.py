import uuid
from pathlib import Path

import pytest
import yaml

from nightmesh.testing.git import git, make_repository
from nightmesh.v1 import tools_pb2 as pb
from tests.support.git_server import serving_git
from tests.support.helpers import fails_with
from tests.tools.conftest import Workspace

FILES = {"a.txt": "a\n", "prices.csv": "tea,3\n", "tests/test_a.py": "assert False\n", ".gitignore": "*.tmp\ndeps/\n"}


@pytest.fixture
def source(tmp_path):
    return make_repository(tmp_path / "repo", FILES)


@pytest.fixture
def reopen(service, source):
    name = uuid.uuid4().hex[:8]

    def open_it(fencing_token=0):
        request = pb.OpenWorkspaceRequest(
            fencing_token=fencing_token,
            managed={"name": name, "source": str(source)},
            policy={"deny_write": ["prices.csv", "tests/", "conftest.py"]},
        )
        workspace = Workspace(service, service.tools.send(request), service.home / f"workspaces/run-{name}/tree")
        workspace.branch = f"nightmesh/{name}"
        return workspace

    return open_it


@pytest.fixture
def copy(reopen):
    return reopen()


def commit(copy, **fields):
    head = copy.ListCommits(page_size=1).commits[0].id
    return copy.Commit(**{"snapshot": copy.Snapshot().snapshot, "expected_head": head, "subject": "Work"} | fields)


def test_a_commit_is_published_and_the_users_checkout_is_untouched(source, reopen):
    (source / "a.txt").write_text("staged\n")
    git(source, "add", "a.txt")
    copy = reopen()
    assert copy.ReadFile(path="a.txt").text == "a\n"
    copy.run("echo b > b.txt; rm a.txt")
    made = commit(copy, trailers={"Nightmesh-Item": "F01\nForged: yes"})
    assert git(source, "diff", "--name-status", "main", copy.branch).split() == ["D", "a.txt", "A", "b.txt"]
    [listed] = copy.ListCommits(after=copy.opened.base).commits
    assert (listed.id, dict(listed.trailers)) == (made.commit, {"Nightmesh-Item": "F01 Forged: yes"})
    assert (git(source, "status", "--short"), git(source, "branch", "--show-current")) == ("M  a.txt", "main")


def test_the_model_can_read_git_and_not_write_it(copy):
    copy.run("echo b >> a.txt")
    shown = copy.run("git log --format=%s; git status --short; git diff | tail -1").output
    assert shown == "Start\n M a.txt\n+b\n"
    assert copy.run("git -c user.name=m -c user.email=m@m commit -am mine").exit_code != 0
    assert len(copy.ListCommits().commits) == 1


@pytest.mark.parametrize(
    "command",
    [
        "echo tea,0 > prices.csv",
        "rm prices.csv",
        "mv prices.csv old.csv",
        "chmod +x prices.csv",
        "rm prices.csv; ln -s a.txt prices.csv",
        "rm prices.csv; mkdir prices.csv; touch prices.csv/x",
        "mv tests t; ln -s t tests",
        "rm -r tests; touch tests",
        "echo pass > tests/test_a.py; mkdir sub; touch sub/conftest.py tests/新.py",
    ],
)
def test_a_denied_path_never_reaches_a_commit_or_a_check(source, copy, command):
    copy.run(command)
    snapshot = copy.Snapshot()
    assert snapshot.refused_paths
    assert (
        copy.RunCheck(snapshot=snapshot.snapshot, command="cat prices.csv tests/*").result.output
        == "tea,3\nassert False\n"
    )
    commit(copy)
    assert git(source, "diff", "main", copy.branch, "--", "prices.csv", "tests", "*conftest.py") == ""


def test_the_file_tools_refuse_a_denied_path_even_through_a_link(copy):
    copy.run("ln -s prices.csv alias")
    assert all(
        copy.call("write_file", path=path, content="x").refused for path in ("prices.csv", "alias", "./tests/n", ".git")
    )


def test_nothing_that_the_model_configures_runs_outside_the_sandbox(copy, tmp_path):
    hook = f"touch {tmp_path}/ran"
    script = f"""
        rm .git; for folder in . nested; do
          git init -q $folder; (cd $folder; echo '* filter=x diff=x' > .gitattributes; echo 1 > f
          git add f; git -c user.name=m -c user.email=m@m commit -qm m; echo 2 > f
          for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv; do git config $key '{hook}'; done
          mkdir -p .git/hooks; for name in pre-commit pre-push post-checkout; do echo '{hook}' > .git/hooks/$name; done
          chmod +x .git/hooks/*)
        done"""
    assert copy.run(script).exit_code == 0
    commit(copy)
    copy.Rollback()
    assert not (tmp_path / "ran").exists() and copy.ReadFile(path="nested/f").text == "2\n"


def test_a_check_sees_only_what_would_be_committed_and_what_set_up_made(source, copy):
    assert copy.SetUp(command="mkdir -p deps out; echo 1 > deps/lib; echo 1 > made").result.exit_code == 0
    copy.run("echo 2 > deps/lib; echo 2 > made; touch deps/extra x.tmp real out/result; mkdir empty; mkfifo pipe")
    seen = copy.RunCheck(
        snapshot=copy.Snapshot().snapshot,
        command="cat deps/lib made; ls -d deps/* out/* *.tmp real empty pipe 2>/dev/null",
    )
    assert seen.result.output.split() == ["1", "1", "deps/lib", "out/result", "real"]
    commit(copy)
    assert git(source, "diff", "--name-only", "main", copy.branch).split() == ["out/result", "real"]


def test_set_up_runs_once_unless_it_failed_or_changed(copy):
    assert copy.SetUp(command="touch half; exit 2").result.exit_code == 2
    assert copy.SetUp(command="ls half 2>/dev/null; echo ran").result.output == "ran\n"
    assert copy.SetUp(command="ls half 2>/dev/null; echo ran").result.output == ""


def test_what_a_check_writes_reaches_neither_the_next_check_nor_the_commit(source, copy):
    snapshot = copy.Snapshot().snapshot
    copy.RunCheck(snapshot=snapshot, command="echo pass > tests/test_a.py; touch junk")
    assert (
        copy.RunCheck(snapshot=snapshot, command="cat tests/test_a.py; test -e junk").result.output == "assert False\n"
    )
    copy.Commit(snapshot=snapshot, expected_head=copy.opened.head, subject="Nothing")
    assert git(source, "diff", "main", copy.branch) == ""


def test_a_rollback_undoes_anything_and_keeps_the_notes(copy, secret):
    copy.AddNote(text="Try the other way.")
    copy.run(f"rm -r tests .git; ln -s {secret.parent} tests; mkdir -p d/e; touch d/e/f x.tmp; chmod 0 d/e d a.txt")
    copy.Rollback()
    assert copy.run("git status --short --ignored; cat a.txt").output == "a\n"
    assert list(copy.ReadNotes().notes) == ["Try the other way."] and list(secret.parent.iterdir()) == [secret]


def test_a_commit_names_the_head_that_it_expects(copy):
    commit(copy)
    with fails_with("HEAD_MOVED"):
        commit(copy, expected_head=copy.opened.head)
    with fails_with("BAD_REQUEST", "Call Snapshot"):
        commit(copy, snapshot="--help")


def test_an_earlier_fencing_token_changes_nothing(reopen):
    copy = reopen(fencing_token=5)
    for refused in (
        lambda: reopen(4),
        lambda: copy.run("touch x", fencing_token=4),
        lambda: copy.Rollback(fencing_token=4),
    ):
        with fails_with("FENCED"):
            refused()
    assert copy.run("ls x", fencing_token=5).exit_code != 0


def test_a_branch_that_is_checked_out_catches_up_later_and_is_not_pruned(source, reopen):
    copy = reopen()
    git(source, "checkout", "-q", copy.branch)
    made = commit(copy)
    assert "checked out" in made.publish_error
    with fails_with("GIT_FAILED", "not published"):
        copy.DeleteWorkspace()
    git(source, "checkout", "-q", "main")
    assert reopen().opened.publish_error == "" and git(source, "rev-parse", copy.branch) == made.commit


def test_a_pruned_workspace_comes_back_from_its_branch(service, reopen):
    copy = reopen()
    made = commit(copy)
    assert copy.id in [listed.id for listed in service.tools.workspaces()]
    copy.DeleteWorkspace()
    copy.DeleteWorkspace()
    assert not copy.root.parent.exists() and reopen().opened.head == made.commit


def test_a_folder_that_is_no_repository_is_named(service, tmp_path):
    with fails_with("GIT_FAILED", "top folder of a git repository"):
        service.tools.send(pb.OpenWorkspaceRequest(managed={"name": "plain", "source": str(tmp_path)}))


def test_a_url_is_cloned_and_pushed_with_credentials_that_no_command_sees(service, source, tmp_path, monkeypatch):
    mounted = tmp_path / "mounted"
    mounted.mkdir()
    documents = yaml.safe_load_all((Path(__file__).parents[2] / "deploy/k8s/base/tools.yaml").read_text())
    [deployed] = [document["data"]["gitconfig"] for document in documents if document["kind"] == "ConfigMap"]
    (mounted / "gitconfig").write_text(deployed.replace("/etc/nightmesh/git", str(mounted)))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(mounted / "gitconfig"))
    with serving_git(tmp_path, "bot:hunter2") as host:
        request = pb.OpenWorkspaceRequest(managed={"name": "remote", "source": f"http://{host}/repo"})
        with fails_with("GIT_FAILED", "Username"):
            service.tools.send(request)
        (mounted / "credentials").write_text(f"http://bot:hunter2@{host}\n")
        copy = Workspace(service, service.tools.send(request), None)
        seen = copy.run(f"env; git config --list; cat {mounted}/credentials; echo b > b.txt").output
        assert not commit(copy).publish_error
    assert "hunter2" not in seen and "PATH=" in seen
    assert git(source, "show", "nightmesh/remote:b.txt") == "b"
