"""What a model is shown of a folder, and the figures that go with it."""

import pytest

from nightmesh import MeshError
from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.figures.calculator import calculate
from nightmesh_tools.figures.tally import tally
from nightmesh_tools.search import index
from nightmesh_tools.search.passages import FolderSearch


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture
def find(tmp_path):
    search = FolderSearch()
    return lambda query, **fields: search.find_passages(tmp_path, pb.FindPassagesRequest(query=query, **fields))


@pytest.fixture
def many(tmp_path):
    write(tmp_path, {f"diary/{day}.md": f"Day {day}. It rained, and I read. 今天下雨。\n" for day in range(200)})


@pytest.mark.parametrize(
    ("query", "path"),
    [
        ("When are the hives inspected?", "garden/bees.md"),
        ("牙医预约在几点？", "健康.txt"),
        ("Anything on bees?", "garden/bees.md"),
        ("请问健康.txt里写了什么", "健康.txt"),
        ('What about "inspection" OR NEAR(hive*?', "garden/bees.md"),
    ],
)
def test_the_best_passage_comes_first(tmp_path, many, find, query, path):
    write(tmp_path, {"garden/bees.md": "Hive inspection: every ninth day.\n", "健康.txt": "牙医预约：周四三点。\n"})
    found = find(query)
    assert (found.passages[0].path, found.passages[0].text) == (path, (tmp_path / path).read_text())
    assert "202 files" in found.overview and "diary/ has 200" in found.overview


def test_only_what_has_changed_is_read_again(tmp_path, many, find, monkeypatch):
    find("kayak")
    read = []
    real = index.read_text
    monkeypatch.setattr(index, "read_text", lambda root, path: read.append(path) or real(root, path))
    write(tmp_path, {"diary/7.md": "The kayak is orange."})
    assert [passage.path for passage in find("kayak").passages] == read == ["diary/7.md"]
    (tmp_path / "diary/7.md").unlink()
    assert not find("kayak").passages


def test_a_long_file_gives_its_matching_part_within_the_budget(tmp_path, find):
    lines = [f"Entry {number}: nothing of note." for number in range(3000)]
    lines[1500] = "The boiler was serviced."
    write(tmp_path, {"house.txt": "\n".join(lines)})
    [passage] = find("What does house.txt say of the boiler?", max_tokens=300).passages
    assert "boiler" in passage.text and passage.start_line <= 1501 <= passage.end_line


def test_a_small_folder_is_read_when_no_word_matches(tmp_path, find):
    write(tmp_path, {"a.md": "The physician is Dr Amsel."})
    assert [(passage.path, passage.is_filler) for passage in find("Who is my doctor?").passages] == [("a.md", True)]


@pytest.mark.parametrize("path", ["build/out.txt", "src/a.tmp", "src/local.txt", ".env", "ssl/site.pem", "密码.txt"])
def test_what_is_ignored_or_secret_is_shown_only_when_it_is_named(tmp_path, find, path):
    write(tmp_path, {".gitignore": "build/\n*.tmp\n!kept.tmp\n[\\\n", "src/.gitignore": "/local.txt\n"})
    write(tmp_path, {path: "walrus 5521", "src/kept.tmp": "walrus"})
    found = find("Where is the walrus?")
    assert [passage.path for passage in found.passages] == ["src/kept.tmp"] and path not in found.overview
    assert "5521" in find(f"What is in {path}?").passages[0].text


def test_a_secret_inside_an_ordinary_file_is_left_out(tmp_path, find):
    settings = "host = db\npassword = tangerine9\nurl = redis://app:marzipan@db\n"
    write(tmp_path, {"app.ini": settings, "notes.txt": "host\n-----BEGIN RSA PRIVATE KEY-----\nquince"})
    shown = str(find("Which host?"))
    assert "host = db" in shown and not any(secret in shown for secret in ("tangerine", "marzipan", "quince"))


def test_a_link_does_not_lead_the_search_out(tmp_path_factory, tmp_path, find):
    outside = tmp_path_factory.mktemp("outside")
    write(outside, {"a.txt": "walrus"})
    (tmp_path / "a.txt").symlink_to(outside / "a.txt")
    (tmp_path / "out").symlink_to(outside)
    assert not find(f"The walrus in a.txt, out/a.txt or {outside}/a.txt").passages


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("trips.csv", 'town,fare\nYork,"1,200.50"\nBath,$30\nYork,0.25\nTotal,1230.75\n'),
        ("trips.md", "# Trips\n| town | fare |\n|---|---|\n| York | 1200.50 |\n| Bath | 30 |\n| York | 0.25 |\n"),
        ("trips.txt", "York: 1,200.50\nBath: 30\nYork 0.25\n"),
    ],
)
def test_a_table_comes_with_its_totals(tmp_path, find, path, text):
    write(tmp_path, {path: text})
    figures = find("York").passages[0].figures
    assert "total 1230.75" in figures and "largest 1200.50 (York)" in figures and "York: 2 rows" in figures
    tallied = tally(tmp_path, pb.TallyRequest(path=path, containing="york"))
    assert tallied.count == 2 and "total 1200.75" in tallied.figures and "0.25" in tallied.sorted_rows[-1]


def test_a_column_with_a_cell_that_is_no_number_has_no_total(tmp_path):
    write(tmp_path, {"a.csv": "town,fare\nYork,12\nBath,about 30\n"})
    assert "total" not in tally(tmp_path, pb.TallyRequest(path="a.csv")).figures


def test_lines_are_counted_and_sorted(tmp_path):
    write(tmp_path, {"a.txt": "pear\n\nshelf 10 b\nshelf 9 b\nApple\n"})
    assert tally(tmp_path, pb.TallyRequest(path="a.txt")).sorted_rows == ["Apple", "pear", "shelf 9 b", "shelf 10 b"]


@pytest.mark.parametrize(("expression", "value"), [("0.1 + 0.2", "0.3"), ("1,200 × 15%", "180"), ("2^10", "1024")])
def test_arithmetic(expression, value):
    assert calculate(pb.CalculateRequest(expression=expression)).value == value


@pytest.mark.parametrize("expression", ["9^9^9", "1/0", "open('a')", "(" * 900, "()", "(1)(2)", "..."])
def test_what_is_not_arithmetic_is_refused(expression):
    with pytest.raises(MeshError):
        calculate(pb.CalculateRequest(expression=expression))
