"""The router with each head and gate turned off in turn: `python -m benchmarks.router [SCENARIOS BACKGROUND]`.

A scenario has a `kind`, a `lang`, the user's `turns`, and `checks`. A check has a question, `ask`, and any of: `want`,
strings that the evidence holds; `stale`, strings that it holds only beside a wanted one; `gone`, strings that not even
a search finds; `abstain`. The background maps each language to messages that are observed first.
"""

import argparse
import json
import uuid
from collections import Counter
from pathlib import Path
from typing import Any

from nightmesh.testing.local_mesh import local_mesh
from nightmesh_memory.config import PARTS

Scenario = dict[str, Any]
FOLDER = Path(__file__).parent / "scenarios"
WRITING_PARTS = ("intent head", "same-fact head", "forgetting head")


def observed(memory: Any, scenarios: list[Scenario], backgrounds: dict[str, list[str]]) -> list[str]:
    """A new user for each scenario."""
    exports = {}
    for language, messages in backgrounds.items():
        user = uuid.uuid4().hex
        for message in messages:
            memory.observe(user, message, session="background")
        exports[language] = memory.export(user)
    users = [uuid.uuid4().hex for _ in scenarios]
    for user, scenario in zip(users, scenarios, strict=True):
        memory.import_(user, exports[scenario["lang"]])
        for turn in scenario["turns"]:
            memory.observe(user, turn, session="scenario")
    return users


def passes(memory: Any, user: str, check: dict[str, Any], kind: str) -> bool:
    wanted, stale, gone = ([value.casefold() for value in check.get(key, [])] for key in ("want", "stale", "gone"))
    shown = [item.text.casefold() for item in memory.probe(user, check["ask"]).evidence]
    kept = str([item.text.casefold() for item in memory.search(user, check["ask"], 50).evidence]) if gone else ""
    # What was never asserted may not be shown at all.
    unexcused = [text for text in shown if kind == "non_assertion" or not any(value in text for value in wanted)]
    missing = [value for value in wanted if not any(value in text for text in shown)]
    leaked = [value for value in stale if any(value in text for text in unexcused)] + [x for x in gone if x in kept]
    return not (missing or leaked or (shown and check.get("abstain")))


def failures_by_kind(memory: Any, users: list[str], scenarios: list[Scenario]) -> Counter[str]:
    return Counter(
        scenario["kind"]
        for user, scenario in zip(users, scenarios, strict=True)
        if not all(passes(memory, user, check, scenario["kind"]) for check in scenario["checks"])
    )


def read_scenarios(scenarios_file: Path, background_file: Path) -> tuple[list[Scenario], dict[str, list[str]]]:
    scenarios = list(map(json.loads, scenarios_file.read_text(encoding="utf-8").splitlines()))
    return scenarios, json.loads(background_file.read_text(encoding="utf-8"))


def ablate(memory: Any, scenarios_file: Path, background_file: Path) -> None:
    scenarios, backgrounds = read_scenarios(scenarios_file, background_file)
    defaults = dict(memory.state().config)
    usual_users = observed(memory, scenarios, backgrounds)
    for part, changes in {"nothing": {}, **{part: dict([PARTS[part]]) for part in PARTS}}.items():
        memory.configure(**defaults | changes)
        users = observed(memory, scenarios, backgrounds) if part in WRITING_PARTS else usual_users
        failures = failures_by_kind(memory, users, scenarios)
        print(f"{part} off: {1 - failures.total() / len(scenarios):.3f}; failed {dict(failures)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", type=Path, nargs="?", default=FOLDER / "test.jsonl")
    parser.add_argument("background", type=Path, nargs="?", default=FOLDER / "background.json")
    options = parser.parse_args()
    with local_mesh(ENGINE="none") as mesh:
        ablate(mesh.client.memory, options.scenarios, options.background)
