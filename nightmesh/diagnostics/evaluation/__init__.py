"""`nightmesh eval`: what the live model does with the mesh behind it."""
