"""Who is calling, and what they may reach. A method is the operator's alone unless a rule here says otherwise."""

import hmac
from collections.abc import Mapping
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

from nightmesh.core.errors import MeshError, Reason
from nightmesh.core.wire import grpc_name
from nightmesh.security.revocations import Revocations
from nightmesh.security.tokens import GRANTS, Caller, verified
from nightmesh.server.settings import ServerSettings

OPERATOR = Caller(role="operator")
INFERENCE, MEMORY, TOOLS, HARNESS = map(grpc_name, ("inference", "memory", "tools", "harness"))
# A user may call these, since the harness shows them only their own runs.
RUN_METHODS = ("StartRun", "StopRun", "GetRun", "ListRuns", "WatchRun")

caller: ContextVar[Caller] = ContextVar("caller", default=OPERATOR)


class Authenticator:
    def __init__(self, settings: ServerSettings) -> None:
        if not settings.plain_token and not settings.token_keys:
            hint = "Set NIGHTMESH_TOKEN or NIGHTMESH_TOKEN_KEYS, or start with `nightmesh up`."
            raise MeshError(Reason.BAD_SETTING, "There is no token.", hint)
        self.revocations = Revocations()
        self._shared = (settings.plain_token or "").encode()
        self._verified = lru_cache(4096)(partial(verified, public_keys=settings.token_keys))

    def authenticate(self, headers: Mapping[str, str]) -> None:
        """Checks the bearer token, and sets `caller` for the rest of this call."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_shared = self._shared and hmac.compare_digest(token.encode(errors="replace"), self._shared)
        found = None
        if is_shared:
            found = OPERATOR
        elif token.isascii():
            found = self._verified(token)
        if not found or scheme.lower() != "bearer":
            hint = "Send `authorization: Bearer TOKEN`; a local mesh keeps its token in $NIGHTMESH_HOME/token."
            raise MeshError(Reason.BAD_TOKEN, "The token is missing or wrong.", hint)
        if found.has_expired:
            raise MeshError(Reason.BAD_TOKEN, "The token has expired.", "Ask the operator to run `nightmesh token`.")
        self.refuse_revoked(found)
        caller.set(found)

    def refuse_revoked(self, who: Caller) -> None:
        if self.revocations.covers(who):
            raise MeshError(Reason.BAD_TOKEN, "The token has been revoked.", "Ask the operator for a new one.")


def authorize(name: str, request: Any) -> None:
    """`name` is service/method. A user's request that names no user is given their name."""
    who = caller.get()
    service, method = name.split("/")
    is_about_a_user = service in (MEMORY, HARNESS) and hasattr(request, "user")
    if who.role == "operator" or service.startswith("grpc.reflection.") or method == "GetModel":
        return
    if who.role == "service":
        is_allowed = service in (INFERENCE, TOOLS) or (service == MEMORY and is_about_a_user)
    else:
        is_allowed = is_about_a_user or (service == HARNESS and method in RUN_METHODS)
    if not is_allowed:
        raise MeshError(Reason.NOT_ALLOWED, f"A {who.role}'s token cannot call {method}.", "Use the operator's.")
    if who.role == "user":
        _authorize_user(who, method, request)


def may_see(owner: str) -> bool:
    return caller.get().role != "user" or caller.get().user == owner


def _authorize_user(who: Caller, method: str, request: Any) -> None:
    if hasattr(request, "user"):
        request.user = request.user or who.user
        if request.user != who.user:
            raise MeshError(Reason.NOT_ALLOWED, f"This token is for {who.user!r}.", "Name that user, or none.")
    if method == "Chat":
        _require_workspace(who, request.workspace.path)
    if method == "StartRun":
        _require_workspace(who, request.task.workspace)
        # Each of these fields lets a task reach any address that the services can.
        if missing := [grant for grant in GRANTS if getattr(request.task, grant) and grant not in who.grants]:
            options = " ".join(f"--grant {grant}" for grant in missing)
            hint = f"Take that out of the task, or ask the operator for a token made with `nightmesh token {options}`."
            raise MeshError(Reason.NOT_ALLOWED, f"This token does not grant `{'` or `'.join(missing)}`.", hint)


def _require_workspace(who: Caller, workspace: str) -> None:
    # Whole names only: below a folder that they can write, a user could put a link to anyone's.
    if workspace and workspace not in who.workspaces:
        hint = "Ask the operator for one made with `nightmesh token --workspace`."
        raise MeshError(Reason.NOT_ALLOWED, f"This token does not grant the workspace {workspace}.", hint)
