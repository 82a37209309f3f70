"""Tool calls on BFCL v4: `python -m benchmarks.tool_calls FILE.jsonl.gz`.

Each line holds a case's `id`, `question`, `function` and `ground_truth` (github.com/ShishirPatil/gorilla).
"""

import argparse
import gzip
import json
import random
import re
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

import jsonschema

from nightmesh import Mesh
from nightmesh.testing.hosted import hosted
from nightmesh.v1 import inference_pb2 as pb

TYPES = {"dict": "object", "float": "number", "tuple": "array"}
REPLY_TOKENS = 96
Case = dict[str, Any]


def sample(path: Path, count: int) -> list[Case]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return random.Random(0).sample(list(map(json.loads, lines)), count)


def measure(cases: list[Case], arms: list[bool]) -> None:
    """One engine serves both arms, case by case, so that the second finds the prompt in its cache."""
    outcomes = Counter[tuple[bool, str, str]]()
    with hosted("inference") as mesh:
        for case, grammar in product(cases, arms):
            mesh.settings_of("inference").grammar = grammar
            outcomes[grammar, *_outcome(mesh.client, case)] += 1
        print(mesh.client.inference.model().model)
    for (grammar, kind, outcome), count in sorted(outcomes.items()):
        print(f"{'With' if grammar else 'Without'} the grammar, {kind}: {outcome}: {count}")


def _outcome(mesh: Mesh, case: Case) -> tuple[str, str]:
    schemas = {tool["name"]: _as_schema(tool["parameters"]) for tool in case["function"]}
    request = pb.GenerateRequest(sampling={"max_tokens": REPLY_TOKENS})
    for tool in case["function"]:
        request.tools.add(
            name=tool["name"], description=tool["description"], parameters_json=json.dumps(schemas[tool["name"]])
        )
    for message in case["question"][0]:
        request.messages.add(role=f"ROLE_{message['role'].upper()}", content=message["content"])
    completion = mesh.inference.generate(request)
    kind = "a call is due" if case["ground_truth"] else "no call is due"
    if completion.format_error:
        return kind, "cut off" if "cut off" in completion.format_error else "finished, and invalid"
    for call in completion.message.tool_calls:
        arguments = json.loads(call.arguments_json)
        jsonschema.validate(arguments, schemas[call.name])
        right = any(call.name in truth and _matches(arguments, truth[call.name]) for truth in case["ground_truth"])
        return kind, "right call" if right else "valid call, wrong"
    return kind, "no call"


def _as_schema(schema: Any) -> Any:
    converted = {key: value for key, value in schema.items() if key != "optional" and (key, value) != ("type", "any")}
    if "type" in converted:
        converted["type"] = TYPES.get(converted["type"], converted["type"])
    if "items" in converted:
        converted["items"] = _as_schema(converted["items"])
    if "properties" in converted:
        converted["properties"] = {name: _as_schema(value) for name, value in converted["properties"].items()}
    return converted


def _matches(given: Any, accepted: Any) -> bool:
    """An object lists the accepted values of each key, and "" among them lets the key be left out."""
    if isinstance(accepted, dict):
        if not isinstance(given, dict) or given.keys() - accepted.keys():
            return False
        return all(any(_matches(given.get(key, ""), option) for option in options) for key, options in accepted.items())
    if isinstance(accepted, list):
        return isinstance(given, list) and len(given) == len(accepted) and all(map(_matches, given, accepted))
    if isinstance(accepted, str) and isinstance(given, str):
        return re.sub(r"[\s,./_*^-]", "", given.lower()) == re.sub(r"[\s,./_*^-]", "", accepted.lower())
    return bool(given == accepted)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--compare", action="store_true", help="Also run each case without the grammar.")
    options = parser.parse_args()
    measure(sample(options.path, options.cases), [True, False] if options.compare else [True])
