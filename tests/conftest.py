import os
import shutil
import tempfile
from pathlib import Path

import pytest
from helpers import Reference, outfits, two_domains
from hypothesis import settings

import stylecore
import stylecore.tasks

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# Before Prefect is imported, so that no test reaches the developer's own server or database.
PREFECT_HOME = os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="stylecore-prefect-")
for variable in ("PREFECT_API_URL", "PREFECT_API_KEY", "PREFECT_PROFILE"):
    os.environ.pop(variable, None)


def pytest_unconfigure():
    shutil.rmtree(PREFECT_HOME, ignore_errors=True)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Every test's default workspace is its own."""
    monkeypatch.setenv("STYLECORE_WORKSPACE", str(tmp_path / "workspace"))
    return tmp_path / "workspace"


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("STYLECORE_TEST_DATA"):
        pytest.skip("STYLECORE_TEST_DATA is not set")
    return Path(os.environ["STYLECORE_TEST_DATA"])


@pytest.fixture(scope="session")
def reference(real_data):
    if not (real_data.parent / "reference").is_dir():
        pytest.skip("there are no reference outputs beside STYLECORE_TEST_DATA")
    return Reference(real_data.parent / "reference")


@pytest.fixture
def pairs(tmp_path):
    """The dataset `pairs`, with the domains warm and cold."""
    return stylecore.ingest("folder", two_domains(tmp_path / "source"), name="pairs")


@pytest.fixture
def ccp(tmp_path):
    return stylecore.ingest("ccp", outfits(tmp_path / "ccp"))


@pytest.fixture(scope="session")
def _trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    stylecore.ingest("folder", two_domains(root / "source"), name="pairs", workspace=root / "workspace")
    stylecore.train(
        "cyclegan",
        dataset="pairs",
        domains="warm,cold",
        name="tiny",
        preset="tiny",
        settings={"learning_rate": 0.005},
        workspace=root / "workspace",
        device="cpu",
    )
    return root


@pytest.fixture
def trained(_trained, tmp_path):
    """A workspace with the dataset `pairs` and the finished run `tiny`, whose folder this is."""
    shutil.copytree(_trained, tmp_path, dirs_exist_ok=True)
    return tmp_path / "workspace/runs/tiny"


@pytest.fixture(scope="session")
def server():
    """One Prefect server for all the tests, and for the commands that they start."""
    from prefect.settings import get_current_settings
    from prefect.testing.utilities import prefect_test_harness

    with prefect_test_harness(server_startup_timeout=180):
        yield os.environ | {"PREFECT_API_URL": get_current_settings().api.url}
