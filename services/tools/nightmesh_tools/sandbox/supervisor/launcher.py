"""The launcher, which forks a supervisor for each command, and the supervisor's life from start to end.

The service sends three descriptors for a command: a channel, the output pipe and a Landlock ruleset. On the channel it
writes the request, as a line of JSON. The supervisor answers with a line that holds its process id, and, once every
process of the command has ended, a line that holds the exit code. It ends them as soon as the service stops writing,
whether on purpose or by dying.
"""

import json
import os
import resource
import select
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from . import kernel
from .attributes import Attributes
from .calls import Call, answer_on_callers_cpu
from .files import Files
from .paths import Boundary
from .processes import end_descendants, reap
from .sockets import Sockets

CANNOT_RUN = 126
KILLED = 128 + signal.SIGKILL
# Each supervised call, and the class whose method of that name answers it.
HANDLERS = {name: kind for kind in (Attributes, Files, Sockets) for name in vars(kind) if not name.startswith("_")}


class Filter:
    def __init__(self, description: dict[str, Any]) -> None:
        self.instructions = bytes.fromhex(description["instructions"])
        self.seccomp_number: int = description["seccomp_number"]
        self.names: dict[int, str] = {number: name for name, number in description["numbers"].items()}


def main() -> None:
    service = socket.socket(fileno=int(sys.argv[1]))
    seccomp_filter = Filter(json.loads(sys.argv[2]))
    kernel.drop_privileges()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then collects the supervisors
    while descriptors := socket.recv_fds(service, 1, 3)[1]:
        if not os.fork():
            service.close()
            _run_and_exit(_supervise, seccomp_filter, *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _run_and_exit(work: Callable[..., None], *arguments: object) -> NoReturn:
    """A forked process must never return into its parent's loop."""
    try:
        work(*arguments)
        os._exit(0)
    except BaseException as error:
        os.write(sys.stderr.fileno(), f"The sandbox failed: {error!r}\n".encode())
    finally:
        os._exit(CANNOT_RUN)


def _supervise(seccomp_filter: Filter, channel: int, output: int, ruleset: int) -> None:
    os.dup2(output, sys.stdout.fileno())
    os.dup2(output, sys.stderr.fileno())
    for descriptor in (channel, output, ruleset):
        os.set_inheritable(descriptor, False)
    with open(channel, "rb", closefd=False) as reader:
        request = json.loads(reader.readline())
    os.write(channel, b"%d\n" % os.getpid())
    kernel.adopt_orphans()
    _limit(resource.RLIMIT_FSIZE, request["file_bytes"])
    signals = _pipe_for(signal.SIGCHLD, signal.SIGTERM)
    ours, theirs = socket.socketpair()
    if not (command := os.fork()):
        _run_and_exit(_become_command, seccomp_filter, request, ruleset, theirs)
    theirs.close()
    os.umask(0)  # the caller's own is applied to what is made for it
    boundary = Boundary(**request["boundary"])
    try:
        listeners = socket.recv_fds(ours, 1, 1)[1]
        handlers = {
            Attributes: Attributes(boundary),
            Files: Files(boundary),
            Sockets: Sockets(boundary, network=request["network"]),
        }
        methods = {number: getattr(handlers[HANDLERS[name]], name) for number, name in seccomp_filter.names.items()}
        code = _serve(command, channel, signals, listeners[0], methods) if listeners else CANNOT_RUN
    finally:
        end_descendants()
        boundary.remove_created()
    os.write(channel, b"%d\n" % code)


def _serve(command: int, channel: int, signals: int, listener: int, methods: dict[int, Callable[..., None]]) -> int:
    """Answers the command's calls until it ends, or until it is to be stopped."""

    def answer(call: Call) -> None:
        methods[call.number](call, *call.arguments)

    answer_on_callers_cpu(listener)
    poller = select.poll()
    for descriptor in (channel, signals, listener):
        poller.register(descriptor, select.POLLIN)
    while True:
        for descriptor, events in poller.poll():
            if descriptor == listener and events & select.POLLIN:
                with suppress(OSError):  # the caller has been killed
                    Call(listener).answer_with(answer)
            elif descriptor == listener:
                poller.unregister(listener)
            elif descriptor == channel or signal.SIGTERM in os.read(signals, 4096):
                return KILLED
            elif (code := reap(command)) is not None:
                return code


def _become_command(seccomp_filter: Filter, request: dict[str, Any], ruleset: int, supervisor: socket.socket) -> None:
    os.setsid()
    os.chdir(request["folder"])
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_DATA, request["memory_bytes"])
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    kernel.enter_landlock(ruleset)
    listener = kernel.enter_seccomp(seccomp_filter.seccomp_number, seccomp_filter.instructions)
    socket.send_fds(supervisor, [b"."], [listener])
    os.close(listener)
    os.execve(request["argv"][0], request["argv"], request["environment"])


def _limit(kind: int, most: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    if ceiling != resource.RLIM_INFINITY:
        most = min(most, ceiling)
    resource.setrlimit(kind, (most, most))


def _pipe_for(*numbers: int) -> int:
    """A pipe that gets a signal's number when it arrives."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return reader
