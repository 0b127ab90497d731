"""A client of the Ray Jobs API. It starts no Ray of its own."""

import logging
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from novelcap.cluster.bundle import write_bundle
from novelcap.cluster.start import environment
from novelcap.config.loader import JobFile
from novelcap.errors import InfrastructureError, UserError, cause_of, nearest, redact

_FORWARDED = ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME")
_POLL_SECONDS = 1
_OUTAGE_SECONDS = 120
# Ray would kill a stopped job after 3 s, before it has closed its MLflow runs.
_TIME_TO_STOP = {"RAY_JOB_STOP_WAIT_TIME_S": "60"}


@dataclass(frozen=True)
class Submission:
    """One submitted job, as the cluster reports it."""

    id: str
    job: str
    status: str  # pending, running, succeeded, failed or stopped
    started: float
    exit_code: int | None
    message: str

    @classmethod
    def of(cls, info: Any) -> "Submission":
        name, status = (info.metadata or {}).get("novelcap.job", ""), info.status.value.lower()
        return cls(info.submission_id, name, status, info.start_time / 1000, info.driver_exit_code, info.message or "")

    @property
    def exit_status(self) -> int | None:
        """What `novelcap run` ended with, or None while it runs."""
        if self.status == "failed":
            code = self.exit_code or 1
            return code if code > 0 else 128 - code
        return {"succeeded": 0, "stopped": 130}.get(self.status)


class Jobs:
    """The jobs of the cluster whose dashboard is at `address`."""

    def __init__(self, address: str | None) -> None:
        if not address or not address.startswith(("http://", "https://")):
            raise UserError("Give --address as the URL of the cluster's dashboard, such as http://HEAD:8265.")
        self.address = address.rstrip("/")
        from ray.job_submission import JobSubmissionClient

        for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
            logging.getLogger(name).setLevel(logging.WARNING)
        # Ray lets its own variables override the address that it is given.
        with self._asking(), environment({"RAY_API_SERVER_ADDRESS": self.address}):
            self._client = JobSubmissionClient(self.address, headers=self._credentials())

    def submit(self, file: JobFile, arguments: Sequence[str], only_rows: Sequence[str] = ()) -> str:
        """`arguments` are options of `novelcap run`."""
        variables = {name: os.environ[name] for name in _FORWARDED if name in os.environ}
        with tempfile.TemporaryDirectory() as scratch:
            runtime = write_bundle(Path(scratch), file, arguments, variables, only_rows) | {"env_vars": _TIME_TO_STOP}
            with self._asking():
                return str(
                    self._client.submit_job(
                        entrypoint="python -m novelcap.cli.submitted",
                        submission_id=f"{file.job.name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}",
                        runtime_env=runtime,
                        metadata={"novelcap.job": file.job.name},
                    )
                )

    def all(self) -> list[Submission]:
        """Those that `submit` made, oldest first."""
        with self._asking():
            submissions = [Submission.of(info) for info in self._client.list_jobs() if info.submission_id]
        return sorted(filter(attrgetter("job"), submissions), key=attrgetter("started"))

    def find(self, reference: str | None) -> Submission:
        """By id, or the latest of a job's name, or the latest of all."""
        known = self.all()
        matching = [submission for submission in known if reference in (None, submission.id, submission.job)]
        if matching:
            return matching[-1]
        names = {submission.job for submission in known}
        hint = nearest(reference or "", names) if known else "Nothing has been submitted."
        raise UserError(f"The cluster has no job{f' {reference!r}' if reference else ''}. {hint}")

    def logs(self, submission: str) -> str:
        with self._asking():
            return redact(self._client.get_job_logs(submission))

    def follow(self, submission: str, show: Callable[[str], None]) -> Submission:
        """Shows the log as it grows, through short outages, until the job ends."""
        shown, answered = 0, time.monotonic()
        while True:
            try:
                with self._asking():
                    now = Submission.of(self._client.get_job_info(submission))
                log, answered = self.logs(submission), time.monotonic()
            except UserError as error:
                if time.monotonic() - answered > _OUTAGE_SECONDS:
                    raise InfrastructureError(
                        f"{error} {submission} may still be running: see `novelcap status`."
                    ) from None
            else:
                whole = len(log) if now.exit_status is not None else log.rfind("\n") + 1
                show(log[shown:whole])
                shown = max(shown, whole)
                if now.exit_status is not None:
                    return now
            time.sleep(_POLL_SECONDS)

    def stop(self, submission: str) -> Submission:
        with self._asking():
            self._client.stop_job(submission)
        return self.follow(submission, lambda text: None)

    def _credentials(self) -> dict[str, str]:
        """Asks the cluster first, since Ray's client reports a wrong address and each kind of refusal alike."""
        import requests

        token, origin = _token()
        # Given no such header at all, Ray's client would insist on a token. To the cluster an empty one is none.
        headers = {"Authorization": f"Bearer {token}" if token else ""}
        try:
            status = requests.get(f"{self.address}/api/version", headers=headers, timeout=60).status_code
        except (requests.ConnectionError, requests.Timeout):
            raise UserError(
                f"Nothing answers at {redact(self.address)}. Check the address, that the cluster is running, "
                "and that its head was started with a --dashboard-host which this machine can reach."
            ) from None
        cluster = f"The cluster at {redact(self.address)}"
        if status == 401 and token:
            raise UserError(
                f"{cluster} runs without authentication, and so refuses the token in {origin}. "
                "Set RAY_AUTH_MODE=disabled for this command, or start the cluster with the token."
            )
        if status == 401:
            raise UserError(f"{cluster} wants its token. Set RAY_AUTH_TOKEN, or put it in ~/.ray/auth_token.")
        if status == 403 and token:
            raise UserError(f"{cluster} wants its token, and the one in {origin} is another.")
        return headers

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            raise UserError(f"Cannot use the Ray Jobs API at {redact(self.address)}: {cause_of(error)}") from None


def _token() -> tuple[str, str]:
    """The user's token, if any, and where it is. Ray looks in the same places."""
    if os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled":
        return "", ""
    if os.environ.get("RAY_AUTH_TOKEN"):
        return os.environ["RAY_AUTH_TOKEN"].strip(), "RAY_AUTH_TOKEN"
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser()
    return path.read_text().strip() if path.is_file() else "", str(path)
