"""The languages whose definitions can be found and replaced. Each is a tree-sitter grammar and its node types."""

import importlib
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath

import tree_sitter


@dataclass(frozen=True)
class Language:
    name: str  # as it is written after a code fence
    suffixes: str
    grammar: str  # a module, and its function that returns the grammar
    definitions: str
    containers: str = ""  # definitions that hold others
    variables: str = ""  # definitions that only bind a name to a value
    imports: str = ""
    has_overloads: bool = False

    def parse(self, source: bytes) -> tree_sitter.Node:
        return tree_sitter.Parser(_load(self.grammar)).parse(source).root_node


_JS_DEFINITIONS = "function_declaration generator_function_declaration method_definition field_definition"
_JS_VARIABLES = "lexical_declaration variable_declaration assignment_expression"
_TS_DEFINITIONS = (
    f"{_JS_DEFINITIONS} public_field_definition interface_declaration type_alias_declaration enum_declaration"
)
_TS_CONTAINERS = "class_declaration abstract_class_declaration"

LANGUAGES = [
    Language(
        "python",
        ".py .pyi",
        "tree_sitter_python:language",
        definitions="function_definition",
        containers="class_definition",
        variables="assignment",
        imports="import_statement import_from_statement future_import_statement",
    ),
    Language(
        "javascript",
        ".js .mjs .cjs .jsx",
        "tree_sitter_javascript:language",
        definitions=_JS_DEFINITIONS,
        containers="class_declaration",
        variables=_JS_VARIABLES,
        imports="import_statement",
    ),
    Language(
        "typescript",
        ".ts .mts .cts",
        "tree_sitter_typescript:language_typescript",
        definitions=_TS_DEFINITIONS,
        containers=_TS_CONTAINERS,
        variables=_JS_VARIABLES,
        imports="import_statement",
    ),
    Language(
        "tsx",
        ".tsx",
        "tree_sitter_typescript:language_tsx",
        definitions=_TS_DEFINITIONS,
        containers=_TS_CONTAINERS,
        variables=_JS_VARIABLES,
        imports="import_statement",
    ),
    Language(
        "go",
        ".go",
        "tree_sitter_go:language",
        definitions="function_declaration method_declaration type_declaration",
        variables="const_declaration var_declaration",
        imports="import_declaration",
    ),
    Language(
        "rust",
        ".rs",
        "tree_sitter_rust:language",
        definitions="function_item struct_item enum_item type_item macro_definition",
        containers="impl_item trait_item mod_item",
        variables="const_item static_item",
        imports="use_declaration",
    ),
    Language(
        "java",
        ".java",
        "tree_sitter_java:language",
        definitions="method_declaration constructor_declaration field_declaration enum_declaration",
        containers="class_declaration interface_declaration record_declaration",
        imports="import_declaration",
        has_overloads=True,
    ),
    Language(
        "csharp",
        ".cs",
        "tree_sitter_c_sharp:language",
        definitions="method_declaration constructor_declaration property_declaration enum_declaration",
        containers="namespace_declaration class_declaration struct_declaration interface_declaration",
        imports="using_directive",
        has_overloads=True,
    ),
    Language(
        "c",
        ".c",
        "tree_sitter_c:language",
        definitions="function_definition type_definition preproc_def preproc_function_def",
        imports="preproc_include",
    ),
    Language(
        "cpp",
        ".cc .cpp .cxx .h .hpp",
        "tree_sitter_cpp:language",
        definitions="function_definition type_definition",
        containers="namespace_definition class_specifier struct_specifier",
        imports="preproc_include",
        has_overloads=True,
    ),
    Language("ruby", ".rb", "tree_sitter_ruby:language", "method singleton_method", containers="class module"),
    Language(
        "php",
        ".php",
        "tree_sitter_php:language_php_only",
        definitions="function_definition method_declaration",
        containers="class_declaration trait_declaration",
        imports="namespace_use_declaration",
    ),
    Language("bash", ".sh .bash", "tree_sitter_bash:language", "function_definition"),
]
_BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes.split()}


def language_of(path: str) -> Language | None:
    return _BY_SUFFIX.get(PurePosixPath(path).suffix)


@cache
def _load(grammar: str) -> tree_sitter.Language:
    module, _, function = grammar.partition(":")
    return tree_sitter.Language(getattr(importlib.import_module(module), function)())
