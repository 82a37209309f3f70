"""Rust crates and workspaces."""

from pathlib import Path

from nightmesh.tasks.projects.project import Project, Recipe, installation, missing

MANIFESTS = ("Cargo.toml", "Cargo.lock")


def recipe(project: Project) -> Recipe:
    found = Recipe(manifests=project.paths(*MANIFESTS))
    if not (project.has("Cargo.toml") or project.checks_run("cargo|rustc")):
        return found
    # This is the toolchain itself, and not rustup's ~/.cargo, which holds credentials.
    if root := project.output_of("rustc", "--print", "sysroot", RUSTUP_AUTO_INSTALL="0"):
        found.toolchains = installation(Path(root))
    else:
        found.notes.append(missing("rustc"))
    if project.has("Cargo.toml"):
        # Nothing is built here. Cargo goes by files' times, so a kept build could stand in for changed code.
        found.setup.append("cargo fetch")
        found.test = "cargo test --workspace" if "workspace" in project.document("Cargo.toml") else "cargo test"
    return found
