"""The two small networks: the encoder finds candidates, and the judge decides about them."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it on import, and reports to its maker without it
