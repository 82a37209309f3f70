from safetensors.torch import save_file

from nightmesh_memory.models.judge import WEIGHTS
from training.averaging import averaged
from training.calibrate import calibrate
from training.fit import fit
from training.heads import fit_heads

RUNS = 2
EPOCHS = 2

save_file(averaged([fit(EPOCHS, seed) for seed in range(RUNS)]), WEIGHTS)
calibrate()
fit_heads()
