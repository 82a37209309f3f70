"""A source file's definitions, imports and syntax errors."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from nightmesh_tools.code.languages import Language

# Nodes that add decorators, `export` or type parameters to the definition inside them.
WRAPPERS = ("decorated_definition", "export_statement", "template_declaration", "expression_statement")
# Nodes that belong to the definition on the line after them.
PREAMBLES = ("comment", "line_comment", "block_comment", "attribute_item", "decorator")
# An include guard holds a whole header.
TRANSPARENT = ("preproc_ifdef",)
PLACEHOLDER = re.compile(
    r"pass|\.\.\.|raise NotImplemented.*|(todo|unimplemented)!.*|(panic|throw|raise)\b.*(implement|todo).*",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Definition:
    name: str
    scope: tuple[str, ...]  # the names of the classes, modules or types that it belongs to
    node: Node
    whole: Node  # with its wrappers
    members: tuple["Definition", ...] | None  # None unless it is a container
    is_variable: bool

    @property
    def full_name(self) -> str:
        return ".".join([*self.scope, self.name])

    @property
    def body(self) -> Node | None:
        return _function_of(self.node).child_by_field_name("body")

    @property
    def first_node(self) -> Node:
        """The first of the comments and attributes that stand right above it, or else itself."""
        first = self.whole
        while (above := first.prev_sibling) and above.type in PREAMBLES and _stands_right_above(above, first):
            first = above
        return first

    @property
    def docstring(self) -> Node | None:
        statements = self._statements()
        return statements[0] if statements and re.match(r"""[rRuU]?["']""", text_of(statements[0])) else None

    @property
    def is_stub(self) -> bool:
        """Its body is empty, or only says that it has yet to be written."""
        if self.body is None or self.members is not None:
            return False
        statements = self._statements()[1:] if self.docstring else self._statements()
        return all(PLACEHOLDER.fullmatch(text_of(statement).strip()) for statement in statements)

    @property
    def parameter_count(self) -> int:
        holder = self.node.child_by_field_name("declarator") or self.node
        parameters = holder.child_by_field_name("parameters")
        return parameters.named_child_count if parameters else 0

    def holds_line(self, line: int) -> bool:
        return self.whole.start_point.row < line <= self.whole.end_point.row + 1

    def _statements(self) -> list[Node]:
        children = self.body.named_children if self.body else []
        if children and children[-1].type == "statement_list":
            children = children[-1].named_children
        return [child for child in children if child.type not in PREAMBLES]


class Outline:
    def __init__(self, source: bytes, language: Language) -> None:
        self.source = source
        self.language = language
        self.root = language.parse(source)

    @cached_property
    def top_level(self) -> tuple[Definition, ...]:
        return tuple(self._definitions_in(self.root, ()))

    @cached_property
    def definitions(self) -> list[Definition]:
        """All of them, each container before its members."""
        return list(_flattened(self.top_level))

    @property
    def imports(self) -> list[Node]:
        return [node for node in self.root.named_children if node.type in self.language.imports.split()]

    def syntax_errors(self) -> list[Node]:
        errors = []
        waiting = [self.root]
        while waiting:
            node = waiting.pop()
            if node.is_error or node.is_missing:
                errors.append(node)
            elif node.has_error:
                waiting += reversed(node.children)
        return errors or ([self.root] if self.root.has_error else [])

    def line_start(self, node: Node) -> int:
        return node.start_byte - node.start_point.column

    def indentation(self, node: Node) -> bytes:
        before = self.source[self.line_start(node) : node.start_byte]
        return before[: len(before) - len(before.lstrip())]

    def text_between(self, first: Node, end: int) -> str:
        """From the start of `first`'s line, so that the text keeps its indentation."""
        return (self.indentation(first) + self.source[first.start_byte : end]).decode(errors="replace")

    def _definitions_in(self, parent: Node, scope: tuple[str, ...]) -> Iterator[Definition]:
        containers = self.language.containers.split()
        variables = self.language.variables.split()
        kinds = {*self.language.definitions.split(), *containers, *variables}
        for whole in parent.named_children:
            if whole.type in TRANSPARENT:
                yield from self._definitions_in(whole, scope)
                continue
            inside = whole.named_children if whole.type in WRAPPERS else [whole]
            node = next((child for child in inside if child.type in kinds), None)
            if node is None or not (name := _name_of(node)):
                continue
            members = None
            if node.type in containers:
                body = node.child_by_field_name("body")
                members = tuple(self._definitions_in(body, (*scope, name))) if body else ()
            is_variable = node.type in variables and _function_of(node) == node
            yield Definition(name, (*scope, *_receiver_of(node)), node, whole, members, is_variable)


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _flattened(definitions: tuple[Definition, ...]) -> Iterator[Definition]:
    for definition in definitions:
        yield definition
        yield from _flattened(definition.members or ())


def _stands_right_above(above: Node, node: Node) -> bool:
    last_row = above.start_point.row + text_of(above).rstrip().count("\n")
    ends_another_line = above.prev_sibling is not None and above.prev_sibling.end_point.row == above.start_point.row
    is_alone = not ends_another_line or above.start_point.column == 0 or above.prev_sibling.type in PREAMBLES  # type: ignore[union-attr]
    return node.start_point.row - last_row <= 1 and is_alone and not text_of(above).startswith("#!")


def _name_of(node: Node) -> str:
    if node.type == "impl_item":
        trait = node.child_by_field_name("trait")
        owner = node.child_by_field_name("type")
        return " for ".join(text_of(part) for part in (trait, owner) if part)
    for field in ("name", "left", "property"):
        if name := node.child_by_field_name(field):
            return text_of(name)
    if declarator := node.child_by_field_name("declarator"):
        return _name_of(declarator) or text_of(declarator)
    parts = [child for child in node.named_children if child.type.endswith(("_spec", "_spec_list", "_declarator"))]
    return _name_of(parts[0]) if parts else ""


def _receiver_of(node: Node) -> tuple[str, ...]:
    """Go writes a method outside its type."""
    receiver = node.child_by_field_name("receiver")
    names = re.findall(r"\w+", text_of(receiver).partition("[")[0]) if receiver else []
    return tuple(names[-1:])


def _function_of(node: Node) -> Node:
    """JavaScript also defines a function by assigning it: `const f = () => {}`."""
    holder = node.named_children[0] if node.type.endswith("_declaration") and node.named_children else node
    value = holder.child_by_field_name("value") or holder.child_by_field_name("right")
    return value if value and value.type in ("arrow_function", "function_expression") else node
