"""The npm package as a user gets it: packed, and installed in a fresh folder outside the checkout, once for each run."""

import atexit
import json
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from lab import ROOT, run, stop, succeeds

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


def node_test(name: str, **setting: object) -> None:
    """Runs one of the package's test files, which finds the setting in the variable SETTING."""
    variables = {**os.environ, "SETTING": json.dumps(setting, default=str)}
    report = succeeds(run("node", "--test", "--test-reporter", "tap", name, cwd=project(), env=variables))
    assert "# fail 0" in report
    assert "# pass 0" not in report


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
