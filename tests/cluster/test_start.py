"""The embedded start, up to the call that would start Ray."""

import signal
import sys

import pytest
import ray

from novelcap.cluster.start import embedded_ray
from novelcap.errors import InfrastructureError


@pytest.fixture(autouse=True)
def our_handler():
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    yield
    signal.signal(signal.SIGTERM, before)


def test_a_time_out_is_one_line(monkeypatch):
    def time_out(*_, **__):
        raise Exception("The current node timed out during startup. This could happen because of the raylet.")

    monkeypatch.setattr(ray, "init", time_out)
    expected = r"^Ray did not start \(The current node timed out during startup\)\. Check [^\n]*$"
    with pytest.raises(InfrastructureError, match=expected), embedded_ray():
        pass


def test_a_sigterm_while_ray_starts_reaches_our_handler(monkeypatch):
    def interrupted(*_, **__):
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(number))  # as Ray's does
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(ray, "init", interrupted)
    with pytest.raises(KeyboardInterrupt), embedded_ray():
        pass
    assert signal.getsignal(signal.SIGTERM) is signal.default_int_handler


@pytest.mark.parametrize(("system", "gpus"), [("darwin", 0), ("linux", None)])
def test_apple_silicon_is_not_counted_as_a_gpu(monkeypatch, system, gpus):
    asked = {}
    monkeypatch.setattr(ray, "init", lambda address, **settings: asked.update(settings))
    monkeypatch.setattr(sys, "platform", system)
    with embedded_ray():
        assert asked["num_gpus"] == gpus
