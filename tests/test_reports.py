import duckdb
import numpy as np
import pandas as pd
import pytest
from helpers import index, picture, write
from PIL import Image
from skimage.metrics import mean_squared_error

import stylecore
from stylecore import StylecoreError
from stylecore.datasets.reader import Dataset
from stylecore.images import fit
from stylecore.methods.cycle_translator import CycleTranslator
from stylecore.metrics.features import FeatureCollector
from stylecore.reports import store
from stylecore.workspace import Workspace

SHARED = {
    *("experiment", "run", "method", "preset", "recipe", "seed", "step", "dataset", "dataset_version", "split"),
    *("source_domain", "target_domain", "mode", "variant", "metric", "protocol", "value"),
}


def tables(workspace):
    return [pd.read_parquet(workspace / "reports" / name) for name in ("summary", "images")]


def test_an_evaluation_has_both_directions_and_the_baseline(trained, workspace):
    result = stylecore.evaluate("tiny")
    summary, images = tables(workspace)
    assert SHARED | {"ci_low", "ci_high", "count", "higher_is_better", "note", "created_at"} <= set(summary)
    assert SHARED | {"key", "source_path"} <= set(images)
    assert summary.groupby(["method", "source_domain"]).metric.nunique().to_dict() == {
        (method, source): 6 for method in ("cyclegan", "identity") for source in ("warm", "cold")
    }
    own = summary.query("method == 'cyclegan' and metric not in ('fid', 'is')")  # Two pictures are too few for those.
    assert ((own.ci_low <= own.value) & (own.value <= own.ci_high) & (own.recipe == "quick")).all()
    assert summary.protocol.str.contains("32 px").all()
    assert summary.query("metric == 'fid'").value.isna().all()
    assert (
        summary.query("metric == 'kid' and target_domain == 'cold'").protocol.str.contains("cold, all splits .12").all()
    )
    baseline = images.query("method == 'identity'").groupby("metric").value.unique().map(list).to_dict()
    assert baseline == {"ssim": [1], "psnr": [np.inf], "lpips": [0]}
    assert duckdb.read_parquet(f"{workspace}/reports/summary/*.parquet").shape[0] == len(result.summary) == 24
    assert result.sheet.exists()


def test_scores_are_of_the_saved_pictures_of_the_split(trained, workspace, tmp_path):
    result = stylecore.evaluate("tiny", metrics="mse", split="val", size=24)
    rows = tables(workspace)[1].query("method == 'cyclegan'")
    assert set(rows.key) == set(index(Dataset.open(Workspace.at(), "pairs")).query("split == 'val'").key)
    for row in rows.itertuples():
        source = fit(np.asarray(Image.open(tmp_path / "source" / row.source_path)), 24)
        output = np.asarray(Image.open(result.outputs / f"{row.source_domain}-to-{row.target_domain}/{row.key}.png"))
        assert row.value == pytest.approx(mean_squared_error(source, output))


def test_evaluating_again_adds_only_what_is_new(trained, workspace, monkeypatch):
    stylecore.evaluate("tiny", metrics="ssim,psnr")
    first = tables(workspace)
    monkeypatch.setattr(CycleTranslator, "__call__", None)
    stylecore.evaluate("tiny", metrics="psnr,ssim")
    assert all(before.equals(after) for before, after in zip(first, tables(workspace), strict=True))
    assert set(stylecore.evaluate("tiny", metrics="psnr,mse").summary.metric) == {"psnr", "mse"}
    assert [len(table) for table in tables(workspace)] == [len(table) * 3 // 2 for table in first]


def test_runs_share_the_baseline_and_the_real_features(trained, workspace, monkeypatch):
    stylecore.train("wgan", dataset="pairs", domains="cold,warm", name="other", preset="tiny", steps=1)
    outputs = stylecore.evaluate("tiny", metrics="kid").summary.query("run == 'tiny'")["count"].sum()
    calls, add = [], FeatureCollector.add
    monkeypatch.setattr(FeatureCollector, "add", lambda *arguments: calls.append(1) or add(*arguments))
    stylecore.evaluate("other", metrics="kid")
    assert len(calls) == outputs
    assert tables(workspace)[0].run.value_counts().to_dict() == {"tiny": 2, "other": 2, "identity": 2}


def test_a_kill_between_the_two_tables_doubles_no_row(trained, workspace, monkeypatch):
    stylecore.evaluate("tiny", metrics="ssim")
    write_table = store.write_table

    def killed(path, table):
        if path.parent.name == "summary":
            raise KeyboardInterrupt
        write_table(path, table)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "write_table", killed)
        stylecore.evaluate("tiny", metrics="mse")
    stylecore.evaluate("tiny", metrics="mse")
    summary, images = tables(workspace)
    assert len(images) == summary["count"].sum()


