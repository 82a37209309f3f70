"""A local mesh is four services on one environment, so all their settings are checked before any of them starts."""

from nightmesh_harness.settings import HarnessSettings
from nightmesh_inference.settings import InferenceSettings
from nightmesh_memory.settings import MemorySettings
from nightmesh_tools.settings import ToolsSettings


class LocalSettings(InferenceSettings, MemorySettings, ToolsSettings, HarnessSettings):
    pass
