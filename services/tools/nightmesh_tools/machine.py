"""What runs and listens beside the service. Arguments are never read: they hold secrets."""

import os
import socket
from contextlib import suppress

import psutil

from nightmesh.v1 import tools_pb2 as pb
from nightmesh_tools.excerpt import printable

SHOWN_PROCESSES = 20
SHOWN_PORTS = 100


def processes(request: pb.ProcessesRequest) -> pb.ProcessesResponse:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            name = _name(process.pid)
            if request.name.casefold() in name.casefold():
                memory = process.memory_info().rss
                found.append(pb.ProcessesResponse.Process(pid=process.pid, name=name, memory_bytes=memory))
    found.sort(key=lambda process: -process.memory_bytes)
    return pb.ProcessesResponse(processes=found[:SHOWN_PROCESSES], total=len(found), scope=_scope())


def ports() -> pb.PortsResponse:
    listening = {}
    for connection in psutil.net_connections("inet"):
        is_tcp = connection.type == socket.SOCK_STREAM
        # UDP has no listening state: a socket with no peer takes datagrams from anyone.
        is_listening = connection.status == psutil.CONN_LISTEN if is_tcp else not connection.raddr
        if connection.laddr and is_listening:
            protocol = "tcp" if is_tcp else "udp"
            listening[connection.laddr.port, protocol, connection.laddr.ip] = connection.pid
    response = pb.PortsResponse(total=len(listening), scope=_scope())
    for (port, protocol, address), pid in sorted(listening.items())[:SHOWN_PORTS]:
        response.ports.add(protocol=protocol, address=address, port=port, process=_name(pid) if pid else "")
    return response


def _name(pid: int) -> str:
    with suppress(psutil.Error):
        # psutil completes a long name from the command line, where a program may have put anything.
        return printable(psutil.Process(pid).name().partition(" ")[0])
    return ""


def _scope() -> str:
    return "this pod" if "KUBERNETES_SERVICE_HOST" in os.environ else "this machine"
