"""The client of InferenceService."""

from collections.abc import Iterator, Sequence

from nightmesh.sdk.transport import Transport
from nightmesh.v1 import inference_pb2 as pb
from nightmesh.v1.inference_pb2_grpc import InferenceServiceStub


class InferenceClient:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._stub = InferenceServiceStub(transport.channel)

    def stream(self, request: pb.GenerateRequest) -> Iterator[pb.GenerateResponse]:
        return self._transport.stream(self._stub.Generate, request)

    def generate(self, request: pb.GenerateRequest) -> pb.Completion:
        *_, last = self.stream(request)
        return last.completion

    def count_tokens(self, messages: Sequence[pb.Message], tools: Sequence[pb.ToolSpec] = ()) -> pb.CountTokensResponse:
        return self._transport.call(self._stub.CountTokens, pb.CountTokensRequest(messages=messages, tools=tools))

    def model(self) -> pb.GetModelResponse:
        return self._transport.call(self._stub.GetModel, pb.GetModelRequest())
