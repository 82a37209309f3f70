"""The tools offered in a request, with their JSON Schemas."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.v1.inference_pb2 import ToolSpec

Json = dict[str, Any]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Json

    @property
    def properties(self) -> dict[str, Json]:
        declared = self.schema.get("properties", {})
        return {name: schema if isinstance(schema, dict) else {} for name, schema in declared.items()}

    @property
    def required(self) -> list[str]:
        return list(self.schema.get("required", []))

    @property
    def long_parameters(self) -> list[str]:
        properties = self.properties
        return [name for name in properties if name in self.required and "contentMediaType" in properties[name]]

    def as_function(self) -> Json:
        """The shape that chat templates and OpenAI's API share."""
        function = {"name": self.name, "description": self.description, "parameters": self.schema}
        return {"type": "function", "function": function}

    def problem_with(self, arguments: Any) -> str | None:
        try:  # an empty registry, so that a `$ref` is never fetched
            error = best_match(Draft202012Validator(self.schema, registry=Registry()).iter_errors(arguments))
        except (Unresolvable, RecursionError) as problem:
            hint = "Point each `$ref` at another part of this schema, as in `$defs`."
            raise MeshError(Reason.BAD_REQUEST, f"The schema of {self.name}: {problem}.", hint) from None
        if error is None:
            return None
        return f"{'.'.join(map(str, error.path)) or 'arguments'}: {error.message[:300]}"


def read_tool(spec: ToolSpec) -> Tool:
    return _read_tool(spec.name, spec.description, spec.parameters_json)


@lru_cache(maxsize=512)
def _read_tool(name: str, description: str, parameters_json: str) -> Tool:
    require(re.fullmatch(r"[\w.-]{1,128}", name, re.ASCII), f"{name!r} is no tool name.", "Use letters, digits and _.-")
    hint = 'Send a JSON Schema such as {"type": "object", "properties": {}}.'
    try:
        schema = json.loads(parameters_json or '{"type": "object", "properties": {}}')
        Draft202012Validator.check_schema(schema)
    except (ValueError, SchemaError, RecursionError) as error:
        message = f"The parameters of {name} are not a schema: {str(error).splitlines()[0]}."
        raise MeshError(Reason.BAD_REQUEST, message, hint) from None
    require(isinstance(schema, dict) and schema.get("type") == "object", f"{name} does not take an object.", hint)
    return Tool(name, description, schema)
