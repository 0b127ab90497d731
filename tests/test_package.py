import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def test_platform_is_not_a_package():
    assert not (ROOT / "platform" / "__init__.py").exists()


def test_help_imports_no_heavy_library():
    heavy = {"torch", "ray", "mlflow", "numpy", "pydantic"}
    code = f"import sys, novelcap.cli.main; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_the_wheel_ships_jobs_spaces_and_dashboards(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    code = """
from novelcap.config import loader, shipped
print(loader.load_job("demo").rows[-1].space.path, (shipped.folder("dashboards") / "report.html").exists())
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path / "site", capture_output=True, text=True)
    assert done.stdout == f"{(tmp_path / 'site/novelcap/shipped/search_spaces/lambda.yaml').resolve()} True\n"


def test_the_gpu_tests_and_the_training_benchmark_need_neither_ray_nor_mlflow():
    code = """
import sys
sys.modules.update(dict.fromkeys(["ray", "mlflow", "optuna"]))
import pytest, benchmarks.training
sys.exit(pytest.main(["tests/gpu", "-k", "never_waits and lstm_c", "-p", "no:cacheprovider"]))
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
