"""The models that the service runs, loaded together."""

from nightmesh_memory.models.encoder import Encoder
from nightmesh_memory.models.heads import Heads
from nightmesh_memory.models.judge import Judge
from nightmesh_memory.models.reviewer import Reviewer


class Models:
    def __init__(self, encoder: str, judge: str, reviewer: str, threads: int) -> None:
        self.encoder = Encoder(encoder, threads)
        self.judge = Judge(judge, threads)
        self.reviewer = Reviewer(reviewer, threads)
        self.heads = Heads(self.encoder, threads)
