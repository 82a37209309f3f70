"""The standard modules that new Python code uses, and that its file does not import."""

import ast
import re
import sys
from collections.abc import Iterator


def missing_modules(source: bytes, new_code: str) -> list[str]:
    """A model that writes one function cannot reach the top of the file, and uses `math.pi` all the same."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # it may be written for a newer Python
        return []
    bound = {name for node in nodes for name in _names_bound_by(node)}
    if "*" in bound:
        return []
    used = {node.value.id for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)}
    used_by_new_code = used.intersection(re.findall(r"(\w+)\.", new_code))
    return sorted((used_by_new_code - bound) & sys.stdlib_module_names)


def _names_bound_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            yield name
        case ast.alias(name=name, asname=alias):
            yield alias or name.partition(".")[0]
        case _ if hasattr(node, "name"):  # a function, a class or `except ... as`
            yield str(node.name)
