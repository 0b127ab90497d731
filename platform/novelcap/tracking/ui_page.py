"""MLflow's server, with dashboards/mlflow/page.js and page.css added to its page.

They mend what no link or setting of MLflow can: above all, that a saved view is lost on a reload. Importing this
module starts MLflow's server code, which reads its settings from the environment.
"""

import json
from pathlib import Path
from typing import Any

from mlflow.server import app as flask_app
from mlflow.server.fastapi_app import app

from novelcap.config import shipped


def create_app(front_page: str | None = None) -> Any:
    """The ASGI app behind `novelcap ui` and `mlflow server --app-name novelcap`.

    `front_page`, such as `/#/experiments/1/runs`, is where the bare address leads instead of MLflow's home page.
    """
    folder = shipped.folder("dashboards") / "mlflow"
    style = (folder / "page.css").read_text(encoding="utf-8")
    script = (folder / "page.js").read_text(encoding="utf-8")
    # The block keeps the script's names apart from MLflow's.
    added = f"<style>{style}</style><script>{{ const FRONT_PAGE = {json.dumps(front_page)};\n{script} }}</script>"
    page = Path(flask_app.static_folder, "index.html").read_text(encoding="utf-8")
    flask_app.view_functions["serve"] = lambda: page.replace("</head>", f"{added}</head>")
    return app
