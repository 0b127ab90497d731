"""What the cluster's image holds, and what KubeRay does when a job fails."""

import re
import tomllib
from pathlib import Path

import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_the_image_has_every_extra_that_a_job_may_need():
    (extras,) = re.findall(r"/src\[(.*)\]", (ROOT / "jobs" / "cluster" / "Dockerfile").read_text())
    assert set(extras.split(",")) == set(PROJECT["optional-dependencies"]) - {"dev"}


def test_mlflow_can_keep_artifacts_in_a_bucket():
    assert "boto3" in {Requirement(line).name for line in PROJECT["dependencies"]}


def test_kuberay_does_not_run_a_failed_job_again():
    assert yaml.safe_load((ROOT / "jobs" / "cluster" / "rayjob.yaml").read_text())["spec"]["backoffLimit"] == 0
