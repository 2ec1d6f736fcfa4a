import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import two_domains, write

from stylecore.cli import main

ROOT = Path(__file__).parent.parent


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["stylecore", *line.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def test_the_commands_in_turn(run, tmp_path):
    two_domains(tmp_path / "source")
    (tmp_path / "source/warm").rename(tmp_path / "source/[red]")
    steps = {
        "ingest folder source --name mine": "[red]",
        "train cyclegan --dataset mine --domains [red],cold --name first --preset tiny --set steps=2": "holds step 2",
        "translate first source/cold --to [red] --out out": "12 inputs: 12 outputs",
        "score source/cold out --out scores.parquet --metrics ssim": "identity",
        "evaluate first --metrics psnr": "[red] to cold",
        "compare first --format markdown": r"\[red\] to cold",
        "report --out report.html": "report.html",
        "stylize source/cold/1.png source/cold/2.png --out s.png --backbone vgg16 --steps 2": "1 outputs",
        "clean": "Nothing was deleted",
        "list": "2/2",
    }
    for line, expected in steps.items():
        status, out, err = run(line)
        assert status == 0, err
        assert expected in out + err


def test_translate_fails_at_the_end_if_an_input_did(run, trained, tmp_path):
    write(tmp_path / "in", {"bad\x1b[2J.png": b"", "good.png": 1})
    status, _, err = run("translate tiny in --to cold --out out")
    assert (status, (tmp_path / "out/good.png").exists()) == (1, True)
    assert r"bad\x1b[2J.png: the file is empty" in err


@pytest.mark.parametrize(
    "line",
    [
        "ingest foldr x",
        "ingest folder",
        "ingest folder nowhere",
        "train cyclegan --dataset x --domains a,b --name y --set oops",
        "translate nobody x --to a --out b",
        "evaluate nobody --metrics ssmi",
        "fuse a.jpg --pattern lower --out b.png",
        "score a b --out scores.csv",
        "run nothing.toml",
        "serve nothing.toml",
        "compare nobody",
        "report --out x.pdf",
        "import cyclegan nothing.pth --domains a,b --name x",
        "export nobody --to a --out x.onnx",
        "stylize a.png b.png --out c.png --weights x",
    ],
)
def test_a_mistake_is_one_line_and_a_failing_status(run, line):
    status, out, err = run(line)
    assert (status, out, len(err.splitlines())) == (1, "", 1)


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True, **options).stdout


def test_help_loads_nothing_heavy():
    assert python("import sys, stylecore.cli; print({'torch', 'prefect', 'pandas'} & set(sys.modules))") == "set()\n"


def test_list_loads_nothing_heavy(trained):
    code = (
        "import sys, stylecore; "
        "print(len(stylecore.contents().runs), {'torch', 'pyarrow', 'scipy', 'numpy'} & set(sys.modules))"
    )
    assert python(code) == "1 set()\n"


def test_the_wheel_holds_every_module_under_one_name(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    litter = shutil.ignore_patterns(".*", "workspace", "build", "data", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, source, symlinks=True, ignore=litter)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, source]
    subprocess.run(pip, check=True, capture_output=True)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "stylecore"}
    packages = [ROOT / name for name in ("stylecore", "datasets", "flows", "tasks")]
    expected = {
        ".".join(("stylecore", *path.relative_to(ROOT).with_suffix("").parts)).replace(
            "stylecore.stylecore", "stylecore"
        )
        for package in packages
        for path in package.rglob("*.py")
    }
    code = f"import importlib\nfor name in {expected}: print(importlib.import_module(name).__file__)"
    files = python(code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}).splitlines()
    assert len(files) > 60
    assert (site / "stylecore/reports/page.html.jinja").exists()
    assert all(file.startswith(str(site)) for file in files)
