import pytest

from nightmesh_tools.code.languages import language_of
from nightmesh_tools.code.placing import place
from tests.support.helpers import fails_with

CART = '''"""Carts."""

import math


class Cart(Base):
    rate = 2

    @cached
    def total(self):
        """The sum."""
        raise NotImplementedError

    def count(self):
        return 0


def take(n):
    return n


if __name__ == "__main__":
    take(1)
'''


def placed(path, source, code, replaceable=()):
    return place(source, code, language_of(path), replaceable).source.decode()


@pytest.mark.parametrize(
    "code",
    [
        "def total(self):\n    return 1\n",
        "    def total(self):\n        return 1\n",
        "class Cart:\n    def total(self):\n        return 1\n\ncart = Cart()\nprint(cart.total())\n",
    ],
)
def test_a_method_is_replaced_and_keeps_its_decorator_docstring_and_neighbours(code):
    assert placed("a.py", CART, code) == CART.replace("raise NotImplementedError", "return 1")


def test_new_definitions_and_imports_go_where_a_person_would_put_them():
    code = "import math\nimport os\n\nLIMIT = 3\n\ndef take(n):\n    return LIMIT\n\ndef drop(n):\n    return os.sep\n"
    expected = CART.replace("math\n", "math\nimport os\n").replace("def take", "LIMIT = 3\n\n\ndef take")
    assert placed("a.py", CART, code) == expected.replace(
        "return n", "return LIMIT\n\n\ndef drop(n):\n    return os.sep"
    )


@pytest.mark.parametrize(
    ("body", "added"),
    [("return itertools.count(n)", "import itertools\n"), ("return math.pi", ""), ("for re in n: re.x()", "")],
)
def test_a_standard_module_that_the_code_needs_is_imported(body, added):
    expected = CART.replace("math\n", f"math\n{added}").replace("return n", body)
    assert placed("a.py", CART, f"def take(n):\n    {body}") == expected


def test_a_new_method_joins_its_class():
    expected = CART.replace("return 0\n", "return 0\n\n    def clear(self):\n        pass\n")
    assert placed("a.py", CART, "def clear(self):\n    pass") == expected


def test_a_method_never_joins_a_class_that_the_model_did_not_see():
    with fails_with("EDIT_MISMATCH", "which class"):
        placed("a.py", CART, "def clear(self):\n    pass", ["take"])


@pytest.mark.parametrize("test", ["def test_take(self):\n    pass", "class TakeTests:\n    def test_one(self): ..."])
def test_tests_that_follow_a_change_stay_out_of_the_source(test):
    assert placed("a.py", CART, f"def take(n):\n    return 1\n\n{test}") == CART.replace("return n", "return 1")


def test_a_definition_that_the_model_never_saw_is_not_replaced():
    placement = place(
        CART, "def take():\n    pass\n\ndef total(self):\n    return 1", language_of("a.py"), ["Cart.total"]
    )
    assert (placement.replaced, placement.kept) == (["Cart.total"], ["take"]) and b"return n" in placement.source


def test_windows_line_endings_are_kept():
    source = "def a():\r\n    pass\r\n\r\n\r\ndef b():\r\n    pass\r\n"
    assert placed("a.py", source, "def a():\n    x = 1\n    return x") == source.replace(
        "pass", "x = 1\r\n    return x", 1
    )


@pytest.mark.parametrize(
    ("path", "around", "old", "new"),
    [
        ("a.js", "// Adds.\nexport {}\nfunction b() {{}}\n", "function a() {}", "function a() {\n  return 1;\n}"),
        ("a.js", "{}\nmodule.exports = {{ a }};\n", "const a = () => {};", "const a = () => 1;"),
        ("a.js", "class A {{\n  {}\n  b() {{}}\n}}\n", "a() {}", "a() { return 1; }"),
        ("a.ts", "export {}\n", "function a(n: number): number {}", "function a(n: number): number { return n; }"),
        (
            "a.go",
            "package a\n\nfunc (b B) N() {{}}\n\n// N counts.\n{}\n",
            "func (a *A) N() {}",
            "func (x *A) N() { f() }",
        ),
        ("a.rs", "struct A;\nimpl A {{\n    /// N.\n    {}\n}}\n", "fn n(&self) { todo!() }", "fn n(&self) { f() }"),
        ("A.java", "class A {{\n  void n() {{}}\n  {}\n}}\n", "void n(int a) {}", "void n(int a) { f(); }"),
        ("a.cs", "namespace N {{\nclass A {{\n  {}\n}}\n}}\n", "void M() {}", "void M() { F(); }"),
        ("a.c", "#include <a.h>\n\n{}\n", "char *n(void) {}", "char *n(void) { return 0; }"),
        ("a.cpp", "{}\n", "int A::n() {}", "int A::n() { return 0; }"),
        ("a.rb", "class A\n  {}\nend\n", "def n; end", "def n; 1; end"),
        ("a.php", "<?php\n{}\n", "function n() {}", "function n() { return 1; }"),
        ("a.sh", "#!/bin/sh\n{}\nn\n", "n() { :; }", "n() { echo 1; }"),
    ],
)
def test_every_language_has_its_definition_replaced(path, around, old, new):
    assert placed(path, around.format(old), new) == around.format(new)


def test_go_gets_only_the_imports_that_it_lacks():
    source = 'package a\n\nimport "fmt"\n\nfunc A() {}\n'
    code = 'package a\n\nimport (\n\t"fmt"\n\t"strings"\n)\n\nfunc A() { f() }\n'
    assert placed("a.go", source, code) == 'package a\n\nimport "fmt"\nimport "strings"\n\nfunc A() { f() }\n'


@pytest.mark.parametrize(
    ("code", "said"), [("def take(n:\n    return n", "not valid python"), ("take(2)", "no definition")]
)
def test_code_that_cannot_be_placed_is_refused_with_the_cause(code, said):
    with fails_with("EDIT_MISMATCH", said):
        placed("a.py", CART, code)
