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
