import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from nightmesh import MeshError


def unavailable(why):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


@contextmanager
def fails_with(reason, match=None):
    with pytest.raises(MeshError, match=match) as caught:
        yield caught
    assert caught.value.reason == reason, caught.value


@contextmanager
def running(argv, log, **options):
    with log.open("wb") as output, subprocess.Popen(argv, stdout=output, stderr=output, **options) as process:
        try:
            yield process
        finally:
            process.kill()
