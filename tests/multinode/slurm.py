"""A real Slurm on one machine: the controller and two nodes, each with a loopback address of its own."""

import os
import socket
import subprocess
from contextlib import contextmanager

from multinode.rig import BIN, assert_isolated, kill_with_children, program, until

NODES = {"first": "127.0.0.11", "second": "127.0.0.12"}
# Nothing outside the tests' namespace can reach these daemons, so they need no authentication.
CONFIG = """
ClusterName=novelcap
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool-%n
SlurmctldPidFile={root}/controller.pid
SlurmdPidFile={root}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
GresTypes=gpu
SlurmdParameters=config_overrides
MessageTimeout=100
PartitionName=all Nodes=ALL Default=YES
"""


@contextmanager
def slurm(root):
    """Yields the environment for Slurm's commands. Its home is empty, so a job must bring Ray's guard itself."""
    assert_isolated()
    for name in ("state", "home", "tmp"):
        (root / name).mkdir()
    nodes = [
        f"NodeName={name} NodeHostname={name} NodeAddr={address} Port={6820 + number} CPUs=1 RealMemory=8000\n"
        for number, (name, address) in enumerate(NODES.items())
    ]
    host = socket.gethostname().partition(".")[0]
    (config := root / "slurm.conf").write_text(CONFIG.format(host=host, root=root) + "".join(nodes))
    environment = {
        "SLURM_CONF": str(config),
        "HOME": str(root / "home"),
        "TMPDIR": str(root / "tmp"),
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "HF_HUB_OFFLINE": "1",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    commands = [[program("slurmctld", "/usr/sbin"), "-D"]]
    commands += [[program("slurmd", "/usr/sbin"), "-D", "-N", name] for name in NODES]
    with (root / "slurm.log").open("w") as log:
        daemons = [subprocess.Popen(each, env=environment, stdout=log, stderr=log) for each in commands]

    def ready():
        assert all(each.poll() is None for each in daemons), (root / "slurm.log").read_text()
        states = subprocess.run(["sinfo", "-hNo", "%T"], env=environment, capture_output=True, text=True).stdout
        return states.split() == ["idle"] * len(NODES)

    try:
        until(ready, "Slurm's nodes", seconds=120)
        yield environment
    finally:
        for daemon in daemons:
            kill_with_children(daemon)
