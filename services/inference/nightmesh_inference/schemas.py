"""The JSON Schemas in a request: its tools' and its response's."""

import json
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NoReturn

import jsonschema_rs

from nightmesh.core.errors import MeshError, Reason, require
from nightmesh.v1.inference_pb2 import ToolSpec

Json = dict[str, Any]

NO_PARAMETERS = '{"type": "object", "properties": {}}'
SCHEMA_HINT = f"Send a JSON Schema such as {NO_PARAMETERS}, with each `$ref` pointing inside it."
# A pattern is matched in linear time, unless it looks around or refers back. Then it gets this many steps.
MAX_BACKTRACKING_STEPS = 100_000


@dataclass(frozen=True)
class Schema:
    document: Json
    validator: jsonschema_rs.Validator = field(compare=False, repr=False)

    def problem_with(self, value: Any, subject: str) -> str | None:
        """`subject` names the value as a whole."""
        try:
            self.validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            return f"{'.'.join(map(str, error.instance_path)) or subject}: {error.message[:300]}"
        except ValueError:  # half of a surrogate pair, or nesting too deep
            return f"{subject}: not valid JSON"
        return None


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Schema

    @property
    def schema(self) -> Json:
        return self.parameters.document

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

    @property
    def closed_schema(self) -> Json:
        """A model that may invent parameters does. A schema that lists none asks for a free object."""
        return {"additionalProperties": False, **self.schema} if "properties" in self.schema else self.schema

    def as_function(self) -> Json:
        """The shape that chat templates and OpenAI's API share."""
        function = {"name": self.name, "description": self.description, "parameters": self.schema}
        return {"type": "function", "function": function}


def read_tool(spec: ToolSpec) -> Tool:
    name = spec.name
    require(re.fullmatch(r"[\w.-]{1,128}", name, re.ASCII), f"{name!r} is no tool name.", "Use letters, digits and _.-")
    parameters = read_schema(spec.parameters_json or NO_PARAMETERS, f"The schema of {name}")
    require(parameters.document.get("type") == "object", f"{name} does not take an object.", SCHEMA_HINT)
    return Tool(name, spec.description, parameters)


@lru_cache(maxsize=512)
def read_schema(text: str, subject: str) -> Schema:
    try:
        document = json.loads(text)
        require(isinstance(document, dict), f"{subject} is not a JSON object.", SCHEMA_HINT)
        return Schema(document, _validator_for(document))
    except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
        message = f"{subject} is wrong: {str(error).splitlines()[0][:300]}."
        raise MeshError(Reason.BAD_REQUEST, message, SCHEMA_HINT) from None


def _validator_for(document: Json) -> jsonschema_rs.Validator:
    options: Json = {
        "retriever": _refuse_to_fetch,
        "validate_formats": False,
        "pattern_options": jsonschema_rs.FancyRegexOptions(backtrack_limit=MAX_BACKTRACKING_STEPS),
    }
    try:
        return jsonschema_rs.validator_for(document, **options)
    except jsonschema_rs.ValidationError:
        # Many libraries write draft 7, whose tuples later drafts refuse, and do not say so in `$schema`.
        return jsonschema_rs.Draft7Validator(document, **options)


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("schemas are never fetched")
