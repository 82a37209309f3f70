from nightmesh.server.server import main
from nightmesh_memory.service import lifespan
from nightmesh_memory.settings import MemorySettings

if __name__ == "__main__":
    main("memory", MemorySettings, lifespan)
