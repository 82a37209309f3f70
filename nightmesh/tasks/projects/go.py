"""Go modules."""

from pathlib import Path

from nightmesh.tasks.projects.project import Project, Recipe, installation, missing

MANIFESTS = ("go.mod", "go.sum", "go.work")


def recipe(project: Project) -> Recipe:
    found = Recipe(manifests=project.paths(*MANIFESTS))
    if not (found.manifests or project.checks_run("go|gofmt")):
        return found
    # If the project needs a newer Go, it is set-up that downloads it.
    if root := project.output_of("go", "env", "GOROOT", GOTOOLCHAIN="local"):
        found.toolchains = _toolchain(Path(root))
    else:
        found.notes.append(missing("go"))
    if not found.manifests:
        return found
    packages = "./..." if project.has("go.mod") else "$(go list -m -f '{{.Dir}}/...')"
    if not project.has("vendor/modules.txt"):
        found.setup.append("go mod download")
    found.setup.append(
        f"go test -exec true {packages} || true  # only compiles, so that checks start from a warm cache"
    )
    found.test = f"go test {packages}"
    return found


def _toolchain(root: Path) -> list[Path]:
    if root.is_relative_to("/usr"):  # it is shown already, and /usr/local/go/bin is on no default PATH
        return [root]
    # conda keeps the programs beside GOROOT, and links to them.
    return [*installation(root), *(path.resolve() for path in sorted(root.glob("bin/*")) if path.is_symlink())]
