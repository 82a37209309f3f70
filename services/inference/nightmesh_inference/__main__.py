from nightmesh.server.server import main
from nightmesh_inference.service import lifespan
from nightmesh_inference.settings import InferenceSettings

if __name__ == "__main__":
    main("inference", InferenceSettings, lifespan)
