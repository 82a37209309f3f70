"""Adding up what several generations cost, and how far their timings can be trusted."""

from collections.abc import Collection, Iterable

from nightmesh.v1 import inference_pb2 as pb


def total_usage(usages: Collection[pb.Usage]) -> pb.Usage:
    return pb.Usage(
        prompt_tokens=sum(usage.prompt_tokens for usage in usages),
        completion_tokens=sum(usage.completion_tokens for usage in usages),
        cached_tokens=sum(usage.cached_tokens for usage in usages),
        estimated=any(usage.estimated for usage in usages),
    )


def worst_contention(verdicts: Iterable[pb.Contention.ValueType]) -> pb.Contention.ValueType:
    seen = set(verdicts)
    if pb.CONTENTION_CONTENDED in seen:
        return pb.CONTENTION_CONTENDED
    return pb.CONTENTION_EXCLUSIVE if seen == {pb.CONTENTION_EXCLUSIVE} else pb.CONTENTION_UNKNOWN
