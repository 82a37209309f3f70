"""The TLS settings, and the credentials that they give a client or a server."""

import ssl
from pathlib import Path
from typing import Annotated, Literal, Self

import grpc
from pydantic import AfterValidator, BaseModel, model_validator

from nightmesh.core.errors import MeshError, Reason

File = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class Tls(BaseModel):
    tls: Literal["off", "on", "mutual"] = "off"
    tls_ca: File | None = None
    tls_cert: File | None = None
    tls_key: File | None = None

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if self.tls == "off" and (self.tls_ca or self.tls_cert):
            raise ValueError("certificates are given, and TLS is off; set NIGHTMESH_TLS=on")
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("a TLS certificate and its key are given together")
        if self.tls == "mutual" and not (self.tls_ca and self.tls_cert):
            raise ValueError("mutual TLS needs an authority, a certificate and its key")
        return self

    def channel_credentials(self) -> grpc.ChannelCredentials | None:
        if self.tls == "off":
            return None
        self._context(ssl.Purpose.SERVER_AUTH)  # gRPC would only log that a file is unusable
        return grpc.ssl_channel_credentials(_read(self.tls_ca), _read(self.tls_key), _read(self.tls_cert))

    def server_credentials(self) -> grpc.ServerCredentials | None:
        if not self.server_context():
            return None
        pair = (_read(self.tls_key) or b"", _read(self.tls_cert) or b"")
        is_mutual = self.tls == "mutual"
        return grpc.ssl_server_credentials([pair], _read(self.tls_ca) if is_mutual else None, is_mutual)

    def server_context(self) -> ssl.SSLContext | None:
        if self.tls == "off":
            return None
        if not self.tls_cert:
            raise MeshError(Reason.BAD_SETTING, "TLS is on, with no certificate.", "Set NIGHTMESH_TLS_CERT.")
        context = self._context(ssl.Purpose.CLIENT_AUTH)
        context.verify_mode = ssl.CERT_REQUIRED if self.tls == "mutual" else ssl.CERT_NONE
        return context

    def _context(self, purpose: ssl.Purpose) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(purpose, cafile=self.tls_ca)
            if self.tls_cert:
                context.load_cert_chain(self.tls_cert, self.tls_key, password="")
        except OSError as error:
            files = ", ".join(str(path) for path in (self.tls_ca, self.tls_cert, self.tls_key) if path)
            raise MeshError(Reason.BAD_SETTING, f"{files}: {error}.", "Give PEM files, with no password.") from None
        return context


def _read(path: Path | None) -> bytes | None:
    return path.read_bytes() if path else None
