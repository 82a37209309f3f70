"""What clients and servers agree on beside the protos."""

MAX_REQUEST_BYTES = 8 * 2**20
MAX_NAME_CHARACTERS = 256
MAX_TEXT_CHARACTERS = 100_000
MAX_MESSAGES = 10_000
KEEPALIVE_MS = 30_000
CONNECTION_AGE_MS = 120_000

CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # A proxy meant for the internet must not see the token.
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Without pings, a call to a machine that lost power would wait for ever.
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.http2.max_pings_without_data", 0),
]
SERVER_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Otherwise a second server on a taken port silently shares it.
    ("grpc.so_reuseport", 0),
    # A client looks a name up again only when it reconnects, and so finds new replicas. Open calls are not cut.
    ("grpc.max_connection_age_ms", CONNECTION_AGE_MS),
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 3),
]


def grpc_name(service: str) -> str:
    return f"nightmesh.v1.{service.title()}Service"
