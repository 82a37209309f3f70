"""Finding out whether a machine, a mesh and its model work: `doctor`, `selftest` and `eval`."""
