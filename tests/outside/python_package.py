"""The Python package as a user gets it: a wheel, installed in a fresh venv outside the checkout, once for each run."""

import atexit
import importlib
import shutil
import subprocess
import sys
import tempfile
import textwrap
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path

from api import PATIENCE, fresh
from lab import ROOT, run, succeeds

SOURCE = ROOT / "sdk/python"
# With nothing built yet, it compiles the whole client.
BUILD_PATIENCE = 1800


@cache
def python() -> Path:
    """The interpreter of a venv that has the package, and nothing else."""
    wheel = succeeds(run(SOURCE / "build", "--debug", timeout=BUILD_PATIENCE)).splitlines()[-1]
    folder = Path(tempfile.mkdtemp(prefix="quorate-venv-"))
    atexit.register(shutil.rmtree, folder)
    venv.create(folder, symlinks=True)
    succeeds(run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-index", wheel))
    return folder / "bin/python"


@cache
def _imported():
    (packages,) = python().parents[1].glob("lib/*/site-packages")
    sys.path.insert(0, str(packages))
    return importlib.import_module("quorate")


class _Package:
    """Stands for the module, so that a run which only collects its tests builds nothing."""

    def __getattr__(self, name):
        if name.startswith("_") or name == "pytestmark":
            raise AttributeError(name)
        return getattr(_imported(), name)


quorate = _Package()


def connect(lab, key=None, timeout=PATIENCE):
    return quorate.Client(lab.file, key or lab.client_key, timeout=timeout)


def connect_async(lab, timeout=PATIENCE):
    return quorate.AsyncClient(lab.file, lab.client_key, timeout=timeout)


def new_account(lab, client, balance=0):
    """An account of euros that the client's party owns."""
    name, bank = fresh("account"), fresh("bank")
    client.open_account(name, "EUR")
    if balance:
        with connect(lab, lab.admin_key) as admin:
            admin.open_account(bank, "EUR", overdraft=True)
            admin.transfer(bank, name, balance, id=bank)
    return name


def take(stream, count):
    """The next events. A stream by itself would wait for ever."""
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(list, islice(stream, count)).result(PATIENCE)
        except TimeoutError:
            stream.close()
            raise


def script(lab, text):
    """The command that runs this text, with `client` connected."""
    start = f"from quorate import *\nfiles = {str(lab.file)!r}, {str(lab.client_key)!r}\n"
    return python(), "-u", "-c", f"{start}client = Client(*files, timeout={PATIENCE})\n{textwrap.dedent(text)}"


@contextmanager
def started(*command):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([str(word) for word in command], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def python_verdicts(cluster_file: Path, texts: list[str]) -> list[bool]:
    try:
        cluster = quorate.Cluster.load(cluster_file)
    except quorate.ConfigError:
        return [False] * len(texts)

    def verdict(text: str) -> bool:
        try:
            cluster.verify_receipt(text)
        except quorate.InvalidReceiptError:
            return False
        return True

    return [verdict(text) for text in texts]
