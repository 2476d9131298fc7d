"""The npm package as a user gets it: packed, and installed in a fresh folder outside the checkout, once a run."""

import atexit
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from api import PATIENCE, Gateway
from lab import ROOT, Lab, run, stop, succeeds

SOURCE = ROOT / "sdk/typescript"
TOOLS = SOURCE / "node_modules/.bin"
# The first run downloads packages.
INSTALL_PATIENCE = 600


@cache
def project() -> Path:
    """A folder that has the package, and a copy of its tests."""
    tarball = succeeds(run(SOURCE / "build", timeout=INSTALL_PATIENCE)).strip()
    folder = Path(tempfile.mkdtemp(prefix="quorate-npm-"))
    atexit.register(shutil.rmtree, folder)
    (folder / "package.json").write_text('{"private": true}')
    options = ("--prefer-offline", "--no-audit", "--ignore-scripts", "--cache", ROOT / "target/cache/npm")
    succeeds(run("npm", "install", tarball, *options, cwd=folder, timeout=INSTALL_PATIENCE))
    shutil.copytree(SOURCE / "test", folder, dirs_exist_ok=True)
    return folder


def access(gateway: Gateway) -> dict[str, str]:
    return {"url": gateway.url, "token": gateway.token_file.read_text()}


def party(lab: Lab, *options: object) -> dict[str, object]:
    """A new key, with a gateway of its own and 2^80 in an account."""
    key = lab.new_key("--write", "all", "--blocks")
    own = {"key": lab.public_key(key), "key_file": key, "account": lab.funded_account(2**80, key=key)}
    return own | access(lab.gateway(*options, key=key))


def node_test(name: str, **setting: object) -> None:
    """Runs one of the package's test files, which finds the setting in the variable SETTING."""
    variables = {**os.environ, "SETTING": json.dumps(setting, default=str)}
    command, pipes = ["node", "--test-reporter", "tap", name], {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=project(), env=variables, text=True, process_group=0, **pipes) as node:
        try:
            report, _ = node.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            # With any gateway that it has started.
            os.killpg(node.pid, signal.SIGKILL)
            report, _ = node.communicate()
    assert node.returncode == 0, report
    assert re.search(r"^# pass [1-9]", report, re.MULTILINE), report


@cache
def _verifier() -> subprocess.Popen:
    """One process for all cluster files, since starting Node takes longer than most verdicts."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen(["node", "verdicts.mjs"], cwd=project(), text=True, **pipes)
    atexit.register(stop, process)
    return process


def typescript_causes(cluster_file: Path, texts: list[str]) -> list[str | None]:
    """Why each is refused, or `None` if it is valid."""
    print(json.dumps({"cluster": str(cluster_file), "texts": texts}), file=_verifier().stdin, flush=True)
    line = _verifier().stdout.readline()
    assert line, "the verifier threw something other than a ReceiptError"
    return json.loads(line)


def typescript_verdicts(cluster_file: Path, texts: list[str]) -> list[bool]:
    return [cause is None for cause in typescript_causes(cluster_file, texts)]
