"""A path: one record, or a chain of them, as weighed against a question."""

from dataclasses import dataclass

from nightmesh.v1 import memory_pb2 as pb

SURE_ANSWER = 0.5
SURE_LEAD = 0.5

Chain = tuple[pb.Record, ...]
Ids = tuple[str, ...]


@dataclass(frozen=True)
class Path:
    """Records that each lead to the next, and the chances that together they answer, or lead further."""

    records: Chain
    answers: float
    leads: float
    is_rival: bool

    @property
    def ids(self) -> Ids:
        return ids_of(self.records)

    @property
    def last(self) -> pb.Record:
        return self.records[-1]

    @property
    def promise(self) -> float:
        return max(self.answers, self.leads)

    def adds_to(self, start: "Path | None") -> bool:
        return start is None or start.leads >= SURE_LEAD or start.answers < min(self.answers, SURE_ANSWER)


def ids_of(chain: Chain) -> Ids:
    return tuple(record.id for record in chain)
