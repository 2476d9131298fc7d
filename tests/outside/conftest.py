"""The cluster that most tests share, and clusters for those that break theirs."""

import os
import time
from contextlib import ExitStack

import pytest

from lab import BACKUP_AGE, QUORATE, REGISTRY, Lab


def pytest_configure():
    for program in (QUORATE, REGISTRY):
        if not program.exists():
            raise pytest.UsageError(f"there is no {program}: `cargo build --bins --examples`, or set QUORATE_BIN_DIR")
    # A developer's own cluster, key or proxy must play no part.
    for name in list(os.environ):
        if name.startswith("QUORATE_") or name.lower().endswith("_proxy"):
            del os.environ[name]


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A healthy pbft cluster. Its learner makes the cluster id, and the count of signers, harder to get right."""
    backup = tmp_path_factory.mktemp("backups") / "backup"
    backup.write_text("saved")
    os.utime(backup, (time.time() - BACKUP_AGE,) * 2)
    with Lab(tmp_path_factory.mktemp("shared")) as lab:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("QUORATE_BACKUPS", str(backup.parent))
            lab.dev("--learners", 1)
        yield lab


@pytest.fixture(scope="session")
def gateway(shared):
    return shared.gateway()


@pytest.fixture
def new_lab(tmp_path_factory):
    with ExitStack() as labs:
        yield lambda: labs.enter_context(Lab(tmp_path_factory.mktemp("lab")))


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("registry"), REGISTRY) as lab:
        yield lab.dev()
