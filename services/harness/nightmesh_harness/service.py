"""Starting the harness."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from nightmesh.server.background import in_background
from nightmesh.server.server import Host
from nightmesh.storage import open_store
from nightmesh.v1.harness_pb2_grpc import add_HarnessServiceServicer_to_server
from nightmesh_harness.api.servicer import HarnessServicer
from nightmesh_harness.chat.chats import Chats
from nightmesh_harness.chat.sessions import Sessions
from nightmesh_harness.chat.sweeper import SessionSweeper
from nightmesh_harness.openai_api.routes import serving_openai
from nightmesh_harness.peers import connect_peers
from nightmesh_harness.runs.backups import serve_backups_with_runs
from nightmesh_harness.runs.control import RunControl
from nightmesh_harness.runs.index import RunIndex
from nightmesh_harness.runs.scheduler import Scheduler
from nightmesh_harness.settings import HarnessSettings


@asynccontextmanager
async def lifespan(host: Host[HarnessSettings]) -> AsyncIterator[None]:
    settings = host.settings
    async with open_store(settings, "harness") as store, connect_peers(settings) as peers:
        index = RunIndex(store)
        scheduler = Scheduler(store, index, peers, settings)
        sessions = Sessions(store, peers)
        chats = Chats(store, peers, settings, sessions)
        servicer = HarnessServicer(store, chats, sessions, RunControl(store, index), scheduler)
        add_HarnessServiceServicer_to_server(servicer, host.server)
        serve_backups_with_runs(host, store, index)
        async with (
            serving_openai(host, chats),
            in_background(scheduler.serve()),
            in_background(SessionSweeper(store, peers, sessions).serve(settings.sweep_seconds)),
            in_background(chats.marks.serve(settings.sweep_seconds)),
        ):
            yield
