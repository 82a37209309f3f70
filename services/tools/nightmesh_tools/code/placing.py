"""Putting definitions into a source file: each replaces the one of its name, or is added. It does no I/O."""

import re
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from tree_sitter import Node

from nightmesh.core.errors import MeshError, Reason
from nightmesh_tools.code.languages import Language
from nightmesh_tools.code.missing_imports import missing_modules
from nightmesh_tools.code.outline import PREAMBLES, Definition, Outline, text_of

# Most languages parse a method only inside a class.
STAND_IN_CLASS = "NightmeshStandIn"
# New definitions go above these, which use them.
FILE_ENDING = re.compile(r"if __name__|if \(require\.main|module\.exports|#\[cfg\(test\)\]|#endif|\?>")
TEST_NAME = re.compile(r"test_|Test[A-Z]|\w+Tests?$")
FILE_OPENING = re.compile(r"""[rR]?["']|package |<\?php|#!""")


@dataclass
class Placement:
    source: bytes
    replaced: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # in the code, but not to be replaced


def place(source: str, code: str, language: Language, replaceable: Collection[str] = ()) -> Placement:
    """Only definitions and imports are taken from `code`. If any are `replaceable`, no other is replaced."""
    block, definitions = _read_block(code, language)
    if not definitions:
        raise MeshError(Reason.EDIT_MISMATCH, "The code holds no definition.", "Send a whole function or class.")
    placer = _Placer(Outline(source.encode(), language), block, replaceable)
    errors_before = len(placer.file.syntax_errors())
    placer.put_all(definitions)
    placer.add_imports()
    if len(placer.file.syntax_errors()) > errors_before:
        raise _does_not_parse(placer.file)
    return placer.placement


def require_syntax(code: str, language: Language) -> None:
    if (outline := Outline(code.encode(), language)).root.has_error:
        raise _does_not_parse(outline)


def _read_block(code: str, language: Language) -> tuple[Outline, list[Definition]]:
    plain = textwrap.dedent(code.replace("\r\n", "\n"))
    block = Outline(plain.encode(), language)
    if block.root.has_error or not block.top_level:
        wrapped = Outline(f"class {STAND_IN_CLASS} {{\n{plain}\n}}\n".encode(), language)
        if wrapped.top_level and not wrapped.root.has_error:
            return wrapped, list(wrapped.top_level[0].members or ())
    if block.root.has_error:
        raise _does_not_parse(block)
    return block, [definition for definition in block.top_level if not _is_example(definition, block)]


def _is_example(definition: Definition, block: Outline) -> bool:
    """A variable that only shows how the code is used, such as `result = double(2)`."""
    functions = [text_of(other.whole) for other in block.top_level if not other.is_variable]
    if not definition.is_variable or not functions or definition.name.isupper() or "." in definition.name:
        return False
    names = set(re.findall(r"\w+", definition.name))
    parameters = set(re.findall(r"\w+", " ".join(text.partition("\n")[0] for text in functions)))
    return not (names - parameters) & set(re.findall(r"\w+", " ".join(functions)))


def _does_not_parse(outline: Outline) -> MeshError:
    error = outline.syntax_errors()[0]
    lines = outline.source.decode().splitlines() or [""]
    line = lines[min(error.start_point.row, len(lines) - 1)].strip()[:200]
    problem = f"`{error.type}` is missing" if error.is_missing else "there is a syntax error"
    message = f"The code is not valid {outline.language.name}: {problem} at or after `{line}`."
    return MeshError(Reason.EDIT_MISMATCH, message, "Nothing was changed. Send the whole definition again.")


