from nightmesh.server.server import main
from nightmesh_harness.service import lifespan
from nightmesh_harness.settings import HarnessSettings

if __name__ == "__main__":
    main("harness", HarnessSettings, lifespan)
