import socket

import pytest

from pinnspec.errors import InputError
from pinnspec_dashboard import launch


@pytest.fixture
def used_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_used_port_is_rejected_with_a_message(used_port):
    with pytest.raises(InputError, match=f"port {used_port} is in use"):
        launch.serve(used_port)


def test_free_port_is_chosen_when_the_default_is_used(used_port, monkeypatch):
    monkeypatch.setattr(launch, "DEFAULT_PORT", used_port)
    with launch._create_listener(None) as listener:
        address, port = listener.getsockname()
    assert address == "127.0.0.1"
    assert port != used_port
