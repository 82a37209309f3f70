from nightmesh.server.server import main
from nightmesh_tools.service import lifespan
from nightmesh_tools.settings import ToolsSettings

if __name__ == "__main__":
    main("tools", ToolsSettings, lifespan)