def test_training_pictures_in_another_datasets_test_split_are_left_out(trained, tmp_path):
    rows = index(Dataset.open(Workspace.at(), "pairs")).query("split == 'train'")
    files = {f"test/{path}": (tmp_path / "source" / path).read_bytes() for path in rows.source_path}
    files |= {f"test/{domain}/new.png": 500 + n for n, domain in enumerate(["warm", "cold"])}
    stylecore.ingest("folder", write(tmp_path / "leaky", files), name="leaky")
    summary = stylecore.evaluate("tiny", dataset="leaky", metrics="mse").summary
    assert set(summary["count"]) == {1}
    assert summary.protocol.str.contains("seen in training").all()

    stylecore.ingest(
        "folder", write(tmp_path / "leaky", {"train/warm/1.png": 601, "train/cold/1.png": 602}), name="leaky"
    )
    stylecore.train("cyclegan", dataset="leaky", domains="warm,cold", name="heir", preset="tiny", start_from="tiny")
    assert set(stylecore.evaluate("heir", metrics="mse").summary["count"]) == {1}


def test_score_pairs_by_name_and_names_the_rest(tmp_path):
    flat = np.zeros((20, 20, 3), np.uint8)
    inputs = {"0-alone.png": flat, "a.bmp": flat, "sub/b.PNG": flat + 9, "c.png": flat, "d.png": flat}
    outputs = {"a.png": flat + 1, "sub/b.tif": flat + 6, "c.png": flat[:12], "d.png": b"", "z-alone.png": flat}
    result = stylecore.score(
        write(tmp_path / "in", inputs), write(tmp_path / "out", outputs), out=tmp_path / "s.parquet", metrics="MSE, kid"
    )
    rows = pd.read_parquet(tmp_path / "s.parquet").set_index("source_path")
    assert set(rows) > SHARED
    assert rows.value.dropna().to_dict() == {"a.bmp": 1, "sub/b.PNG": 9}
    assert "size differs" in rows.note["c.png"]
    assert sorted(f.source_path.split("/")[-1] for f in result.failures) == ["0-alone.png", "d.png", "z-alone.png"]
    summary = pd.read_parquet(tmp_path / "s.summary.parquet").set_index(["run", "metric"])
    assert (summary.value["out", "mse"], summary["count"]["out", "mse"], summary.value["identity", "mse"]) == (5, 2, 0)
    assert "--real" in summary.note["out", "kid"]


def test_score_tells_real_looking_outputs_from_untouched_ones(tmp_path):
    def noisy(seed):
        return np.random.default_rng(seed).integers(0, 256, (32, 32, 3), np.uint8)

    folders = {"in": picture, "out": noisy, "real": lambda n: noisy(n + 9)}
    inputs, outputs, real = (
        write(tmp_path / name, {f"{n}.png": make(n) for n in range(4)}) for name, make in folders.items()
    )
    kid = stylecore.score(inputs, outputs, real=real, out=tmp_path / "s.parquet", metrics="kid").summary.set_index(
        "run"
    )
    assert kid.value["out"] < kid.value["identity"] / 5
    assert "real set: real (4" in kid.protocol["out"]


def test_score_refuses_folders_with_nothing_in_common(tmp_path):
    with pytest.raises(StylecoreError, match="partner"):
        stylecore.score(
            write(tmp_path / "in", {"a.png": 1}),
            write(tmp_path / "out", {"b.png": 1}),
            out=tmp_path / "s.parquet",
            metrics="mse",
        )
    assert not (tmp_path / "s.parquet").exists()
