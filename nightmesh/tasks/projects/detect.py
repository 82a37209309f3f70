"""One recipe for a whole repository, from those of its languages."""

import hashlib
import re
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nightmesh.tasks.projects import go, node, python, rust
from nightmesh.tasks.projects.project import Project, Recipe, single_program

LANGUAGES = (python, node, go, rust)
# These come with a language's toolchain. What PATH leads to may be only a version manager's stand-in.
LANGUAGE_PROGRAMS = {"python", "python3", "pip", "node", "npm", "npx", "go", "gofmt", "cargo", "rustc", "rustfmt"}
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
    whole.toolchains += _other_programs(checks, whole.toolchains)
    whole.test = " && ".join(filter(None, tests)) or _make_target(project)
    if whole.setup:
        whole.setup[:0] = [_fingerprint(whole), "set -e"]
    if not project.output_of(*GIT, "rev-parse", "--verify", "--quiet", "HEAD"):
        whole.notes.append("The repository has no commit yet, and a run starts from the last one.")
    elif project.output_of(*GIT, "status", "--porcelain", "--untracked-files=no"):
        whole.notes.append("The repository has uncommitted changes. A run starts from the last commit, without them.")
    return whole


def _project(folder: Path, checks: list[str]) -> Project:
    project = Project(folder, frozenset(), "\n".join(checks))
    listing = project.output_of(*GIT, "ls-files", "-z") or project.output_of(
        *GIT, "ls-files", "-z", "-o", "--exclude-standard"
    )
    project = replace(project, files=frozenset(filter(None, listing.split("\0"))))
    # A check that goes through make or a script needs whatever those run.
    scripts = [word.removeprefix("./") for word in re.findall(r"[\w./-]+\.sh\b", project.checks)]
    if project.checks_run("make") or _make_target(project):
        scripts.append("Makefile")
    return replace(project, checks="\n".join([project.checks, *map(project.text, scripts)]))


def _other_programs(checks: list[str], toolchains: list[Path]) -> list[Path]:
    """Programs that the checks start, such as `just` or `bun`, which need no file but their own."""
    names = {name for check in checks for name in re.findall(r"(?:^|[;&|(\n])\s*([\w.+-]+)(?![\w./=+-])", check)}
    programs = [path for name in sorted(names - LANGUAGE_PROGRAMS) for path in single_program(name)]
    unseen = [path for path in programs if not any(path.is_relative_to(folder) for folder in toolchains)]
    return [path for path in unseen if "shims" not in path.parts and _runs_alone(path)]


def _runs_alone(program: Path) -> bool:
    with suppress(OSError), program.open("rb") as file:
        return bool(re.match(rb"\x7fELF|#! ?/(usr|bin)/", file.read(16)))
    return False


def _make_target(project: Project) -> str:
    targets = re.findall(r"^(test|check) *:(?!=)", project.text("Makefile"), re.MULTILINE)
    return next((f"make {target}" for target in ("test", "check") if target in targets), "")


def _fingerprint(recipe: Recipe) -> str:
    """A run repeats its set-up only when the command's text changes, so the text must change with what it installs."""
    digest = hashlib.sha256(repr(recipe.toolchains).encode())
    for path in filter(Path.is_file, recipe.manifests):
        digest.update(path.read_bytes())
    return f"# Version {digest.hexdigest()[:8]} of the dependencies. Any change to this text runs it again."
