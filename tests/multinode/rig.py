"""A real cluster on one machine: a Ray head and two workers, PostgreSQL, an MLflow server and SeaweedFS.

Each Ray node has its own address and its own temporary folder, so whatever passes between nodes goes through Ray or
the workspace.
"""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import requests

HEAD, WORKERS = "127.0.0.2", ("127.0.0.3", "127.0.0.4")
GCS, DASHBOARD = f"{HEAD}:6379", f"http://{HEAD}:8265"
MLFLOW, S3, POSTGRES_PORT = "127.0.0.1:5000", "http://127.0.0.1:8333", 5432
BIN = Path(sys.executable).parent


def until(condition, what, seconds=600):
    """The limit only ends a hang."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    assert found, f"{name} is not installed; see docs/development.md"
    return found


def assert_isolated():
    addresses = {each.address for card in psutil.net_if_addrs().values() for each in card if each.netmask}
    assert addresses <= {"127.0.0.1", "127.0.0.11", "::1"}, "run these tests with `make test-cluster`"


def kill_with_children(process):
    """As a power cut would: with no chance to say goodbye."""
    with suppress(psutil.NoSuchProcess):
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                each.send_signal(signal.SIGKILL)
    process.wait()


class Rig:
    def __init__(self, root):
        assert_isolated()
        self.root, self.shared, self.processes, self.starts = root, root / "shared", {}, 0
        self.secrets = {name: secrets.token_hex(16) for name in ("ray", "s3", "postgres", "mlflow")}
        for name in ("home", "tmp", "logs", "shared"):
            (root / name).mkdir()
        # The embedded start's guard: with this file in its home, Ray does not ask which cloud it is on.
        (root / "home" / "ray_bootstrap_config.yaml").write_text("{}\n")
        self.variables = {
            "HOME": str(root / "home"),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "no_proxy": "*",
            "NO_PROXY": "*",
            "HF_HUB_OFFLINE": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.secrets["ray"],
            "GLOO_SOCKET_IFNAME": "lo",
            "AWS_ENDPOINT_URL": S3,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "novelcap",
            "AWS_SECRET_ACCESS_KEY": self.secrets["s3"],
            "AWS_EC2_METADATA_DISABLED": "true",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_TRACKING_URI": f"http://researcher:{self.secrets['mlflow']}@{MLFLOW}",
        }
        self.database = f"postgresql://novelcap:{self.secrets['postgres']}@127.0.0.1:{POSTGRES_PORT}"

    def start(self):
        # A disk that all nodes share, small enough to fill.
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "shared", self.shared], check=True)
        self._start_s3()
        self._start_postgres()
        self.start_mlflow(wait=False)
        self._start_node(HEAD, "--head", "--port=6379", f"--dashboard-host={HEAD}", "--num-cpus=0", "--num-gpus=0")
        until(lambda: self.nodes() == {HEAD}, "the head")
        self.restore()

    def restore(self):
        """Starts whatever a test has killed."""
        if "mlflow" not in self.processes:
            self.start_mlflow(wait=False)
        for address in set(WORKERS) - self.processes.keys():
            until(lambda address=address: address not in self.nodes(), "Ray to miss the node")
            self.start_worker(address)
        until(lambda: self.nodes() == {HEAD, *WORKERS} and self._mlflow_answers(), "the cluster")

    def start_worker(self, address, gpus=0):
        self._start_node(address, f"--address={GCS}", "--num-cpus=1", f"--num-gpus={gpus}")

    def start_mlflow(self, wait=True):
        host, port = MLFLOW.split(":")
        command = [BIN / "mlflow", "server", "--host", host, "--port", port, "--workers", "1"]
        settings = {
            "MLFLOW_BACKEND_STORE_URI": f"{self.database}/mlflow",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        self._spawn("mlflow", [*command, "--artifacts-destination", self.root / "artifacts"], settings)
        if wait:
            until(self._mlflow_answers, "MLflow")

    def kill(self, name):
        kill_with_children(self.processes.pop(name))

    def close(self):
        for name in list(self.processes):
            self.kill(name)
        subprocess.run(["umount", "--lazy", self.shared])

    def ask(self, path):
        headers = {"Authorization": f"Bearer {self.secrets['ray']}"}
        return requests.get(f"{DASHBOARD}{path}", headers=headers, timeout=60).json()

    def nodes(self):
        with suppress(requests.RequestException, KeyError, TypeError):
            listed = self.ask("/api/v0/nodes")["data"]["result"]["result"]
            return {node["node_ip"] for node in listed if node["state"] == "ALIVE"}
        time.sleep(1)
        return set()

    def on_head(self, command):
        """The command, run among the head's own files."""
        return ["nsenter", f"--mount=/proc/{self.processes[HEAD].pid}/ns/mnt", f"--wd={self.root}", *command]

    def _mlflow_answers(self):
        assert self.processes["mlflow"].poll() is None, (self.root / "logs" / "mlflow.log").read_text()
        with suppress(requests.RequestException):
            return requests.get(f"http://{MLFLOW}/health", timeout=60).ok
        return False

    def _start_node(self, address, *options):
        self.starts += 1
        (own := self.root / f"node-{self.starts}").mkdir()
        ports = 20_000 + 1000 * self.starts
        options += (f"--min-worker-port={ports}", f"--max-worker-port={ports + 999}", "--dashboard-agent-listen-port=0")
        options += (f"--node-ip-address={address}", "--object-store-memory=200000000", "--disable-usage-stats")
        private = [
            "unshare",
            "--mount",
            "--propagation",
            "slave",
            "sh",
            "-c",
            'mount --bind "$0" "$TMPDIR" && exec "$@"',
        ]
        self._spawn(address, [*private, own, BIN / "ray", "start", "--block", *options], {"TMPDIR": self.root / "tmp"})

    def _start_s3(self):
        keys = {"accessKey": "novelcap", "secretKey": self.secrets["s3"]}
        identity = {"name": "novelcap", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (config := self.root / "s3.json").write_text(json.dumps({"identities": [identity]}))
        (data := self.root / "seaweed").mkdir()
        options = ["-ip=127.0.0.1", f"-dir={data}", "-master.volumeSizeLimitMB=256", "-volume.max=40"]
        self._spawn(
            "s3", [program("weed"), "server", *options, "-master.telemetry=false", "-s3", f"-s3.config={config}"]
        )

    def _start_postgres(self):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        # PostgreSQL refuses to run as root.
        ordinary = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
        (password := self.root / "password").write_text(self.secrets["postgres"])
        data = self.root / "postgres"
        setup = [program("initdb", *folders), "-D", data, "-U", "novelcap", "-A", "md5", f"--pwfile={password}", "-N"]
        subprocess.run([*ordinary, *setup], check=True, stdout=subprocess.DEVNULL)
        options = ["-D", data, "-p", POSTGRES_PORT, "-k", "", "-F"]
        self._spawn("postgres", [*ordinary, program("postgres", *folders), *options])
        for name in ("mlflow", "optuna"):
            create = [program("psql", *folders), f"{self.database}/postgres", "-c", f"create database {name}"]
            until(lambda create=create: not subprocess.run(create, capture_output=True).returncode, "PostgreSQL")

    def _spawn(self, name, command, variables=None):
        environment = os.environ | self.variables | {key: str(value) for key, value in (variables or {}).items()}
        if name in WORKERS:
            del environment["MLFLOW_TRACKING_URI"]
        with (self.root / "logs" / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                list(map(str, command)), env=environment, cwd=self.root, stdout=log, stderr=log, start_new_session=True
            )
