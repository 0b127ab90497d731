import re
from pathlib import Path

import pytest

import novelcap
from novelcap.errors import UserError
from novelcap.models.registry import captioner_class

GUIDE = Path(__file__).parents[2] / "docs" / "own-model.md"


def test_the_guides_model_trains_scores_and_loads(project, monkeypatch):
    code = re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    (project.root / "my_captioner.py").write_text(code)
    monkeypatch.syspath_prepend(project.root)
    job = project.job({"model.kind": "my_captioner:GruCaptioner", "model.options": {"width": 24}})
    project.compute(job)

    results = novelcap.run(job, workspace=project.workspace, data=project.data)

    assert results["model"].tolist() == ["my_captioner:GruCaptioner"] * 2
    assert results["model.options.width"].tolist() == [24, 24]
    model = novelcap.load_model("tiny", workspace=project.workspace)
    assert model.caption(next((project.data / "scenes" / "val2014").iterdir()))[0].startswith(("a ", "there "))


@pytest.mark.parametrize(
    ("kind", "message"),
    [("lstmc", "Did you mean 'lstm_c'"), ("nowhere:Model", "cannot import nowhere"), ("json:loads", "no subclass")],
)
def test_a_wrong_kind(kind, message):
    with pytest.raises(UserError, match=message):
        captioner_class(kind)
