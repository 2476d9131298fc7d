"""Each tutorial, typed line by line into one shell."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress

import pytest

from api import PATIENCE
from guests import compilers
from lab import QUORATE, ROOT, eventually, reserved_ports

SHIM = """#!/bin/sh
[ "$1" = dev ] && set -- "$@" --base-port {port}
exec {program} "$@"
"""


class Shell:
    def __init__(self, process, folder, outputs):
        self.process, self.folder, self.outputs, self.typed = process, folder, outputs, 0

    def enter(self, line):
        """Give the exit code, and the files of its output, to which a background job goes on writing."""
        self.typed += 1
        out, err, code = files = [self.outputs / f"{self.typed}.{kind}" for kind in ("out", "err", "code")]
        self.process.stdin.write("{{ {}\n}} </dev/null >{} 2>{}; echo $? >{}\n".format(line, *map(quote, files)))
        self.process.stdin.flush()
        return int(eventually(f"`{line}` ends", lambda: code.exists() and code.read_text())), out, err


def quote(path):
    return shlex.quote(str(path))


@pytest.fixture
def shell(tmp_path_factory):
    empty, tools = tmp_path_factory.mktemp("tutorial"), tmp_path_factory.mktemp("shell")
    with reserved_ports(4) as port:
        (tools / "quorate").write_text(SHIM.format(port=port, program=quote(QUORATE)))
        (tools / "quorate").chmod(0o755)
        env = {**os.environ, "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
        bash = subprocess.Popen(["bash"], stdin=subprocess.PIPE, text=True, cwd=empty, env=env, start_new_session=True)
        yield Shell(bash, empty, tools)
        # After a failure `dev` still runs, in the shell's group.
        with suppress(ProcessLookupError):
            os.killpg(bash.pid, signal.SIGTERM)
        bash.communicate(timeout=PATIENCE)


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def replicas_once_running(out, err):
    def announced():
        assert "quorate: " not in err.read_text()
        return "Running" in out.read_text() and "Ctrl-C" in out.read_text()

    eventually("`dev` says that it is running", announced)
    return [int(pid) for pid in re.findall(r"pid (\d+)", out.read_text())]


def follow(shell, name):
    """Types each line, and yields it afterwards. A block of Rust is saved as the file that its first line names."""
    page = (ROOT / "docs/engineer" / name).read_text()
    replicas, verified = [], 0
    for language, block in re.findall(r"^```(sh|rust)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "rust":
            (shell.folder / re.match(r"// (.+)", block)[1]).write_text(block)
            continue
        for line in filter(str.strip, block.splitlines()):
            if line.startswith("quorate verify"):
                assert len(replicas) == 4
                assert not any(map(is_alive, replicas)), "a receipt must be checked with the cluster stopped"
                verified += 1
            code, out, err = shell.enter(line)
            promise = re.search(r"# (prints|fails): (.+)$", line)
            kind, text = promise.groups() if promise else ("prints", "")
            assert code == (1 if kind == "fails" else 0), f"{line}\n{err.read_text()}"
            assert text in (err if kind == "fails" else out).read_text(), line
            if line.startswith("quorate dev"):
                replicas = replicas_once_running(out, err)
                assert all(map(is_alive, replicas))
            yield line
    assert verified


@pytest.mark.parametrize("name", ["tutorial.md", "settlement-tutorial.md"])
def test_every_line_does_what_the_tutorial_says(shell, name):
    assert list(follow(shell, name))


def test_the_module_tutorial_changes_its_rule_under_load(shell):
    shell.enter(f"PATH={quote(shell.outputs)}:{quote(compilers()['PATH'])}")
    log, changes = shell.folder / "load.log", 0

    def load_goes_on():
        before = eventually("the load starts", lambda: log.exists() and log.stat().st_size)
        eventually("the load pays again", lambda: log.stat().st_size > before)

    for line in follow(shell, "module-tutorial.md"):
        is_change = re.match(r"enact |quorate admin submit deploy.toml [^#]*$", line)
        if is_change or line == "load=$!":
            load_goes_on()
        changes += bool(is_change)
    assert changes == 4
    assert not (shell.folder / "failures").exists()
