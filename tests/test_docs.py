import re
import shutil
from pathlib import Path

import pytest
from helpers import write

from stylecore.cli import app
from stylecore.stages.experiment import Experiment

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.name)
def test_an_example_experiment_is_valid(path, tmp_path):
    for source in re.findall(r'^source = "(.*)"', path.read_text(), re.MULTILINE):
        (tmp_path / source).mkdir(parents=True)
    experiment = Experiment.load(shutil.copy(path, tmp_path))
    assert {method.preset for method in experiment.methods} == {"paper" if "-paper" in path.name else "small"}


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"photo.jpg": 1}))
    names = {}
    for page in ("datasets", "experiments", "metrics", "models"):
        for code in re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL):
            exec(code, names)
    assert next(iter(names["samples"]))[0].shape == (128, 128, 3)
    assert (len(list(Path("out").rglob("*.png"))), len(names["summary"]), names["result"].size) == (24, 8, (48, 40))


def test_the_readmes_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "pictures", {f"{('photo', 'painting')[n % 2]}/{n}.png": n for n in range(20)})
    lines = re.findall(r"^stylecore (?!dashboard)(.*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    quick = {"train": ["--preset=tiny"], "evaluate": ["--metrics=ssim"]}
    for words in map(str.split, lines):
        assert not app([*words, *quick.get(words[0], [])], standalone_mode=False)
    assert len(list(Path("painted").iterdir())) == 10


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings], (
                page.name,
                anchor,
            )
