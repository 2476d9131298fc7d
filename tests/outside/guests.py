"""Modules, built once for each run, and scripts for `quorate module run`."""

import atexit
import json
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from lab import QUORATE, ROOT, run, succeeds

# Each template's file of its own code.
LANGUAGES = {"rust": "src/lib.rs", "assemblyscript": "assembly/index.ts", "c": "module.c"}
# The first run installs compilers.
INSTALL_PATIENCE = 900
I128_MAX = 2**127 - 1


@cache
def compilers() -> dict[str, str]:
    """The variables with which `make` builds a module."""
    path = succeeds(run(ROOT / "deploy/with-wasm", "printenv", "PATH", timeout=INSTALL_PATIENCE)).strip()
    return {"PATH": path, "npm_config_cache": str(ROOT / "target/cache/npm"), "npm_config_prefer_offline": "true"}


def make(*words: object) -> None:
    succeeds(run("make", *words, env=os.environ | compilers(), timeout=INSTALL_PATIENCE))


@cache
def _examples() -> Path:
    make("-C", ROOT, "examples")
    return ROOT / "target/examples"


def example(name: str) -> Path:
    return _examples() / f"{name}.wasm"


def build_template(folder: Path, language: str, source: Path | None = None) -> Path:
    """Builds a new project, with `source` in place of its counter."""
    succeeds(run(QUORATE, "module", "new", folder, "--language", language))
    if source:
        shutil.copyfile(source, folder / LANGUAGES[language])
    make("-C", folder)
    return folder / "module.wasm"


@cache
def probe(language: str) -> Path:
    """A module that has an operation for each function of the language's SDK."""
    folder = Path(tempfile.mkdtemp(prefix="quorate-probe-"))
    atexit.register(shutil.rmtree, folder)
    return build_template(folder, language, ROOT / f"tests/outside/probes/probe{Path(LANGUAGES[language]).suffix}")


def run_steps(module: Path, *steps: str, argument: str = "") -> list[dict]:
    """What the deployment gave, and then each step."""
    options = (f"--argument={argument}",) if argument else ()
    done = run(QUORATE, "module", "run", module, "--json", *options, "--", *steps)
    assert '"steps"' in done.stdout, done.stdout + done.stderr
    outcomes = json.loads(done.stdout)["steps"]
    assert done.returncode == (1 if outcomes[0]["code"] else 0), done.stderr
    return outcomes


def play(module: Path, script: str, argument: str = "") -> list[dict]:
    """Runs lines of `STEP`, `STEP => RESULT` or `STEP => refused CODE`. A plain step must not be refused."""
    lines = [line.strip().partition(" => ") for line in script.splitlines() if line.strip()]
    deployment, *outcomes = run_steps(module, *(step.rstrip() for step, _, _ in lines), argument=argument)
    assert deployment["code"] is None, deployment
    for number, ((_, _, expected), outcome) in enumerate(zip(lines, outcomes, strict=True), 1):
        found = f"refused {outcome['code']}" if outcome["code"] else outcome["result"] if expected else ""
        assert found == expected, f"step {number} gave {found!r}, and not {expected!r}: {outcome}"
    return outcomes


def events(outcomes: list[dict]) -> list[tuple[str, str]]:
    return [(event["party"], event["data"]) for outcome in outcomes for event in outcome["events"]]


@cache
def party(name: str) -> str:
    """The key that this name has in a script."""
    return play(example("counter-c"), f":as {name}")[0]["result"]
