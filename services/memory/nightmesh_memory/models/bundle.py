"""The models that the service runs, loaded together."""

from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.models.heads import Heads
from nightmesh_memory.models.judge import Judge


class Models:
    def __init__(self, encoder: str, judge: str) -> None:
        self.encoder = Encoder(encoder)
        self.judge = Judge(judge)
        self.heads = Heads(self.encoder)
