"""What unattended runs promise: `python -m benchmarks.night [PART...]`."""

import argparse
from pathlib import Path

from benchmarks import humaneval, obedience, scripted_night
from nightmesh.testing.local_mesh import local_mesh


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["steps", "crashes", "constraints", "obedience", "night", "plain"])
    parser.add_argument("--humaneval", type=Path, help="HumanEval.jsonl.gz, from github.com/openai/human-eval")
    options = parser.parse_args()
    if "steps" in options.parts:
        scripted_night.step_cost()
    if "crashes" in options.parts:
        scripted_night.crashes()
    if "constraints" in options.parts:
        scripted_night.constraints()
    if "obedience" in options.parts:
        obedience.main()
    if not options.humaneval:
        print("The real night was left out. To run it, give --humaneval FILE.")
        return
    if "night" in options.parts:
        humaneval.night(humaneval.load(options.humaneval))
    if "plain" in options.parts:
        with local_mesh() as mesh:
            humaneval.plain_tries(mesh, humaneval.load(options.humaneval))


if __name__ == "__main__":
    main()
