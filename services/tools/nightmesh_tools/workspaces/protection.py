"""Which changes a policy forbids.

`deny_write` forbids every change. `protect` keeps the last commit's files as they are, and lets tests and
their data be added, unless the new file could change how the tests that are there run.
"""

import fnmatch
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from nightmesh.v1 import tools_pb2 as pb


def _any_of(globs: str) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(glob) for glob in globs.split()))


JAVASCRIPT = frozenset({".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"})
C = frozenset({".c", ".cc", ".cpp", ".cxx"})
SHELL = frozenset({".sh", ".bash", ".zsh", ".bats"})
JVM = frozenset({".java", ".kt", ".scala", ".groovy"})
# These are found by name on a search path, so a helper beside the tests can stand in for the project's own code.
IMPORTED_BY_NAME = JVM | {".py", ".rb", ".go", ".h", ".hpp"}
# In one folder, two names that differ only by suffixes of one group are the same module. A folder has no suffix.
MODULE_SUFFIXES = ({".py"}, JAVASCRIPT, {".rs"})
PACKAGE_FILES = _any_of("__init__.py index.[jt]s index.[jt]sx index.[cm][jt]s mod.rs main.rs")

TEST_NAMES = (
    ({".py"}, _any_of("test_* *_test *_tests test tests")),
    (JAVASCRIPT, _any_of("*.test *.spec *.test-d *.cy *[-_]test *[-_]spec test-* test_* test")),
    ({".go"}, _any_of("*_test")),
    ({".rs"}, _any_of("test_* *_test *_tests tests")),
    (JVM, _any_of("Test[A-Z]* *Test *Tests *TestCase *[a-z]IT *Spec")),
    ({".rb"}, _any_of("test_* *_test *_spec")),
    (C | SHELL, _any_of("test[-_]* *[-_.]test *[-_]tests *_unittest *_spec")),
    ({".bats"}, _any_of("*")),
)
TEST_FOLDERS = _any_of(
    "test tests Tests spec specs t e2e __tests__ __snapshots__ __fixtures__ testdata test[-_]data testFixtures"
    " *[-_]tests unittests integrationTest androidTest"
)
DATA_FOLDERS = _any_of("data testdata test[-_]data fixtures __fixtures__ golden snapshots __snapshots__")

RUNNER_FILES = _any_of(
    # Python
    "conftest.* pytest.ini pytest.toml tox.ini setup.cfg setup.py pyproject.toml noxfile.py __main__.py"
    " sitecustomize* usercustomize* *.pth *.py[cod] *.so"
    # JavaScript
    " package.json [jt]sconfig*.json *.config.[jt]s *.config.[cm][jt]s jest.* vitest.* karma.conf.* mocha.opts"
    " jasmine.json jasmine.mjs bunfig.toml deno.json* setuptests.* setup.[jt]s setup.[cm][jt]s"
    " globalsetup.* global-setup.* test-setup.* *.node"
    # Go, Rust and the JVM
    " go.mod go.work cargo.toml build.rs rust-toolchain* pom.xml *.gradle *.gradle.kts testng.xml"
    " junit-platform.properties module-info.java *.class"
    # Ruby, C and shell
    " spec_helper.* rails_helper.* test_helper.* rakefile gemfile makefile makefile.* gnumakefile *.mk"
    " cmakelists.txt *.cmake meson.build setup_suite.bash"
)
RUNNER_FOLDERS = _any_of(
    "__mocks__ __pycache__ node_modules site-packages *.dist-info *.egg-info meta-inf mockito-extensions"
)
PLACEHOLDERS = (".gitkeep", ".keep")
GO_TEST_MAIN = re.compile(rb"^\s*func\s+TestMain\s*\(", re.MULTILINE)


def is_test_path(path: str) -> bool:
    """Whether a path from the repository's root is a test or belongs to tests, going by its name and folders."""
    file = PurePosixPath(path)
    return _has_test_name(file) or file.name == "conftest.py" or _is_in(TEST_FOLDERS, file)


@dataclass(frozen=True)
class Protection:
    policy: pb.Policy
    committed_files: Callable[[], Collection[str]]  # called at most once, and only for a path under `protect`

    def refusal(self, path: str, content: Callable[[], bytes]) -> str | None:
        """Why `path` may not be written or removed, as the end of a sentence that starts with it."""
        if self._denied.match_file(path):
            return "is protected"
        if not self.protects(path):
            return None
        file = PurePosixPath(path)
        if any(str(place).casefold() in self._committed for place in (file, *file.parents)):
            return "is protected"
        if _configures_a_runner(file, content):
            return "is protected, as it would change how the tests run"
        if not _is_test_or_data(file):
            return "is protected, and only tests and their data can be added there"
        if shadowed := self._shadowed_by(file):
            return f"is protected, as it would hide {shadowed}"
        return None

    def protects(self, path: str) -> bool:
        return self._protected.match_file(path)

    @cached_property
    def _denied(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.policy.deny_write)

    @cached_property
    def _protected(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.policy.protect)

    @cached_property
    def _committed(self) -> dict[str, str]:
        """Keyed without case, since the user may check the branch out where case does not count."""
        return {path.casefold(): path for path in self.committed_files()}

    def _shadowed_by(self, file: PurePosixPath) -> str | None:
        # Maven and Gradle put the tests' resources before the project's own.
        rivals = [re.sub(r"(^|/)src/test/", r"\1src/main/", str(file))]
        module = file.parent if PACKAGE_FILES.match(file.name) else file.with_suffix("")
        for suffixes in MODULE_SUFFIXES:
            if file.suffix in suffixes:
                stems = (str(module), f"{module}/__init__", f"{module}/index", f"{module}/mod")
                rivals += [stem + suffix for stem in stems for suffix in sorted(suffixes)]
        return next(
            (self._committed[rival.casefold()] for rival in rivals if rival.casefold() in self._committed), None
        )


def _has_test_name(file: PurePosixPath) -> bool:
    return any(file.suffix in suffixes and stems.match(file.stem) for suffixes, stems in TEST_NAMES)


def _is_in(folders: re.Pattern[str], file: PurePosixPath) -> bool:
    return any(folders.match(folder) for folder in file.parent.parts)


def _is_test_or_data(file: PurePosixPath) -> bool:
    if _has_test_name(file):
        return True
    if not _is_in(TEST_FOLDERS, file):
        return False
    return file.suffix not in IMPORTED_BY_NAME or file.name == "__init__.py" or _is_in(DATA_FOLDERS, file)


def _configures_a_runner(file: PurePosixPath, content: Callable[[], bytes]) -> bool:
    if file.name == "__init__.py" and content().strip():
        return True
    if file.name.endswith("_test.go") and GO_TEST_MAIN.search(content()):
        return True
    if any(part.startswith(".") and part not in PLACEHOLDERS for part in file.parts):
        return True
    lowered = PurePosixPath(str(file).lower())
    return bool(RUNNER_FILES.match(lowered.name)) or _is_in(RUNNER_FOLDERS, lowered)
