"""Any repository that git can work in, and what the user does with the branch afterwards."""

import subprocess

import pytest

from nightmesh.testing.git import git, make_repository, write_files
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.git.branch import Branch
from nightmesh_tools.git.submodules import resolved_url
from nightmesh_tools.git.worktree import Worktree
from nightmesh_tools.settings import ToolsSettings
from nightmesh_tools.workspaces import managed
from nightmesh_tools.workspaces.registry import Workspaces
from tests.support.git_server import serving_git
from tests.support.helpers import fails_with

pytestmark = pytest.mark.slow

LINES = "".join(f"{number}\n" for number in range(20))
LOCAL_SUBMODULES = ("-c", "protocol.file.allow=always", "submodule", "--quiet")


class Copy:
    """A managed workspace with no server or sandbox around it."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.root = workspace.root
        self.opened = managed.open_copy(workspace)

    def run(self, command):
        return subprocess.check_output(command, shell=True, cwd=self.root, text=True)

    def snapshot(self):
        return managed.snapshot(self.workspace, None)

    def commit(self, command, subject="Work"):
        self.run(command)
        request = pb.CommitRequest(
            snapshot=self.snapshot().snapshot,
            expected_head=Branch(self.workspace).head,
            subject=subject,
            trailers={"Nightmesh-Run": "night"},
        )
        return managed.commit(self.workspace, request)


@pytest.fixture
def open_copy(tmp_path):
    async def open_it(source, owner="", home="home"):
        workspaces = Workspaces(ToolsSettings(home=tmp_path / home, workspace_roots=[tmp_path]))
        request = pb.OpenWorkspaceRequest(managed={"name": "night", "source": str(source), "owner": owner})
        async with workspaces.opening(request) as workspace:
            return Copy(workspace)

    return open_it


@pytest.fixture
def source(tmp_path):
    return make_repository(tmp_path / "repo", {"a.txt": LINES, "docs/b.txt": "b\n"})


def user_commits(repository, files):
    write_files(repository, files)
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "The user's")
    return git(repository, "rev-parse", "HEAD")


def cloned(*options):
    def clone(source):
        git(source, "config", "uploadpack.allowFilter", "true")
        git(source.parent, "clone", "-q", *options, source.as_uri(), "clone")
        return source.parent / "clone"

    return clone


def after(*arguments, at="repo"):
    def prepare(source):
        git(source, *arguments)
        return source.parent / at

    return prepare


def with_sha256(source):
    git(source.parent, "init", "-q", "--object-format=sha256", "sha")
    user_commits(source.parent / "sha", {"a.txt": "a\n", "docs/b.txt": "new\n"})
    git(source.parent / "sha", "tag", "v1")
    return source.parent / "sha"


LAYOUTS = {
    "blobless": cloned("--filter=blob:none"),
    "treeless": cloned("--filter=tree:0"),
    "sparse": cloned("--filter=blob:none", "--sparse"),
    "shallow": cloned("--depth=1"),
    "shallow and blobless": cloned("--depth=1", "--filter=blob:none"),
    "bare": cloned("--bare"),
    "sha256": with_sha256,
    "detached": after("checkout", "-q", "--detach"),
    "linked worktree": after("worktree", "add", "-q", "../linked", at="linked"),
    "branch called nightmesh": after("checkout", "-qb", "nightmesh"),
    "branch inside the run's": after("branch", "nightmesh/night/old"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_work_is_published_on_top_of_the_users_head(source, open_copy, layout):
    user_commits(source, {"a.txt": "half\n", "docs/b.txt": "half\n"})
    user_commits(source, {"a.txt": "a\n", "docs/b.txt": "new\n"})
    git(source, "tag", "-a", "v1", "-m", "One")
    source = LAYOUTS[layout](source)
    copy = await open_copy(source)
    assert copy.run("cat docs/b.txt; git describe --tags; git status --short") == "new\nv1\n"
    copy.run("touch made")
    Worktree(copy.workspace).record_set_up("touch made")
    made = copy.commit("echo two >> a.txt")
    assert not made.publish_error
    assert git(source, "show", f"{copy.opened.branch}:a.txt") == "a\ntwo"
    assert git(source, "rev-parse", f"{copy.opened.branch}~") == git(source, "rev-parse", "HEAD")
    assert copy.opened.branch == ("nightmesh-night" if "branch" in layout else "nightmesh/night")
    listed = Branch(copy.workspace).list_commits(pb.ListCommitsRequest(after=copy.opened.base))
    assert [commit.id for commit in listed.commits] == [made.commit]
    for home in ("home", "after a prune"):
        reopened = (await open_copy(source, home=home)).opened
        assert (reopened.head, reopened.branch) == (made.commit, copy.opened.branch)
    if layout != "bare":
        git(source, "merge", "-q", "--squash", copy.opened.branch)
        head = user_commits(source, {"c": "c"})
        second = await open_copy(source)
        assert (second.opened.head, second.opened.publish_error, second.run("cat c")) == (head, "", "c")


async def test_a_branch_of_the_users_own_is_not_taken_for_the_runs(source, open_copy):
    git(source, "branch", "nightmesh")
    git(source, "branch", "nightmesh-night")
    assert (await open_copy(source)).opened.branch == "nightmesh-night-2"


@pytest.mark.parametrize("home", ["home", "another replica"])
async def test_two_owners_of_a_name_share_no_branch(source, open_copy, home):
    ada = await open_copy(source, "ada")
    if home != "home":
        ada.commit("touch ada")
    bo = await open_copy(source, "bo", home)
    assert not bo.commit("touch bo").publish_error
    assert not ada.commit("touch ada").publish_error
    assert git(source, "diff", "--name-only", "main", "nightmesh/night") == "ada"
    assert git(source, "diff", "--name-only", "main", bo.opened.branch) == "bo"


@pytest.fixture
def with_submodules(source, tmp_path):
    make_repository(tmp_path / "inner", {"deep.txt": "deep\n"})
    library = make_repository(tmp_path / "library", {"lib.txt": "lib\n"})
    git(library, *LOCAL_SUBMODULES, "add", "../inner", "inner")
    git(library, "commit", "-qm", "Add inner")
    git(source, *LOCAL_SUBMODULES, "add", "../library", "vendor/lib")
    git(source, *LOCAL_SUBMODULES, "update", "--init", "--recursive")
    git(source, "commit", "-qm", "Add the library")
    return source


@pytest.mark.parametrize(
    "harm",
    [
        "echo x > vendor/lib/lib.txt; touch vendor/lib/inner/new",
        "rm -r vendor",
        "rm -r vendor/lib; ln -s {outside} vendor/lib",
        "rm -r vendor; ln -s {outside} vendor",
    ],
)
async def test_submodules_are_there_to_read_and_never_change(with_submodules, open_copy, tmp_path, harm):
    outside = tmp_path / "outside/lib"
    outside.mkdir(parents=True)
    copy = await open_copy(with_submodules)
    copy.run("touch vendor/lib/built")
    Worktree(copy.workspace).record_set_up("build")
    assert not copy.snapshot().refused_paths
    copy.run(harm.format(outside=outside.parent))
    assert copy.snapshot().refused_paths
    copy.commit("echo two >> a.txt")
    assert git(with_submodules, "diff", "--name-only", "main", "nightmesh/night") == "a.txt"
    seen = copy.run("cd vendor/lib; cat lib.txt inner/* built; git log -1 --format=%s")
    assert seen == "lib\ndeep\nAdd inner\n"
    assert list(outside.parent.rglob("*")) == [outside]
    with fails_with("WRITE_DENIED", "submodule vendor/lib"):
        copy.workspace.check_writable(copy.root.joinpath("vendor/lib/lib.txt").relative_to(copy.root))


async def test_a_submodule_that_the_user_has_not_checked_out_is_empty_until_they_do(with_submodules, open_copy):
    clone = cloned()(with_submodules)
    copy = await open_copy(clone)
    copy.commit("echo two >> a.txt; rmdir vendor/lib; mkdir vendor/lib")
    assert git(clone, "diff", "--name-only", "main", "nightmesh/night") == "a.txt"
    git(clone, "config", "submodule.vendor/lib.url", str(with_submodules / "vendor/lib"))
    git(clone, *LOCAL_SUBMODULES, "update", "--init")
    managed.rollback((await open_copy(clone)).workspace, None)
    assert copy.run("cat vendor/lib/lib.txt") == "lib\n"


async def test_a_urls_submodules_are_fetched_for_the_operator_alone(with_submodules, open_copy, tmp_path, monkeypatch):
    settings = tmp_path / "gitconfig"
    settings.write_text(f"[credential]\nhelper = store --file {tmp_path}/credentials\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    with serving_git(tmp_path, "bot:secret") as host:
        (tmp_path / "credentials").write_text(f"http://bot:secret@{host}\n")
        assert (await open_copy(f"http://{host}/repo")).run("cat vendor/lib/inner/*") == "deep\n"
        assert (await open_copy(f"http://{host}/repo", "ada")).run("ls -A vendor/lib") == ""
    assert resolved_url("git@example.com:team/app.git", "../lib.git") == "git@example.com:team/lib.git"


async def test_line_endings_are_converted_as_git_would_and_set_up_is_not(source, open_copy):
    user_commits(source, {"old.txt": "committed\r\nearlier\r\n", "run.bat": "one\n"})
    write_files(source, {".gitattributes": "* text\n*.bat eol=crlf\n"})
    git(source, "add", ".gitattributes")
    git(source, "commit", "-qm", "Attributes")
    copy = await open_copy(source)
    copy.run(r"printf 'x\r\n' > made")
    Worktree(copy.workspace).record_set_up("make")
    copy.run("touch old.txt; rm made")
    assert not copy.snapshot().changed_paths
    copy.commit("echo two >> run.bat")
    assert (copy.root / "run.bat").read_bytes() == b"one\r\ntwo\r\n"
    assert (copy.root / "made").read_bytes() == b"x\r\n"
    assert git(source, "diff", "--numstat", "main", "nightmesh/night") == "1\t0\trun.bat"
    assert git(source, "cat-file", "-s", "nightmesh/night:run.bat") == "8"


async def test_the_users_autocrlf_and_excludes_apply_and_their_filters_do_not(source, open_copy):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    user_commits(source, {"big.bin": pointer, ".gitattributes": "*.bin filter=lfs -text\n"})
    for name, value in {"core.autocrlf": "true", "filter.lfs.required": "true", "filter.lfs.clean": "false"}.items():
        git(source, "config", name, value)
    write_files(source, {".git/info/exclude": "*.log\n"})
    copy = await open_copy(source)
    copy.commit(r"printf 'x\r\n' > new.txt; touch big.bin out.log")
    assert git(source, "diff", "--name-only", "main", "nightmesh/night") == "new.txt"
    assert git(source, "cat-file", "-s", "nightmesh/night:new.txt") == "2"
    assert copy.run("cat big.bin") == pointer


async def test_escape_codes_never_reach_a_subject(source, open_copy):
    copy = await open_copy(source)
    copy.commit("true", "F1: \x1b[1;31mred\x1b[0m \x1b]0;title\x07and \x1b]8;;u\x1b\\plain\x9b2J\x08\u202e \x1b[3")
    assert git(source, "log", "-1", "--format=%s", "nightmesh/night") == "F1: red and plain"


MERGES = {
    "fast-forward": [("merge", "-q", "nightmesh/night")],
    "merge and delete": [("merge", "-q", "--no-ff", "nightmesh/night"), ("branch", "-qd", "nightmesh/night")],
    "squash": [("merge", "-q", "--squash", "nightmesh/night"), ("commit", "-qm", "Squashed")],
    "squash and edit": [("merge", "-q", "--squash", "nightmesh/night"), ("rm", "-qf", "c"), ("commit", "--no-edit")],
    "rebase": [("cherry-pick", "main..nightmesh/night")],
    "discard": [("branch", "-qD", "nightmesh/night")],
}


@pytest.mark.parametrize("home", ["home", "after a prune"])
@pytest.mark.parametrize("merge", MERGES)
async def test_a_second_night_starts_from_the_users_new_head(source, open_copy, merge, home):
    copy = await open_copy(source)
    Worktree(copy.workspace).record_set_up("install")
    copy.commit("echo night >> a.txt")
    copy.commit("touch c")
    if merge != "fast-forward":
        user_commits(source, {"a.txt": "first\n" + LINES})
    for command in MERGES[merge]:
        git(source, *command)
    head = user_commits(source, {"a.txt": "rewritten\n"})
    copy = await open_copy(source, home=home)
    assert (copy.opened.head, copy.opened.base, copy.opened.publish_error) == (head, head, "")
    assert copy.run("cat a.txt") == "rewritten\n"
    assert not Worktree(copy.workspace).read_set_up().command
    assert not copy.commit("touch d").publish_error
    assert git(source, "rev-parse", "nightmesh/night~") == head


async def test_work_that_is_not_wholly_merged_is_never_dropped(source, open_copy):
    copy = await open_copy(source)
    copy.commit("echo night >> a.txt")
    tip = copy.commit("touch c").commit
    git(source, "checkout", "-q", "nightmesh/night")
    assert (await open_copy(source)).opened.head == tip
    git(source, "checkout", "-q", "main")
    user_commits(source, {"other": ""})
    git(source, "cherry-pick", "-x", tip)
    assert (await open_copy(source)).opened.head == tip == git(source, "rev-parse", "nightmesh/night")


async def test_commits_that_could_not_be_published_outlive_the_branch(source, open_copy):
    copy = await open_copy(source)
    git(source, "checkout", "-q", "nightmesh/night")
    made = copy.commit("touch c")
    git(source, "checkout", "-q", "main")
    git(source, "branch", "-qD", "nightmesh/night")
    assert (await open_copy(source)).opened.head == made.commit == git(source, "rev-parse", "nightmesh/night")


async def test_a_branch_with_no_work_follows_an_amended_head(source, open_copy):
    await open_copy(source)
    git(source, "commit", "-q", "--amend", "-m", "Amended")
    assert (await open_copy(source)).opened.head == git(source, "rev-parse", "main")
    assert git(source, "rev-parse", "nightmesh/night") == git(source, "rev-parse", "main")
