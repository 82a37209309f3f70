"""The state and addresses of the services on this machine."""

from typing import Any

from nightmesh.core.settings import SERVICES
from nightmesh.local import process
from nightmesh.sdk.home import Home


def describe_services(home: Home) -> dict[str, dict[str, Any]]:
    services: dict[str, dict[str, Any]] = {
        name: {"state": "stopped", "pid": None, "address": None, "metrics": None} for name in SERVICES
    }
    for name, record in home.read_processes().items():
        if process.is_alive(record):
            state = "serving" if process.is_serving(record.address) else "starting"
            metrics = f"http://{record.metrics_address}/metrics"
            services[name] = {"state": state, "pid": record.pid, "address": record.address, "metrics": metrics}
            if record.http_address:
                services[name]["openai"] = f"http://{record.http_address}/v1"
    return services
