"""Parameters that are written one by one: a string bare, and anything else as JSON."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from nightmesh_inference.formats.base import json_rule, literal
from nightmesh_inference.schemas import Json, Tool

# Templates write earlier calls' values as Python prints them, and the model copies that.
PYTHON_WORDS = {"True": True, "False": False, "None": None}
JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
MAX_VARIANTS = 256


@dataclass(frozen=True)
class Parameter:
    name: str
    schema: Json
    # The tool's whole schema, which a `$ref` points into.
    root: Json

    @property
    def variants(self) -> list[Json]:
        """The alternatives that the schema allows, with references and unions opened."""
        variants = []
        waiting: list[Any] = [self.schema]
        for _ in range(MAX_VARIANTS):  # a bound, since references can form a cycle
            if not waiting:
                break
            schema = waiting.pop()
            if not isinstance(schema, dict):
                continue
            inner = [*schema.get("anyOf", []), *schema.get("oneOf", []), *schema.get("allOf", [])]
            if "$ref" in schema:
                inner.append(_resolve(schema["$ref"], self.root))
            if inner and "type" not in schema:
                waiting += inner
            else:
                variants.append(schema)
        return variants

    @property
    def takes_any_string(self) -> bool:
        return any("string" in _types_of(variant) and _choices_of(variant) is None for variant in self.variants)

    def closed_rule(self) -> str:
        """A Lark expression for a value that is not free text: a listed string, a Python word, or JSON."""
        words = [choice for choice in self._choices if isinstance(choice, str) and choice]
        words += [word for word, value in PYTHON_WORDS.items() if self._takes(value)]
        alternatives = [literal(word) for word in words]
        if self._types != {"string"} or self.takes_any_string or "" in self._choices:
            alternatives.append(json_rule(self._standalone_schema()))
        return f"({' | '.join(alternatives)})"

    def read(self, text: str) -> Any:
        if text in self._choices:
            return text
        try:
            value = PYTHON_WORDS[text] if text in PYTHON_WORDS else json.loads(text)
        except (ValueError, RecursionError):
            return text
        if not self.takes_any_string:
            return value
        is_declared = any("type" in variant for variant in self.variants)
        if isinstance(value, str):
            return text if is_declared else value
        return value if self._takes(value) else text

    @property
    def _types(self) -> set[str]:
        return {kind for variant in self.variants for kind in _types_of(variant)}

    @property
    def _choices(self) -> list[Any]:
        return [choice for variant in self.variants for choice in _choices_of(variant) or []]

    def _takes(self, value: Any) -> bool:
        kind = JSON_TYPES[type(value)]
        return kind in self._types or (kind == "integer" and "number" in self._types)

    def _standalone_schema(self) -> Json:
        """The parameter's schema as a document of its own, in which its references still resolve."""
        if '"$ref"' not in json.dumps(self.schema):
            return self.schema
        step = quote(self.name.replace("~", "~0").replace("/", "~1"), safe="")
        root = {key: value for key, value in self.root.items() if key not in ("$id", "$schema")}
        return {"$defs": {"tool": _moved_under("#/$defs/tool", root)}, "$ref": f"#/$defs/tool/properties/{step}"}


UNDECLARED = Parameter("", {}, {})


def parameters_of(tool: Tool) -> dict[str, Parameter]:
    return {name: Parameter(name, schema, tool.schema) for name, schema in tool.properties.items()}


def _choices_of(schema: Json) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _types_of(schema: Json) -> set[str]:
    if (choices := _choices_of(schema)) is not None:
        return {JSON_TYPES[type(choice)] for choice in choices}
    declared = schema.get("type", list(JSON_TYPES.values()))
    return {declared} if isinstance(declared, str) else set(declared)


def _resolve(reference: str, root: Json) -> Any:
    """Follows a JSON Pointer. Any other kind of reference is taken to allow anything, and is left to validation."""
    if not reference.startswith("#/"):
        return {}
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        target = target[int(key)] if isinstance(target, list) else target.get(key, {})
    return target


def _moved_under(prefix: str, schema: Any) -> Any:
    if isinstance(schema, list):
        return [_moved_under(prefix, item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    moved = {key: _moved_under(prefix, value) for key, value in schema.items()}
    reference = schema.get("$ref")
    if isinstance(reference, str) and (reference == "#" or reference.startswith("#/")):
        moved["$ref"] = prefix + reference[1:]
    return moved
