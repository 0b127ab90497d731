import threading

import pytest
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE

from novelcap.tracking import outbox
from novelcap.tracking.outbox import Outbox


def test_records_wait_out_an_outage_and_keep_their_order(monkeypatch):
    monkeypatch.setattr(outbox, "_RETRY_SECONDS", 0.01)
    back, arrived, said = threading.Event(), [], []

    def deliver(number):
        if not back.is_set():
            raise MlflowException("API request failed with exception ConnectionError")
        arrived.append(number)

    box = Outbox(patient=True, say=said.append)
    for number in range(3):
        box.send(lambda number=number: deliver(number))
    assert (box.drain(0.05), arrived) == (False, [])
    back.set()
    assert (box.drain(600), arrived) == (True, [0, 1, 2])
    assert said[0].startswith("MLflow is away")
    box.close()


def test_a_refusal_is_raised_and_later_records_still_arrive():
    def refused():
        raise MlflowException("no such param", INVALID_PARAMETER_VALUE)

    box, arrived = Outbox(patient=True, say=pytest.fail), []
    box.send(refused)
    box.send(lambda: arrived.append(1))
    with pytest.raises(MlflowException, match="no such param"):
        box.drain(600)
    assert arrived == [1]
    box.close()
