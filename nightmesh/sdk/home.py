"""The folder in which a local mesh keeps its token, its addresses and its logs."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from nightmesh.core.files import save_atomically
from nightmesh.core.settings import Service


class ServiceProcess(BaseModel):
    pid: int
    started: float  # with the pid, it tells this process from a later one that has its number
    address: str
    metrics_address: str
    settings_digest: str
    http_address: str = ""


PROCESSES = TypeAdapter(dict[Service, ServiceProcess])


@dataclass(frozen=True)
class Home:
    folder: Path

    def create(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.folder / "logs").mkdir(mode=0o700, exist_ok=True)

    def log(self, service: Service) -> Path:
        return self.folder / "logs" / f"{service}.log"

    def read_token(self) -> str:
        return (self.folder / "token").read_text().strip()

    def keep_token(self, chosen: str | None) -> str:
        """The chosen token, or else the one already here, or else a new one."""
        if chosen or not (self.folder / "token").exists():
            save_atomically(self.folder / "token", (chosen or secrets.token_urlsafe(32)).encode())
        return self.read_token()

    def read_processes(self) -> dict[Service, ServiceProcess]:
        path = self.folder / "processes.json"
        return PROCESSES.validate_json(path.read_bytes()) if path.exists() else {}

    def write_processes(self, processes: dict[Service, ServiceProcess]) -> None:
        save_atomically(self.folder / "processes.json", PROCESSES.dump_json(processes, indent=2))
