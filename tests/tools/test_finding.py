import pytest

from nightmesh.testing.git import make_repository
from nightmesh.v1 import tools_pb2 as pb

FILLER = "".join(f"def other_{number}():\n    return {number}\n\n\n" for number in range(100))
OTHER_TESTS = "".join(f"    def test_{number}(self):\n        assert other_{number}()\n\n" for number in range(50))
FILES = {
    "shop/prices.py": f"import math\n\n{FILLER}def first():\n    return 1\n\n\n"
    "def total(a):\n    return other_3() / a\n",
    "shop/old.py": "def total():\n    return 0\n",
    "tests/test_prices.py": f"class Others:\n{OTHER_TESTS}\n"
    "class TotalTests:\n    def test_sum(self):\n        total(0)\n",
    "cart/cart.go": 'package cart\n\n// Size counts.\nfunc (c *Cart) Size() int {\n\tpanic("not implemented")\n}\n',
    "web/slug.js": "export const slugify = (text) => {\n  // TODO\n};\n",
}


@pytest.fixture(scope="module")
def find(service, tmp_path_factory):
    tools = service.tools
    source = make_repository(tmp_path_factory.mktemp("code") / "repo", FILES)
    opened = tools.send(pb.OpenWorkspaceRequest(managed={"name": "finding", "source": str(source)}))
    return lambda description, **more: tools.send(
        pb.FindCodeRequest(workspace=opened.workspace.id, description=description, **more)
    )


def places(snippets):
    return [(snippet.path, snippet.name) for snippet in snippets]


def test_a_named_function_comes_with_its_helpers_and_its_own_tests(find):
    found = find("Let total in prices.py take the first zero", check="python -m unittest tests.test_prices.TotalTests")
    assert places(found.targets) == [("shop/prices.py", "total")]
    assert [snippet.text for snippet in found.context] == ["import math", "def other_3():\n    return 3"]
    assert places(found.tests) == [("tests/test_prices.py", "TotalTests.test_sum")]


def test_a_traceback_leads_to_code_that_the_item_does_not_name(find):
    line = FILES["shop/prices.py"].count("\n")
    found = find("修复除以零的错误", output=f'  File "/somewhere/tree/shop/prices.py", line {line}, in total')
    assert places(found.targets) == [("shop/prices.py", "total")]


@pytest.mark.parametrize(
    ("description", "head"),
    [
        ("Implement Cart.Size", "func (c *Cart) Size() int {\n"),
        ("实现slugify函数", "export const slugify = (text) => {\n"),
    ],
)
def test_a_stub_is_found_by_its_name_alone(find, description, head):
    assert [target.stub_head for target in find(description).targets] == [head]


def test_a_file_that_is_named_and_missing_is_to_be_made(find):
    [target] = find("Add double(n) to shop/maths.py").targets
    assert (target.path, target.is_new) == ("shop/maths.py", True)


def test_a_plain_word_that_happens_to_name_a_function_is_no_target(find):
    assert not find("Explain the first release in the README").targets
