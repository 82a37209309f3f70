"""The live settings. They are in the store, and read on every call, so every replica obeys the same ones."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from nightmesh.core.errors import MeshError, Reason, did_you_mean
from nightmesh.storage.store import Receipt, Store, put

SPACE = "config"
# Each of the router's heads and gates, with its setting and the value that turns it off.
PARTS = {
    "intent head": ("fact_threshold", 0),
    "same-fact head": ("replace_threshold", 1),
    "forgetting head": ("forget_threshold", 1),
    "need gate": ("need_threshold", 0),
    "threshold gate": ("probe_threshold", 0),
    "coverage gate": ("coverage_threshold", 0),
    "hop head": ("hops", 1),
    "reranker": ("rerank_depth", 0),
    "reviewer": ("review_depth", 0),
}


class Config(BaseModel):
    mode: Literal["on", "read_only", "off"] = "on"
    fact_threshold: float = Field(0.2, ge=0, le=1)
    replace_threshold: float = Field(0.7, ge=0, le=1)
    forget_threshold: float = Field(0.5, ge=0, le=1)
    need_threshold: float = Field(0.15, ge=0, le=1)
    probe_threshold: float = Field(0.05, ge=0, le=1)
    coverage_threshold: float = Field(0.08, ge=0, le=1)
    hops: int = Field(3, ge=1, le=3)
    rerank_depth: int = Field(30, ge=0, le=100)
    review_depth: int = Field(3, ge=0, le=10)
    quarantine_below: float = Field(0.5, ge=0, le=1)
    forget_grace_seconds: int = Field(86400, ge=0, le=30 * 86400)
    refine: bool = False

    def as_texts(self) -> dict[str, str]:
        return {name: str(value).lower() for name, value in self.model_dump().items()}


async def read_config(store: Store) -> Config:
    entries = (await store.changes(SPACE)).entries
    return Config.model_validate({entry.key: entry.value.decode() for entry in entries if entry.value})


async def update_config(store: Store, values: Mapping[str, str], request_id: str) -> Config:
    if request_id and (first := await store.receipt(SPACE, request_id)):
        return Config.model_validate_json(first)
    for name in values:
        if name not in Config.model_fields:
            hint = did_you_mean(name, Config.model_fields, f"The settings are {', '.join(Config.model_fields)}.")
            raise MeshError(Reason.BAD_SETTING, f"{name!r} is not a memory setting.", hint)
    try:
        config = Config.model_validate((await read_config(store)).model_dump() | dict(values))
    except ValidationError as error:
        problem = error.errors()[0]
        raise MeshError(Reason.BAD_SETTING, f"{problem['loc'][0]}: {problem['msg']}.", "Nothing was changed.") from None
    receipt = Receipt(request_id, config.model_dump_json().encode()) if request_id else None
    await put(store, SPACE, {name: config.as_texts()[name].encode() for name in values}, receipt)
    return config
