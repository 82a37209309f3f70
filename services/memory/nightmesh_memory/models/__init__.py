"""The networks: the encoder finds candidates, the judge decides about them, and the reviewer checks close calls."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it on import, and reports to its maker without it
