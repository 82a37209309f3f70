import socket

from nightmesh.local import process


def test_a_port_that_was_chosen_is_not_chosen_again_and_can_be_served_on(monkeypatch):
    first = process.free_address(None, [])
    port = int(first.rpartition(":")[2])
    monkeypatch.setattr(process, "PORTS", [port] * 450 + list(process.PORTS[:50]))
    assert first not in {process.free_address(None, []) for _ in range(5)}
    socket.create_server((process.LOOPBACK, port)).close()