class _Placer:
    def __init__(self, file: Outline, block: Outline, replaceable: Collection[str]) -> None:
        self.file = file
        self.placement = Placement(file.source)
        self._block = block
        self._replaceable = replaceable
        self._newline = b"\r\n" if file.source.partition(b"\n")[0].endswith(b"\r") else b"\n"

    def put_all(self, definitions: list[Definition]) -> None:
        definitions = self._without_stray_tests(definitions)
        for index, new in enumerate(definitions):
            if old := self._counterpart(new, self.file.definitions):
                self._update(old, new)
            else:
                self._add(new, definitions[index + 1 :])

    def add_imports(self) -> None:
        for node in self._block.imports:
            for statement in _single_imports(node):
                words = set(re.findall(r"\w+", statement))
                if not any(old.type == node.type and words <= _words_of(old) for old in self.file.imports):
                    self._add_import(statement)
        if self.file.language.name == "python":
            for module in missing_modules(self.file.source, self._block.source.decode()):
                self._add_import(f"import {module}")

    def _without_stray_tests(self, definitions: list[Definition]) -> list[Definition]:
        """A model that was shown the tests may go on to write them out, below the code that it changed."""
        code = [new for new in definitions if not TEST_NAME.match(new.name)]
        is_test_file = any(TEST_NAME.match(old.name) for old in self.file.definitions)
        changes_code = any(self._counterpart(new, self.file.definitions) for new in code)
        return code if changes_code and not is_test_file else definitions

    def _counterpart(self, new: Definition, candidates: Collection[Definition]) -> Definition | None:
        named = [old for old in candidates if old.name == new.name]
        if self.file.language.has_overloads:
            named = [old for old in named if old.parameter_count == new.parameter_count]
        scope = tuple(name for name in new.scope if name != STAND_IN_CLASS)
        same = [old for old in named if old.scope == scope]
        if not scope:  # a method may come without its class
            shown = [old for old in named if old.full_name in self._replaceable]
            same = shown or same or (named if len(named) == 1 and _may_be_method(new) else [])
        elif not same:  # and a class without its namespace
            same = [old for old in named if old.scope[-len(scope) :] == scope]
        return max(same, key=lambda old: _likeness(old, new), default=None)

    def _update(self, old: Definition, new: Definition) -> None:
        if old.members is not None and new.members is not None:
            self._merge_members(old, new)
        elif self._may_replace(old):
            self._replace(old, new)
        else:
            self.placement.kept.append(old.full_name)

    def _may_replace(self, old: Definition) -> bool:
        enclosing = {".".join(old.scope[:depth]) for depth in range(1, len(old.scope) + 1)}
        return not self._replaceable or any(name in self._replaceable for name in {old.full_name, *enclosing})

    def _merge_members(self, old: Definition, new: Definition) -> None:
        """A model writes a class with only the methods that it changed, so the others must stay."""
        for member in new.members or ():
            parts = [part for part in self.file.definitions if part.full_name == old.full_name]
            containers = [part for part in parts if part.members is not None]
            if twin := self._counterpart(member, [inner for part in containers for inner in part.members or ()]):
                self._update(twin, member)
            else:
                self._add_member(containers[0], member)

    def _replace(self, old: Definition, new: Definition) -> None:
        """What the new one leaves out stays as it was: comments above it, decorators, `export`, a docstring."""
        if _has_preamble(new) and not _has_preamble(old) and new.whole.type == old.whole.type:
            old_start = old.whole
            new_start = new.first_node
        elif new.whole != new.node or old.whole.type == "expression_statement":
            old_start = old.whole
            new_start = new.whole
        else:
            old_start = old.node
            new_start = new.node
        text = self._block.text_between(new_start, new.whole.end_byte)
        if old.docstring and not new.docstring and new.body and self.file.language.name == "python":
            text = self._with_docstring(new_start, new, old.docstring)
        indented = self._indented(text, self.file.indentation(old_start))
        self._splice(old_start.start_byte, old.whole.end_byte, indented.lstrip())
        self.placement.replaced.append(old.full_name)

    def _with_docstring(self, start: Node, new: Definition, docstring: Node) -> str:
        colon = next(child for child in new.node.children if child.type == ":")
        rest = self._block.source[colon.end_byte : new.whole.end_byte].decode()
        if "\n" not in rest or not new.body:
            return self._block.text_between(start, new.whole.end_byte)
        kept = textwrap.dedent(self.file.text_between(docstring, docstring.end_byte).replace("\r\n", "\n"))
        indented = textwrap.indent(kept, self._block.indentation(new.body).decode())
        end_of_line, _, body = rest.partition("\n")
        return f"{self._block.text_between(start, colon.end_byte)}{end_of_line}\n{indented}\n{body}"

    def _add(self, new: Definition, following: list[Definition]) -> None:
        if _needs_a_class(new):
            self._add_member(self._only_class(new), new)
            return
        text = self._indented(self._block.text_between(new.first_node, new.whole.end_byte), b"")
        gap = self._newline * (3 if self.file.language.name == "python" else 2)
        if below := self._node_below(following):
            start = self.file.line_start(below)
            self._splice(start, start, text + gap)
        else:
            end = len(self.file.source.rstrip())
            self._splice(end, len(self.file.source), (gap if end else b"") + text + self._newline)
        self.placement.added.append(new.name)

    def _node_below(self, following: list[Definition]) -> Node | None:
        """A helper goes above the definition that it was written above, and all else at the end."""
        for later in following:
            if old := self._counterpart(later, self.file.top_level):
                return old.first_node
        return next((node for node in self.file.root.children if FILE_ENDING.match(text_of(node))), None)

    def _only_class(self, new: Definition) -> Definition:
        classes = [old for old in self.file.definitions if old.members is not None]
        if self._replaceable:  # the model has seen only these
            names = [f"{name}." for name in self._replaceable]
            classes = [old for old in classes if any(name.startswith(f"{old.full_name}.") for name in names)]
        if len(classes) != 1:
            message = f"It is not clear which class {new.name} belongs to."
            raise MeshError(Reason.EDIT_MISMATCH, message, "Send the method inside its class.")
        return classes[0]

    def _add_member(self, container: Definition, new: Definition) -> None:
        statements = container.body.named_children if container.body else []
        if statements and statements[-1].start_point.row > container.node.start_point.row:
            indentation = self.file.indentation(statements[-1])
        else:
            indentation = self.file.indentation(container.whole) + b"    "
        holder = container.body or container.node
        closing = holder.children[-1] if holder.children[-1].type in ("}", "end") else None
        end = len(self.file.source[: closing.start_byte if closing else holder.end_byte].rstrip())
        text = self._indented(self._block.text_between(new.first_node, new.whole.end_byte), indentation)
        self._splice(end, end, self._newline * 2 + text)
        self.placement.added.append(f"{container.full_name}.{new.name}")

    def _add_import(self, statement: str) -> None:
        above = None
        for node in self.file.root.named_children:
            if node in self.file.imports or FILE_OPENING.match(text_of(node)):
                above = node
            elif node.type not in PREAMBLES:
                break
        text = self._indented(statement, b"")
        if above:
            end = len(self.file.source[: above.end_byte].rstrip())
            line_end = end + len(re.split(rb"\r?\n", self.file.source[end:], maxsplit=1)[0])
            self._splice(line_end, line_end, self._newline + text)
        else:
            self._splice(0, 0, text + self._newline * 2)

    def _indented(self, text: str, indentation: bytes) -> bytes:
        own = text[: len(text) - len(text.lstrip())].encode()
        lines = text.rstrip().encode().split(b"\n")
        if own != indentation:
            lines = [indentation + line.removeprefix(own) if line.strip() else line for line in lines]
        return self._newline.join(lines)

    def _splice(self, start: int, end: int, text: bytes) -> None:
        self.placement.source = self.file.source[:start] + text + self.file.source[end:]
        self.file = Outline(self.placement.source, self.file.language)


def _single_imports(node: Node) -> Iterator[str]:
    """Go lists several packages in one statement, and refuses one that is imported twice."""
    lists = [child for child in node.named_children if child.type == "import_spec_list"]
    if not lists:
        yield text_of(node).strip()
        return
    for spec in lists[0].named_children:
        if spec.type == "import_spec":
            yield f"import {text_of(spec)}"


def _words_of(node: Node) -> set[str]:
    return set(re.findall(r"\w+", text_of(node)))


def _has_preamble(definition: Definition) -> bool:
    return definition.first_node != definition.whole


def _needs_a_class(new: Definition) -> bool:
    takes_self = re.match(r"[^(]*\(\s*&?(mut )?(self|cls)\b", text_of(new.node)) is not None
    is_java_method = new.node.type == "method_declaration" and not new.scope
    return takes_self or is_java_method or STAND_IN_CLASS in new.scope


def _may_be_method(new: Definition) -> bool:
    return _needs_a_class(new) or new.members is not None or new.node.type == "method"


def _likeness(old: Definition, new: Definition) -> float:
    """Tells apart definitions that share a name, such as a property's getter and setter."""
    return SequenceMatcher(None, text_of(old.whole)[:120], text_of(new.whole)[:120]).ratio()
