"""$SETUP_DIR: what set-up installs outside the tree. Only set-up can write it, and every later command reads it."""

import shutil
from pathlib import Path

from nightmesh_tools.workspaces.removal import remove_tree


class SetupFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._venv = path / "venv"
        self._go_builds = path / "go-build"

    def start_afresh(self, cargo_config: str) -> None:
        remove_tree(self.path)
        self.path.mkdir()
        if cargo_config:
            (self.path / "cargo").mkdir()
            (self.path / "cargo/config.toml").write_text(cargo_config, encoding="utf-8")

    def program_folders(self) -> list[Path]:
        return [self._venv / "bin", self.path / "bin"]

    def variables_for_setup(self) -> dict[str, str]:
        built = {"GOCACHE": str(self._go_builds), "UV_PYTHON_INSTALL_DIR": str(self.path / "python")}
        return self._always() | self._downloads() | built

    def variables_for_commands(self, *, network: bool) -> dict[str, str]:
        variables = self._always()
        if self._venv.exists():
            variables |= {"VIRTUAL_ENV": str(self._venv), "UV_PROJECT_ENVIRONMENT": str(self._venv), "UV_NO_SYNC": "1"}
        # With the network a command may add dependencies, so it downloads into its own folder, which it can write.
        if not network:
            variables |= self._downloads() | {"GOPROXY": "off", "CARGO_NET_OFFLINE": "true", "UV_OFFLINE": "1"}
        return variables

    @property
    def has_cargo_config(self) -> bool:
        return (self.path / "cargo/config.toml").exists()

    @property
    def has_go_builds(self) -> bool:
        return self._go_builds.is_dir() and not self._go_builds.is_symlink()

    def copy_go_cache(self, home: Path) -> None:
        """Go needs a cache that it can write, and with an empty one it compiles its standard library again."""

        def link_or_copy(source: str, target: str) -> None:
            if source.endswith("-d"):  # named by its content, and so never written again
                Path(target).symlink_to(source)
            else:
                shutil.copyfile(source, target)

        def special_files(folder: str, names: list[str]) -> list[str]:
            return [name for name in names if Path(folder, name).is_fifo() or Path(folder, name).is_socket()]

        cache = home / ".cache/go-build"
        shutil.copytree(self._go_builds, cache, symlinks=True, ignore=special_files, copy_function=link_or_copy)

    def _always(self) -> dict[str, str]:
        # Yarn's Plug'n'Play loads packages straight from its cache.
        return {"SETUP_DIR": str(self.path), "YARN_GLOBAL_FOLDER": str(self.path / "yarn")}

    def _downloads(self) -> dict[str, str]:
        return {
            "GOMODCACHE": str(self.path / "go/pkg/mod"),
            "GOPATH": str(self.path / "go"),
            "CARGO_HOME": str(self.path / "cargo"),
            "COREPACK_HOME": str(self.path / "corepack"),
        }
