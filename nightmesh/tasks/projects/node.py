"""Node projects, with npm, pnpm or Yarn."""

import re
import shlex
from pathlib import Path

from nightmesh.tasks.projects.project import Project, Recipe, installation, missing

MANIFESTS = ("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock")
DEPENDENCY_KEYS = ("dependencies", "devDependencies", "optionalDependencies", "workspaces")
PNPM_BY_LOCKFILE = {"5": "7", "6": "8"}
INSTALL_TOOL = 'npm install --global --prefix "$SETUP_DIR" --no-audit --no-fund'


def recipe(project: Project) -> Recipe:
    package = project.document("package.json")
    scripts = package.get("scripts") or {}
    script = str(scripts.get("test", ""))
    has_tests = bool(script) and "no test specified" not in script
    has_plain_tests = any(re.search(r"\.test\.[cm]?js$|^test/.*\.[cm]?js$", file) for file in project.files)
    if not (has_tests or (package and has_plain_tests) or project.checks_run("node|npm|npx|pnpm|yarn")):
        return Recipe()
    found = Recipe(manifests=project.paths(*MANIFESTS))
    if program := project.output_of("node", "--print", "process.execPath"):
        path = Path(program)
        found.toolchains = installation(path.parents[1]) if path.parent.name == "bin" else installation(path)
    else:
        found.notes.append(missing("node"))
    manager, found.setup = _installing(project, str(package.get("packageManager", "")))
    if manager == "npm" and not any(package.get(key) for key in DEPENDENCY_KEYS):
        found.setup = []
    if has_tests and manager == "npm" and "posttest" in scripts:
        # What follows the tests, such as an audit or an upload of coverage, usually needs the network.
        found.test = "npm run --if-present pretest && CI=true npm test --ignore-scripts"
    elif has_tests:
        found.test = f"CI=true {manager} test"  # without CI, many runners wait for changes
    elif package and has_plain_tests:
        found.test = "node --test"
    return found


def _installing(project: Project, pinned: str) -> tuple[str, list[str]]:
    """The package manager, and the commands that install the dependencies with it."""
    name, _, version = pinned.partition("+")[0].partition("@")
    if name == "pnpm" or project.has("pnpm-lock.yaml"):
        lockfile = re.match(r"lockfileVersion: '?(\d+)", project.text("pnpm-lock.yaml"))
        version = version if name == "pnpm" else PNPM_BY_LOCKFILE.get(lockfile[1] if lockfile else "", "10")
        return "pnpm", [f"{INSTALL_TOOL} {shlex.quote(f'pnpm@{version}')}", "CI=true pnpm install"]
    if name == "yarn" and not version.startswith("1."):
        tool = shlex.quote(f"@yarnpkg/cli-dist@{version}")
        return "yarn", [f"{INSTALL_TOOL} {tool}", "yarn install"]
    if name == "yarn" or project.has("yarn.lock"):
        return "yarn", [f"{INSTALL_TOOL} yarn@1", "yarn install"]
    if project.has("package-lock.json", "npm-shrinkwrap.json"):
        return "npm", ["npm ci --no-audit --no-fund"]
    return "npm", ["npm install --no-package-lock --no-audit --no-fund"]
