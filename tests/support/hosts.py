"""Two machines on this one: network namespaces with one cable between them and no route out."""

import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.commands import started

MANUAL = Path(__file__).parents[2] / "docs" / "clusters.md"
ADDRESSES = ("10.99.0.1", "10.99.0.2")


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


class Host:
    """Its commands have a home of their own, no sight of the other's, and no name server."""

    def __init__(self, top, number):
        self.name, self.address = f"casino-{secrets.token_hex(4)}", ADDRESSES[number]
        self.home, self._other_home = top / str(number), top / str(1 - number)
        self.log = top / f"log-{number}.txt"
        self.home.mkdir()
        self._variables = {
            "HEAD": ADDRESSES[0],
            "OWN": self.address,
            "NODE": number,
            "CORES": 1,
            "HOME": self.home,
            "TMPDIR": self.home,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }

    def start(self, script, log=None):
        """A block during which these shell commands run."""
        variables = [f"{name}={value}" for name, value in self._variables.items()]
        mounts = f"mount -t tmpfs none {self._other_home}; mount --bind /dev/null /etc/resolv.conf"
        script = f"{mounts}; cd; {script}"
        command = ["ip", "netns", "exec", self.name, "env", *variables, "bash", "-ec", script]
        return started(*command, log=log or self.log)

    def set_cable(self, state):
        """Up or down. No connection is told."""
        ip("-n", self.name, "link", "set", "cable", state)

    def attempts_to_get_out(self):
        """The connections and packets for which it had no route."""
        names, counts, *_ = ip("netns", "exec", self.name, "cat", "/proc/net/snmp").splitlines()
        return int(counts.split()[names.split().index("OutNoRoutes")])

    def processes(self):
        return [int(number) for number in ip("netns", "pids", self.name).split()]

    def remove(self):
        while numbers := self.processes():
            for number in numbers:
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(number).kill()
        ip("netns", "delete", self.name)


@contextmanager
def two_hosts():
    if not shutil.which("ip") or os.geteuid():
        pytest.skip("needs root and iproute2")
    with ExitStack() as stack:
        # Not pytest's tmp_path, which is too long for the path of a Unix socket.
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="h")))
        first, second = hosts = Host(top, 0), Host(top, 1)
        for host in hosts:
            ip("netns", "add", host.name)
            stack.callback(host.remove)
        other_end = ("peer", "name", "cable", "netns", second.name)
        ip("-n", first.name, "link", "add", "cable", "type", "veth", *other_end)
        for host in hosts:
            ip("-n", host.name, "address", "add", f"{host.address}/30", "dev", "cable")
            ip("-n", host.name, "link", "set", "lo", "up")
            host.set_cable("up")
            # Ray looks this route up, and sends nothing. It ends here, so as not to be counted.
            ip("-n", host.name, "route", "add", "8.8.8.8", "dev", "lo", "src", host.address)
            assert "default" not in ip("-n", host.name, "route")
        yield hosts


def commands_in_the_manual(beginning):
    """The lines of the one block of docs/clusters.md that begins so."""
    blocks = re.findall(r"^```\w*\n(.*?)\n```$", MANUAL.read_text(), re.DOTALL | re.MULTILINE)
    (block,) = [one for one in blocks if one.startswith(beginning)]
    return block
