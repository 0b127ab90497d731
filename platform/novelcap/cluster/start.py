"""Connects to a Ray cluster, or starts one that stays on this machine.

With its defaults, Ray listens on a routable address, and asks cloud metadata services where it is unless
~/ray_bootstrap_config.yaml exists. The embedded start gives Ray's own processes a private home that holds the file.
"""

import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from novelcap.cluster.reaper import reaping
from novelcap.errors import InfrastructureError, UserError, cause_of
from novelcap.package import PACKAGE_FOLDER

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",  # the schedule hands Tune only what fits
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}
_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_LOCAL_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
}
EMBEDDED = "NOVELCAP_EMBEDDED_RAY"
_ONE_NODE = {
    EMBEDDED: "1",
    # One node is never drained, and the watcher costs each training a process.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    # Workers that Ray starts ahead lack our runtime environment, so they would never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # Without the dashboard nobody reads these.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
}
# Ray reads its token once in a process, so every embedded start in this one uses the same.
_TOKEN = secrets.token_hex(32)


@contextmanager
def environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def cluster_address(given: str | None) -> str | None:
    """None stands for the embedded Ray."""
    address = given or os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


@contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """Uses the Ray that this process is already connected to, else the one at `address`, else an embedded one."""
    with environment(_QUIET):
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            yield
        elif address := cluster_address(address):
            with _connected(address):
                yield
        else:
            with embedded_ray():
                yield


@contextmanager
def _connected(address: str) -> Iterator[None]:
    import ray

    _never_start_by_itself()
    if "://" in address:
        raise UserError(
            "`run` takes a cluster's head as HOST:PORT or `auto`, on one of its nodes. For a URL, use `submit`."
        )
    # Inside a Ray job, the job's own environment already says where the package is.
    shipped = None if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else {"py_modules": [str(PACKAGE_FOLDER)]}
    try:
        with _keeping_sigterm_handler():
            ray.init(address, runtime_env=shipped, logging_level=logging.WARNING)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"Cannot connect to Ray at {address}: {error}") from error
    try:
        yield
    finally:
        with _keeping_sigterm_handler():
            ray.shutdown()


@contextmanager
def embedded_ray(cpus: int | None = None, gpus: int | None = None) -> Iterator[None]:
    """Starts a Ray that listens on loopback only, and ends it with the block."""
    if gpus is None and sys.platform == "darwin":
        gpus = 0  # Ray counts Apple Silicon as one GPU, which has no CUDA
    direct = ",".join(
        filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1", "localhost"])
    )
    token = {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN), "NO_PROXY": direct, "no_proxy": direct}
    # Ray's socket paths must stay under about 100 bytes, which a long TMPDIR would break.
    short = None if len(tempfile.gettempdir()) < 20 else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="nc-", dir=short, ignore_cleanup_errors=True) as home,
        environment(_QUIET | _LOCAL_ONLY | _ONE_NODE | token),
    ):
        import ray
        from ray._private import ray_constants

        ray_constants.ENABLE_RAY_CLUSTER = False  # in case the caller imported Ray before the variable was set
        _never_start_by_itself()
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}\n")
        try:
            with reaping(_start_in(home, cpus, gpus), home):
                yield
        finally:
            with _keeping_sigterm_handler():
                ray.shutdown()


def _start_in(home: str, cpus: int | None, gpus: int | None) -> list[psutil.Process]:
    """Returns the processes that Ray has started."""
    import ray

    real_home = str(Path.home())
    try:
        with environment({"HOME": home}), _keeping_sigterm_handler():
            ray.init(
                "local",
                num_cpus=cpus,
                num_gpus=gpus,
                include_dashboard=False,
                object_store_memory=1 << 30,
                runtime_env={"env_vars": {"HOME": real_home}},
                logging_level=logging.WARNING,
                _temp_dir=home,
            )
    except Exception as error:  # Ray's time-out is a bare Exception
        cause = cause_of(error).removeprefix("Exception: ").partition(". ")[0].rstrip(".")
        raise InfrastructureError(
            f"Ray did not start ({cause}). Check that this machine is not overloaded, or short of memory or disk."
        ) from error
    # Ray's own processes are told of the folder, and the agents are their children. Any other child is the caller's.
    processes = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(home in argument for argument in child.cmdline()):
                processes += [child, *child.children()]
    return processes


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """Starting and ending Ray replace the handler, and Ray's own exits before a job has closed its MLflow runs."""
    handler = signal.getsignal(signal.SIGTERM)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        yield
    except SystemExit as stop:
        if stop.code == signal.SIGTERM:  # Ray's handler caught the signal meanwhile
            handler(signal.SIGTERM, None)
        raise
    finally:
        signal.signal(signal.SIGTERM, handler)


def _never_start_by_itself() -> None:
    """After a shutdown, a call from a thread that outlived it would start a new Ray with the defaults."""
    from ray._private import auto_init_hook

    auto_init_hook.enable_auto_connect = False
