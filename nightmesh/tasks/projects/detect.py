"""One recipe for a whole repository, from those of its languages."""

import hashlib
import re
import shlex
from dataclasses import replace
from pathlib import Path

from nightmesh.tasks.projects import go, node, python, rust
from nightmesh.tasks.projects.project import Project, Recipe

LANGUAGES = (python, node, go, rust)
# A repository's own settings must not make git start a program.
GIT = ("git", "-c", "core.fsmonitor=false", "--no-optional-locks")


def detect(repository: Path, checks: list[str]) -> Recipe:
    project = _project(repository.resolve(), checks)
    whole = Recipe()
    tests = []
    for language in LANGUAGES:
        part = project.part_with(*language.MANIFESTS)
        found: Recipe = language.recipe(part)
        if part.folder != project.folder:
            enter = f"cd {shlex.quote(part.folder.name)}"
            found.setup = [enter, *found.setup, "cd .."] if found.setup else []
            found.test = f"({enter} && {found.test})" if found.test else ""
        whole.setup += found.setup
        whole.toolchains += [path for path in found.toolchains if path not in whole.toolchains]
        whole.manifests += found.manifests
        whole.notes += found.notes
        tests.append(found.test)
    whole.test = " && ".join(filter(None, tests)) or _make_target(project)
    if whole.setup:
        whole.setup[:0] = [_fingerprint(whole), "set -e"]
    if not project.ask(*GIT, "rev-parse", "--verify", "--quiet", "HEAD"):
        whole.notes.append("The repository has no commit yet, and a run starts from the last one.")
    elif project.ask(*GIT, "status", "--porcelain", "--untracked-files=no"):
        whole.notes.append("The repository has uncommitted changes. A run starts from the last commit, without them.")
    return whole


def _project(folder: Path, checks: list[str]) -> Project:
    project = Project(folder, frozenset(), "\n".join(checks))
    listing = project.ask(*GIT, "ls-files", "-z") or project.ask(*GIT, "ls-files", "-z", "-o", "--exclude-standard")
    project = replace(project, files=frozenset(filter(None, listing.split("\0"))))
    # A check that goes through make or a script needs whatever those run.
    scripts = [word.removeprefix("./") for word in re.findall(r"[\w./-]+\.sh\b", project.checks)]
    if project.checks_run("make") or _make_target(project):
        scripts.append("Makefile")
    return replace(project, checks="\n".join([project.checks, *map(project.text, scripts)]))


def _make_target(project: Project) -> str:
    targets = re.findall(r"^(test|check) *:(?!=)", project.text("Makefile"), re.MULTILINE)
    return next((f"make {target}" for target in ("test", "check") if target in targets), "")


def _fingerprint(recipe: Recipe) -> str:
    """A run repeats its set-up only when the command's text changes, so the text must change with what it installs."""
    digest = hashlib.sha256(repr(recipe.toolchains).encode())
    for path in filter(Path.is_file, recipe.manifests):
        digest.update(path.read_bytes())
    return f"# Version {digest.hexdigest()[:8]} of the dependencies. Any change to this text runs it again."
