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
    models = [settings.encoder, settings.judge, settings.reviewer]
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
            grace_seconds = self._settings.drain_seconds + EXIT_SECONDS
            # The harness goes first, so that its runs do not take the rest for an outage.
            process.end([record for service, record in processes.items() if service == "harness"], grace_seconds)
            process.end([record for service, record in processes.items() if service != "harness"], grace_seconds)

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
        """Starts the stopped services, and returns where the new lines of each one's log begin."""
        process.end([processes[service] for service in stopped if service in processes], 0)
        taken: list[str] = []
        addresses = {service: record.address for service, record in processes.items()}
        for service in stopped:
            addresses[service] = _take_address(addresses.get(service), taken)

        # The harness reads the others' addresses when it starts, so it must start again if one has changed.
        if "harness" not in stopped and any(addresses[name] != processes[name].address for name in stopped):
            process.end([processes["harness"]], self._settings.drain_seconds + EXIT_SECONDS)
            stopped = [*stopped, "harness"]

        shared = self._shared_settings(addresses)
        log_sizes = {}
        for service in stopped:
            last = processes.get(service)
            settings = shared | {
                "listen": addresses[service],
                "metrics_listen": _take_address(last.metrics_address if last else None, taken),
            }
            if service == "harness":
                settings |= self._http_settings(_take_address(last.http_address if last else None, taken))
            log_sizes[service] = process.rotate(self._home.log(service))
            processes[service] = self._spawn(service, settings)
            self._home.write_processes(processes)
        return log_sizes

    def _shared_settings(self, addresses: dict[Service, str]) -> dict[str, str]:
        settings = {"home": str(self._home.folder), "token": self._home.keep_token(self._settings.plain_token)}
        settings |= {f"{service}_address": addresses[service] for service in SERVICES if service != "harness"}
        # These are for remote meshes. An empty value unsets one.
        return settings | dict.fromkeys([*Tls.model_fields, "health_listen"], "")

    def _http_settings(self, free_address: str) -> dict[str, str]:
        """By default an OpenAI client gets the same memory as the terminal: that of the user's login."""
        defaults = {"http_listen": free_address, "default_user": getpass.getuser()}
        set_by_user = self._settings.model_dump(include=self._settings.model_fields_set & set(defaults))
        return defaults | set_by_user

    def _spawn(self, service: Service, settings: dict[str, str]) -> ServiceProcess:
        environment = os.environ | {variable(name): value for name, value in settings.items()}
        child = process.spawn(service, environment, self._home.log(service))
        return ServiceProcess(
            pid=child.pid,
            started=process.start_time(child),
            address=settings["listen"],
            metrics_address=settings["metrics_listen"],
            http_address=settings.get("http_listen", ""),
            settings_digest=_settings_digest(),
        )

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
            now = time.monotonic()
            if now - started > START_SECONDS:
                raise MeshError(
                    Reason.START_FAILED, f"{waiting[0]} is not serving.", f"See `nightmesh logs {waiting[0]}`."
                )
            if waiting and now - reported > 10:
                reported = now
                self._progress(f"Still loading {' and '.join(waiting)} ({now - started:.0f} s)")
            time.sleep(0.2)

    def _cause(self, service: Service, log_start: int) -> str:
        lines = self._home.log(service).read_bytes()[log_start:].decode(errors="replace").splitlines()
        for line in reversed(lines):
            with suppress(ValueError, KeyError, TypeError):
                return str(json.loads(line)["cause"])
        return "\n".join(lines[-5:]) or "it was killed, perhaps for lack of memory."


def _take_address(preferred: str | None, taken: list[str]) -> str:
    """Finds a free address, and adds it to `taken`."""
    address = process.free_address(preferred, taken)
    taken.append(address)
    return address


def _settings_digest() -> str:
    given = sorted((name, value) for name, value in os.environ.items() if name.startswith(PREFIX))
    return hashlib.sha256(json.dumps(given).encode()).hexdigest()[:16]
