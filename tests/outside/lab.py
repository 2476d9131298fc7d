"""Real clusters and gateways on free loopback ports, which end with the test that started them."""

import json
import os
import random
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from api import PATIENCE, Gateway, fresh

ROOT = Path(__file__).resolve().parents[2]
BIN_DIR = ROOT / os.environ.get("QUORATE_BIN_DIR", "target/debug")
QUORATE, REGISTRY = BIN_DIR / "quorate", BIN_DIR / "examples/registry"
PORTS_PER_REPLICA = 10
# Of the file that the shared cluster takes for its latest backup, in seconds.
BACKUP_AGE = 7200


def eventually(what, check):
    deadline = time.monotonic() + PATIENCE
    while not (found := check()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return found


def run(*command, **options):
    options = {"timeout": PATIENCE, "stdin": subprocess.DEVNULL, **options}
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)


def succeeds(done):
    assert done.returncode == 0, f"{done.args}: {done.stdout}{done.stderr}"
    return done.stdout


def fails(done, code=1):
    assert done.returncode == code, f"{done.args}: {done.stdout}{done.stderr}"
    assert "Traceback" not in done.stderr
    return done.stderr


@contextmanager
def reserved_ports(replicas):
    """Give a base port. Like the Rust tests, it holds the last TCP port of each ten, so both can run at once."""
    for _ in range(200):
        # Below the ports that the kernel hands out.
        base = random.SystemRandom().randrange(1000, 3000) * PORTS_PER_REPLICA
        with ExitStack() as markers:
            try:
                for first in range(base, base + replicas * PORTS_PER_REPLICA, PORTS_PER_REPLICA):
                    markers.enter_context(socket.create_server(("127.0.0.1", first + PORTS_PER_REPLICA - 1)))
                    for port in range(first, first + 3):
                        with socket.socket(type=socket.SOCK_DGRAM) as probe:
                            probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            yield base
            return
    raise AssertionError("no range of ports is free")


def stop(process):
    process.terminate()
    try:
        process.wait(PATIENCE)
    finally:
        process.kill()


class Lab(ExitStack):
    """One cluster's folder and processes. Each process has a log in the folder, which pytest keeps."""

    def __init__(self, folder, program=QUORATE):
        super().__init__()
        self.folder, self.program, self.replicas = folder, program, {}
        self.file = folder / "cluster.toml"
        self.client_key, self.admin_key = folder / "client.pem", folder / "admin.pem"

    def init(self, *options):
        succeeds(run(self.program, "init", self.folder, "--base-port", self.base_port(), *options))
        return self

    def dev(self, *options):
        self._announcement(self._spawn("dev", self.folder, "--json", "--base-port", self.base_port(), *options))
        return self

    def start(self, replica, *options):
        self.replicas[replica], _ = self._spawn("run", self.folder / f"node-{replica}/node.toml", *options)

    def kill(self, replica):
        self.replicas[replica].kill()
        self.replicas[replica].wait(PATIENCE)

    def gateway(self, *options, key=None):
        # A busy machine must not turn into a timeout, unless the test asks for a short one.
        timeout = () if "--timeout" in options else ("--timeout", "40s")
        target = ("--cluster", self.file, "--key", key or self.client_key, *timeout)
        spawned = self._spawn("gateway", "--listen", "127.0.0.1:0", "--json", *target, *options)
        return Gateway(spawned[0], self._announcement(spawned))

    def cli(self, *words, key=None):
        return run(self.program, *words, "--cluster", self.file, "--key", key or self.client_key, "--timeout", "40s")

    def admin(self, *words):
        return succeeds(self.cli(*words, key=self.admin_key))

    def public_key(self, key):
        return succeeds(run(self.program, "pubkey", key)).strip()

    def new_key(self, *rights):
        key = self.folder / f"{fresh('key')}.pem"
        succeeds(run(self.program, "keygen", key))
        self.admin("admin", "grant", self.public_key(key), *rights)
        return key

    def funded_account(self, amount, name=None, key=None):
        """An account of euros that the client's key owns, with money from an issuer of its own."""
        name, bank = name or fresh("account"), fresh("bank")
        self.admin("ledger", "open", bank, "--asset", "EUR", "--overdraft")
        succeeds(self.cli("ledger", "open", name, "--asset", "EUR", key=key))
        self.admin("ledger", "transfer", bank, name, amount, "--id", bank)
        return name

    def base_port(self) -> int:
        return self.enter_context(reserved_ports(5))

    def _spawn(self, *words):
        output = self.folder / fresh(words[0])
        with output.with_suffix(".out").open("w") as out, output.with_suffix(".log").open("w") as log:
            command = [str(word) for word in (self.program, *words)]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=log)
        self.callback(stop, process)
        return process, output

    def _announcement(self, spawned):
        process, output = spawned

        def whole_line():
            assert process.poll() is None, output.with_suffix(".log").read_text()
            text = output.with_suffix(".out").read_text()
            return text.endswith("\n") and json.loads(text)

        return eventually(f"{output.name} is up", whole_line)
