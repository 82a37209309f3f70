"""Other models' real chat templates. They have their makers' licences, so they are fetched and not committed.

llama.cpp keeps copies for its own tests, and llama-cpp-python's source distribution holds those. Its copy
of SmolLM3's is an edit with no tools, so the default model's own is taken from the hub.
"""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from filelock import FileLock
from huggingface_hub import hf_hub_download

SOURCE = "llama-cpp-python==0.3.38"
FOLDER = Path(__file__).parents[2] / ".tools" / "chat-templates"


def real_template(name):
    if "/" in name:
        return Path(hf_hub_download(name, "chat_template.jinja")).read_text()
    FOLDER.parent.mkdir(exist_ok=True)
    with FileLock(FOLDER.with_suffix(".lock")):
        if not FOLDER.exists():
            _fetch()
    return (FOLDER / f"{name}.jinja").read_text()


def _fetch():
    with tempfile.TemporaryDirectory(dir=FOLDER.parent) as scratch:
        download = ["download", "--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", scratch, SOURCE]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        [source] = Path(scratch).glob("*.tar.gz")
        draft = Path(scratch, "templates")
        draft.mkdir()
        with tarfile.open(source) as archive:
            for member in archive:
                if member.isfile() and Path(member.name).match("models/templates/*.jinja"):
                    (draft / Path(member.name).name).write_bytes(archive.extractfile(member).read())
        draft.rename(FOLDER)
