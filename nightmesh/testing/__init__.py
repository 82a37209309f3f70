"""A scripted model and throwaway meshes, for the tests and benchmarks of Nightmesh and of its users."""
