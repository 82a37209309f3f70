"""Which models the harness guides, in chat and in runs."""

from nightmesh.v1.inference_pb2 import GetModelResponse

# Below this, a model gets lost among tools.
SMALL_MODEL_PARAMETERS = 7 * 10**9


def needs_guiding(model: GetModelResponse) -> bool:
    """Never an upstream server's model, since only a local engine surely takes a grammar or the start of a reply."""
    return model.engine != "openai" and 0 < model.parameter_count < SMALL_MODEL_PARAMETERS
