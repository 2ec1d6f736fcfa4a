import re
from pathlib import Path

import pytest

from stylecore.stages.experiment import Experiment

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.name)
def test_an_example_experiment_is_valid(path):
    assert len(Experiment.load(path).methods) == 3


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for page in ("datasets", "experiments", "metrics"):
        for code in re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL):
            exec(code, names)
    assert next(iter(names["samples"]))[0].shape == (128, 128, 3)
    assert (len(names["result"].outputs), len(names["summary"])) == (24, 8)
