"""Ray that listens on loopback alone, and calls no other address."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

LOOPBACK = "127.0.0.1"
_TOKEN = secrets.token_hex(32)  # Ray wants the same on every node and client
# Soon aware of a node that is gone, and patient with one that is slow.
_HEALTH_CHECKS = {"RAY_health_check_period_ms": "500", "RAY_health_check_timeout_ms": "60000"}


def loopback_environment(home):
    """Variables for any process that imports Ray. `home` is a scratch folder, and is made.

    A process that starts Ray itself must also pass `include_dashboard=False`.
    """
    Path(home).mkdir(parents=True, exist_ok=True)
    # Without this file Ray asks three clouds' metadata addresses, even with statistics off.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "RAY_AUTH_TOKEN": _TOKEN,
        # On any system, 0 makes the node's address loopback, with no probe for an outside one.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # else Ray reports that statistics are off
    }


class Cluster:
    """Real nodes, each with a working folder and a temporary folder of its own."""

    def __init__(self, host):
        self._host, self.address = host, None

    def add_node(self, cpus, holding="", gpus=0):
        """The node's main process. The first is the head. `holding` names a file in its folder."""
        print(cpus, gpus, holding, file=self._host.stdin, flush=True)
        answer = self._host.stdout.readline()
        assert answer, "the node didn't start; Ray allows it only 30 s, even on a busy machine"
        self.address, pid = json.loads(answer)
        return psutil.Process(pid)

    def listens_on(self):
        return listening_hosts(self._host)


@contextmanager
def loopback_cluster():
    """Its nodes are started by a process of their own, whatever this one has imported."""
    # Not pytest's tmp_path, which is too long for the path of a Unix socket.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        host = psutil.Popen(
            [sys.executable, "-P", __file__],
            cwd=folder,
            env=os.environ | loopback_environment(folder) | _HEALTH_CHECKS | {"RAY_TMPDIR": folder},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        with host:
            try:
                yield Cluster(host)
            finally:
                kill_family(host)


def family(process):
    return [process, *process.children(recursive=True)]


def kill_family(process):
    """As if its machine lost power. `ray stop` would end other people's Ray too."""
    with suppress(psutil.NoSuchProcess):
        for member in family(process):
            with suppress(psutil.NoSuchProcess):
                member.kill()


def listening_hosts(process):
    """The addresses on which a process and its descendants take connections."""
    hosts = set()
    for member in family(process):
        with suppress(psutil.NoSuchProcess):
            sockets = member.net_connections()
            hosts |= {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN}
    return {host.removeprefix("::ffff:") for host in hosts}


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def _add_nodes_on_request():
    """`ray start` joins a second node only by an outside address, and `cluster_utils` by any."""
    from ray import cluster_utils

    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    cluster, top = cluster_utils.Cluster(), Path.cwd()
    for number, line in enumerate(sys.stdin):
        (folder := top / f"node-{number}").mkdir()
        os.chdir(folder)
        cpus, gpus, *files = line.split()
        for name in files:
            Path(name).touch()
        os.environ["TMPDIR"] = str(folder)
        node = cluster.add_node(
            num_cpus=int(cpus),
            num_gpus=int(gpus),
            node_ip_address=LOOPBACK,
            include_dashboard=False,
            no_monitor=True,
        )
        (raylet,) = node.all_processes["raylet"]
        print(json.dumps([cluster.address, raylet.process.pid]), file=answers, flush=True)


if __name__ == "__main__":
    _add_nodes_on_request()
