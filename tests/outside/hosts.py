"""Hosts in network namespaces, each with its own /etc/hosts and folder, and with no route out."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from lab import QUORATE, ROOT, run, stop, succeeds


def documented(page: str, start: str) -> str:
    """The first command on that page of the manual that starts so."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return next(re.sub(r"\s+#.*", "", line) for line in lines if line.startswith(start))


class Host:
    def __init__(self, network: "Network", name: str) -> None:
        self.network, self.name, self.folder = network, name, network.folder / name
        self.folder.mkdir()
        (self.folder / "hosts").touch()
        # The namespaces last as long as this process, which ends when its input does.
        keep = f"mount --bind {self.folder}/hosts /etc/hosts && ip link set lo up && echo up && exec cat"
        command = ["unshare", "--net", "--mount", "sh", "-c", keep]
        self.keeper = network.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert self.keeper.stdout
        assert self.keeper.stdout.readline() == b"up\n"

    def _command(self, script: str) -> list[str]:
        enter = ["nsenter", "--target", str(self.keeper.pid), "--net", "--mount", f"--wd={self.folder}"]
        variables = [f"PATH={QUORATE.parent}:{os.environ['PATH']}", "QUORATE_CLUSTER=cluster.toml"]
        return [*enter, "env", *variables, "bash", "-euo", "pipefail", "-c", f"cd {self.folder}; {script}"]

    def try_to(self, script: str) -> subprocess.CompletedProcess[str]:
        return run(*self._command(script))

    def do(self, script: str) -> str:
        return succeeds(self.try_to(script))

    def start(self, command: str) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("a") as log:
            words = self._command(f"exec {command}")
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.network.callback(stop, process)
        return process

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def plug(self, into: "Host", device: str = "eth0") -> None:
        """The far end is named after this host."""
        self.do(
            f"ip link add {device} type veth peer name {self.name} netns {into.keeper.pid}; ip link set {device} up"
        )
        into.do(f"ip link set {self.name} up")

    def resolve(self, names: dict[str, list[str]]) -> None:
        """Like Debian, it maps its own name to loopback."""
        table = {**names, f"{self.name}.example.org": ["127.0.1.1"], "localhost": ["127.0.0.1"]}
        (self.folder / "hosts").write_text("".join(f"{ip} {name}\n" for name, ips in table.items() for ip in ips))

    def send(self, file: str, *to: "Host") -> None:
        for host in to:
            shutil.copy(self.folder / file, host.folder)


class Network(ExitStack):
    """Hosts on one switch."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder

    def __enter__(self) -> "Network":
        self.switch = Host(self, "switch")
        self.switch.do("ip link add lan type bridge; ip link set lan up")
        return self

    def host(self, name: str, *addresses: str) -> Host:
        host = Host(self, name)
        host.plug(self.switch)
        self.switch.do(f"ip link set {name} master lan")
        for address in addresses:
            host.do(
                f"ip address add {address}/64 dev eth0 nodad"
                if ":" in address
                else f"ip address add {address}/24 dev eth0"
            )
        return host

    def behind_nat(self, name: str, public: str) -> tuple[Host, Host]:
        """A host with a private address, and its router, which forwards no port."""
        router, host = self.host(f"{name}-nat", public), Host(self, name)
        host.plug(router)
        host.do("ip address add 192.168.0.2/24 dev eth0; ip route add default via 192.168.0.1")
        router.do(
            f"ip address add 192.168.0.1/24 dev {name}; echo 1 >/proc/sys/net/ipv4/ip_forward;"
            "nft add table nat;"
            "nft 'add chain nat before { type nat hook prerouting priority -100; }';"
            "nft 'add chain nat after { type nat hook postrouting priority 100; }';"
            "nft add rule nat after oifname eth0 masquerade"
        )
        return host, router
