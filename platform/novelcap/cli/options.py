"""Arguments that several commands take."""

from typing import Annotated

import typer

Job = Annotated[
    str, typer.Argument(help="A job file, or the name of a shipped job.", metavar="JOB", show_default=False)
]
Overrides = Annotated[
    list[str] | None, typer.Argument(help="Settings to change, such as model.lambda=0.3.", metavar="[KEY=VALUE]...")
]
Workspace = Annotated[
    str | None,
    typer.Option(
        envvar="NOVELCAP_WORKSPACE",
        help="The folder or s3:// URL for all output.",
        show_default="./workspace",
        metavar="DIR",
    ),
]
Data = Annotated[
    str | None,
    typer.Option(envvar="NOVELCAP_DATA", help="The root of a job's data paths.", show_default="./data", metavar="DIR"),
]
Address = Annotated[
    str | None, typer.Option(envvar="RAY_ADDRESS", help="A running Ray cluster's head.", show_default="an embedded Ray")
]
Smoke = Annotated[bool, typer.Option("--smoke", help="Every stage on a few images and steps.")]
Rows = Annotated[
    list[str] | None, typer.Option("--row", help="Only this row of the job's table. May be repeated.", metavar="NAME")
]
Recompute = Annotated[
    list[str] | None, typer.Option(help="Compute this stage and those after it again.", metavar="STAGE")
]
Model = Annotated[
    str, typer.Option(help="A job's name, a model's folder, an MLflow run id or a model URI.", metavar="REF")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
