"""`up` and `down`."""

import getpass
import hashlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec

from filelock import FileLock

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.hub import fetch_model, find_model
from nightmesh.core.settings import PREFIX, SERVICES, Service, variable
from nightmesh.core.tls import Tls
from nightmesh.local import process
from nightmesh.local.settings import LocalSettings
from nightmesh.sdk.home import Home, ServiceProcess
from nightmesh_inference.engines import ENGINES
from nightmesh_inference.engines.selection import prepare_engine

Progress = Callable[[str], None]

START_SECONDS = 1800
EXIT_SECONDS = 5
LOCAL_MODULES = ("grpc_reflection", "torch", "transformers", "llguidance", "openai", "pathspec", "aiohttp")
INSTALL_LOCAL = "In a clone, run `pip install '.[local]'`."


def missing_modules() -> list[str]:
    return [name for name in LOCAL_MODULES if not find_spec(name)]


def models_of(settings: LocalSettings) -> list[str]:
    models = [settings.encoder, settings.judge]
    if ENGINES[settings.engine].is_local:
        models.append(settings.model)
    return models


class Launcher:
    def __init__(self, settings: LocalSettings, progress: Progress) -> None:
        self._settings = settings
        self._progress = progress
        self._home = Home(settings.home)
        self._home.create()
        self._lock = FileLock(settings.home / "launcher.lock")

    def up(self) -> None:
        """Starts whichever services are not running."""
        if missing := missing_modules():
            raise MeshError(Reason.START_FAILED, f"{', '.join(missing)} must be installed.", INSTALL_LOCAL)
        with self._lock:
            processes = self._home.read_processes()
            running = [service for service, record in processes.items() if process.is_alive(record)]
            if any(processes[service].settings_digest != _settings_digest() for service in running):
                self._progress("The mesh is running with other settings. To apply these, run `nightmesh down` first.")
            if len(running) < len(SERVICES):
                self._fetch_models()
            log_sizes = self._start(processes, [service for service in SERVICES if service not in running])
            try:
                self._wait_until_serving(processes, log_sizes)
            except BaseException:  # Ctrl-C too: half a mesh is of no use
                process.end([processes[service] for service in log_sizes], EXIT_SECONDS)
                raise

    def down(self) -> None:
        with self._lock:
            processes = self._home.read_processes()
            patience = self._settings.drain_seconds + EXIT_SECONDS
            # The harness goes first, so that its runs do not take the rest for an outage.
            process.end([record for service, record in processes.items() if service == "harness"], patience)
            process.end([record for service, record in processes.items() if service != "harness"], patience)

    def _fetch_models(self) -> None:
        for name in models_of(self._settings):
            if not find_model(name):
                self._progress(f"Downloading {name}")
                fetch_model(name)
        # Here and not in the service, so that the conversion's progress bar is on the user's terminal.
        engine = prepare_engine(self._settings)
        if engine != self._settings.engine:
            self._progress(f"{self._settings.engine} cannot load {self._settings.model}, so {engine} will serve it.")

    def _start(self, processes: dict[Service, ServiceProcess], stopped: list[Service]) -> dict[Service, int]:
        """Returns where each started service's log begins."""
        process.end([processes[service] for service in stopped if service in processes], 0)
        addresses = {service: record.address for service, record in processes.items()}
        chosen: list[str] = []
        for service in stopped:
            addresses[service] = process.free_address(addresses.get(service), chosen)
            chosen.append(addresses[service])
        if "harness" not in stopped and any(addresses[name] != processes[name].address for name in stopped):
            process.end([processes["harness"]], self._settings.drain_seconds + EXIT_SECONDS)
            stopped = [*stopped, "harness"]
        shared = {"home": str(self._home.folder), "token": self._home.keep_token(self._settings.plain_token)}
        shared |= {f"{service}_address": addresses[service] for service in SERVICES if service != "harness"}
        shared |= dict.fromkeys([*Tls.model_fields, "health_listen"], "")  # these are for remote meshes
        log_sizes = {}
        for service in stopped:
            chosen.append(
                process.free_address(processes[service].metrics_address if service in processes else None, chosen)
            )
            own = shared | {"listen": addresses[service], "metrics_listen": chosen[-1]}
            if service == "harness":
                own |= self._http_settings(processes.get(service), chosen)
            log = self._home.log(service)
            log_sizes[service] = process.rotate(log)
            child = process.spawn(service, os.environ | {variable(name): value for name, value in own.items()}, log)
            processes[service] = ServiceProcess(
                pid=child.pid,
                started=process.start_time(child),
                address=addresses[service],
                metrics_address=own["metrics_listen"],
                http_address=own.get("http_listen", ""),
                settings_digest=_settings_digest(),
            )
            self._home.write_processes(processes)
        return log_sizes

    def _http_settings(self, last: ServiceProcess | None, chosen: list[str]) -> dict[str, str]:
        """Unless the user has set them. An OpenAI client then shares the terminal's memory."""
        chosen.append(process.free_address(last.http_address if last else None, chosen))
        usual = {"http_listen": chosen[-1], "default_user": getpass.getuser()}
        return usual | self._settings.model_dump(include=self._settings.model_fields_set & set(usual))

    def _wait_until_serving(self, processes: dict[Service, ServiceProcess], log_sizes: dict[Service, int]) -> None:
        waiting = list(SERVICES)
        started = time.monotonic()
        reported = started
        while waiting:
            for service in list(waiting):
                if not process.is_alive(processes[service]):
                    cause = self._cause(service, log_sizes.get(service, 0))
                    raise MeshError(
                        Reason.START_FAILED, f"{service} did not start: {cause}", f"See `nightmesh logs {service}`."
                    )
                if process.is_serving(processes[service].address):
                    waiting.remove(service)
                    self._progress(f"{service} is serving on {processes[service].address}")
            if (now := time.monotonic()) - started > START_SECONDS:
                raise MeshError(
                    Reason.START_FAILED, f"{waiting[0]} is not serving.", f"See `nightmesh logs {waiting[0]}`."
                )
            if waiting and now - reported > 10:
                reported = now
                self._progress(f"Still loading {' and '.join(waiting)} ({now - started:.0f} s)")
            time.sleep(0.05)

    def _cause(self, service: Service, log_start: int) -> str:
        lines = self._home.log(service).read_bytes()[log_start:].decode(errors="replace").splitlines()
        for line in reversed(lines):
            with suppress(ValueError, KeyError, TypeError):
                return str(json.loads(line)["cause"])
        return "\n".join(lines[-5:]) or "it was killed, perhaps for lack of memory."


def _settings_digest() -> str:
    given = sorted((name, value) for name, value in os.environ.items() if name.startswith(PREFIX))
    return hashlib.sha256(json.dumps(given).encode()).hexdigest()[:16]
