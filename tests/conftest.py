import os

import pytest

# Tests run side by side, on tiny problems: more threads would only contend.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the engine's tests run: cpu or cuda")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty store for each test."""
    monkeypatch.setenv("PINNSPEC_HOME", str(tmp_path / "home"))
    return tmp_path / "home"
