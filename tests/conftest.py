"""The servers live for the session. Each test gets an empty account, as `w`."""

import os
from pathlib import Path

import pytest

from sim.cloud import Cloud
from sim.kube import Kube
from sim.world import World

ROOT = Path(__file__).parent.parent


def pytest_collection_modifyitems(items):
    """test_permissions.py judges the calls that the other tests caused, so it runs last."""
    items.sort(key=lambda item: item.path.name == "test_permissions.py")


@pytest.fixture(scope="session")
def binary():
    path = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/eksfix"
    assert path.is_file(), f"there is no {path}: run ./test, which builds it"
    return path


@pytest.fixture(scope="session")
def cloud():
    return Cloud()


@pytest.fixture(scope="session")
def kube(cloud, tmp_path_factory):
    server = Kube(tmp_path_factory.mktemp("kube"), f"{cloud.url}/token-review")
    yield server
    server.stop()


@pytest.fixture
def session_calls(cloud):
    """Every AWS call that eksfix has made in this session, as a set of (service:Action, whether it writes)."""
    return cloud.session_calls


@pytest.fixture
def w(cloud, kube, tmp_path, binary):
    return World(cloud, kube, tmp_path, binary)
