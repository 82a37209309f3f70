"""What a program can name: the SDK's methods, the command line's flags, settings, reasons and task keys."""

import inspect
import re
from pathlib import Path

import typer

import nightmesh
from nightmesh.cli.main import app
from nightmesh.core.settings import SERVICES, known_variables
from nightmesh.core.task_rules import SCHEMA

RELEASED = Path(__file__).with_name("public-names.txt")


def public_names():
    names = {f"sdk {name}" for name in nightmesh.__all__} | set(signature_of("connect", nightmesh.connect))
    with nightmesh.connect("127.0.0.1:1", "never sent") as mesh:
        clients = {"mesh": mesh} | {f"mesh.{service}": getattr(mesh, service) for service in SERVICES}
        for owner, client in clients.items():
            for name, method in inspect.getmembers(client, inspect.ismethod):
                if not name.startswith("_"):
                    names.update(signature_of(f"{owner}.{name}", method))
    names |= {*flags_of("nightmesh", typer.main.get_command(app)), *keys_of("task", SCHEMA)}
    names |= {f"setting {name}" for name in known_variables()}
    return names | {f"reason {reason} {reason.code.name}" for reason in nightmesh.Reason}


def documented_names():
    """Those that a user's manual shows. Only they are promised, beside the protos, which `buf breaking` checks."""
    root = Path(__file__).parents[2]
    pages = [page for page in root.glob("docs/*.md") if page.stem not in ("architecture", "contributing")]
    manual = "".join(page.read_text(encoding="utf-8") for page in [root / "README.md", *pages])
    shown = set(re.findall(r"[\w-]+", manual)) | set(re.findall(r"mesh(?:\.\w+)+", manual))

    def is_shown(name):
        kind, *words = name.split()
        if kind == "setting":
            return words[0] in shown or words[0].removeprefix("NIGHTMESH_") in shown
        return shown.issuperset({"sdk": words[:2], "reason": words[:1]}.get(kind, words))

    return set(filter(is_shown, public_names()))


def signature_of(name, function):
    yield f"sdk {name}"
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        position = f" at {place}" if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else ""
        optional = "" if parameter.default is parameter.empty else " optional"
        yield f"sdk {name} {parameter.name}{position}{optional}"


def flags_of(path, command):
    yield path
    yield from (f"{path} {flag}" for parameter in command.params for flag in parameter.opts)
    for name, child in getattr(command, "commands", {}).items():
        yield from flags_of(f"{path} {name}", child)


def keys_of(path, schema):
    for key, child in schema.get("items", schema).get("properties", {}).items():
        yield f"{path}.{key}"
        yield from keys_of(f"{path}.{key}", child)
