"""Making all of the router's weights: `make train-router`. ARGS names the steps to run, if not all."""

import sys

from safetensors.torch import save_file

from nightmesh_memory.models import judge, reviewer
from training.averaging import averaged
from training.calibrate import calibrate_judge, calibrate_reviewer
from training.heads import fit_heads
from training.networks import fit_judge, fit_reviewer

JUDGE_RUNS = 2

steps = sys.argv[1:] or ["judge", "reviewer", "calibration", "heads"]
if "judge" in steps:
    save_file(averaged([fit_judge(seed) for seed in range(JUDGE_RUNS)]), judge.WEIGHTS)
    calibrate_judge()
if "reviewer" in steps:
    save_file(fit_reviewer(), reviewer.WEIGHTS)
if "calibration" in steps:
    calibrate_reviewer()
if "heads" in steps:
    fit_heads()
