from nightmesh_memory.networks.judge import WEIGHTS
from training.calibrate import calibrate
from training.fit import fit

EPOCHS = 2

fit(WEIGHTS, EPOCHS)
calibrate()
