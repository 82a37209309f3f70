"""Protobuf messages as plain data, for `--json` and for templates."""

import re
from typing import Any

from google.protobuf.descriptor import EnumDescriptor
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp


def as_plain(message: Message) -> dict[str, Any]:
    """Unlike protobuf's own JSON: enums are short lower-case words, and durations are seconds."""
    return {
        field.name: _field_value(field, getattr(message, field.name))
        for field in message.DESCRIPTOR.fields
        if not field.has_presence or message.HasField(field.name)
    }


def enum_word(enum: EnumDescriptor, number: int) -> str:
    """`tool_budget` for TURN_STOP_TOOL_BUDGET."""
    prefix = re.sub(r"(?<!^)(?=[A-Z])", "_", enum.name).upper() + "_"
    value = enum.values_by_number.get(number)
    return str(value.name.removeprefix(prefix).lower()) if value else str(number)


def enum_words(enum: EnumDescriptor) -> list[str]:
    return [enum_word(enum, value.number) for value in enum.values if value.number]


def _field_value(field: Any, value: Any) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return dict(value)
    return [_single_value(field, element) for element in value] if field.is_repeated else _single_value(field, value)


def _single_value(field: Any, value: Any) -> Any:
    match value:
        case Duration():
            return value.ToTimedelta().total_seconds()
        case Timestamp():
            return value.ToJsonString()
        case Message():
            return as_plain(value)
    return enum_word(field.enum_type, value) if field.enum_type else value
