"""docs/reference.md, from the protos' comments."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from google.protobuf import descriptor_pb2 as pb

ROOT = Path(__file__).parents[1]
PACKAGE = ".nightmesh.v1."
Place = tuple[int, ...]
File = pb.FileDescriptorProto
Message = pb.DescriptorProto
Field = pb.FieldDescriptorProto


def files() -> dict[Path, str]:
    buf = [f"{Path(sys.executable).parent}/buf", "build", "--exclude-imports", "--as-file-descriptor-set", "-o", "-"]
    protos = pb.FileDescriptorSet.FromString(subprocess.check_output(buf, cwd=ROOT)).file
    lines = ["# API reference", "", "Generated from the [protos](../protos/nightmesh/v1) by `make generate`."]
    for proto in protos:
        lines += Page(proto)
    return {ROOT / "docs/reference.md": "\n".join(lines) + "\n"}


class Page:
    """The Markdown lines for one proto file. A `Place` is the path of field numbers by which protoc keys a comment."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._comments = {
            tuple(location.path): location.leading_comments for location in file.source_code_info.location
        }

    def __iter__(self) -> Iterator[str]:
        for number, service in enumerate(self._file.service):
            place = (File.SERVICE_FIELD_NUMBER, number)
            yield from ("", f"## {service.name}", *self._about(place), "| Call | Gives | |", "|---|---|---|")
            for index, method in enumerate(service.method):
                takes = ("stream " if method.client_streaming else "") + _link(method.input_type)
                gives = ("stream " if method.server_streaming else "") + _link(method.output_type)
                comment = self._comment((*place, pb.ServiceDescriptorProto.METHOD_FIELD_NUMBER, index))
                yield f"| **{method.name}**({takes}) | {gives} | {comment} |"
        for number, message in enumerate(self._file.message_type):
            yield from self._message(message, message.name, (File.MESSAGE_TYPE_FIELD_NUMBER, number))
        for number, enum in enumerate(self._file.enum_type):
            yield from self._enum(enum, enum.name, (File.ENUM_TYPE_FIELD_NUMBER, number))

    def _message(self, message: Message, name: str, place: Place) -> Iterator[str]:
        yield from ("", f"### {name}", *self._about(place))
        yield from ("| Field | Type | |", "|---|---|---|") if message.field else ["It has no fields."]
        for index, field in enumerate(message.field):
            comment = self._comment((*place, Message.FIELD_FIELD_NUMBER, index))
            yield f"| `{field.name}` | {_type_of(field, message)} | {comment} |"
        for index, inner in enumerate(message.nested_type):
            if not inner.options.map_entry:
                yield from self._message(
                    inner, f"{name}.{inner.name}", (*place, Message.NESTED_TYPE_FIELD_NUMBER, index)
                )
        for index, enum in enumerate(message.enum_type):
            yield from self._enum(enum, f"{name}.{enum.name}", (*place, Message.ENUM_TYPE_FIELD_NUMBER, index))

    def _enum(self, enum: pb.EnumDescriptorProto, name: str, place: Place) -> Iterator[str]:
        yield from ("", f"### {name}", *self._about(place), "| Value | |", "|---|---|")
        for index, value in enumerate(enum.value):
            comment = self._comment((*place, pb.EnumDescriptorProto.VALUE_FIELD_NUMBER, index))
            yield f"| `{value.name}` | {comment} |"

    def _about(self, place: Place) -> list[str]:
        comment = self._comment(place)
        return ["", comment, ""] if comment else [""]

    def _comment(self, place: Place) -> str:
        return " ".join(self._comments.get(place, "").split()).replace("|", r"\|")


def _type_of(field: Field, owner: Message) -> str:
    for entry in owner.nested_type:
        if entry.options.map_entry and field.type_name.endswith(f".{entry.name}"):
            key, value = entry.field
            return f"map of {_type_of(key, entry)} to {_type_of(value, entry)}"
    name = _link(field.type_name) if field.type_name else Field.Type.Name(field.type).removeprefix("TYPE_").lower()
    if field.proto3_optional:
        return f"optional {name}"
    if field.HasField("oneof_index"):
        return f"{name}, one of `{owner.oneof_decl[field.oneof_index].name}`"
    return f"repeated {name}" if field.label == Field.LABEL_REPEATED else name


def _link(type_name: str) -> str:
    name = type_name.removeprefix(PACKAGE)
    return f"[{name}](#{name.lower().replace('.', '')})" if name != type_name else name[1:]
