import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from made_up import add_run
from scipy import stats

import stylecore
from stylecore import StylecoreError
from stylecore.metrics.base import Features
from stylecore.metrics.kid import kid
from stylecore.metrics.runner import Score
from stylecore.reports.bootstrap import difference
from stylecore.reports.library import Library
from stylecore.stages.review import as_text
from stylecore.stages.scoring import to_report
from stylecore.workspace import Workspace

RANDOM = np.random.default_rng(0)
HARDNESS, NOISE = RANDOM.normal(0.5, 0.1, 60), RANDOM.normal(0, 0.005, 60)


def verdicts(*runs, **options):
    return stylecore.compare(runs, **options).differences.set_index(["run", "against", "metric"]).sort_index()


def test_pairing_finds_a_small_steady_gain_and_calls_noise_noise():
    add_run("old", {"ssim": HARDNESS, "lpips": HARDNESS, "psnr": HARDNESS})
    add_run(
        "new",
        {"ssim": HARDNESS + 0.005 + NOISE, "lpips": HARDNESS + 0.005 + NOISE, "psnr": HARDNESS + NOISE - NOISE.mean()},
    )
    add_run("identity", {"ssim": np.ones(60), "lpips": np.zeros(60), "psnr": np.full(60, np.inf)})
    found = verdicts("new", "old")
    assert found.verdict["new", "old"].to_dict() == {"ssim": "better", "lpips": "worse", "psnr": "no clear difference"}
    assert set(found.verdict[:, "identity"]) == {"worse"}
    row, expected = found.loc["new", "old", "ssim"], stats.ttest_1samp(0.005 + NOISE, 0).confidence_interval()
    assert (row.ci_low, row.ci_high) == pytest.approx(expected, rel=0.05)


def test_only_shared_pictures_count():
    add_run("all", {"ssim": [*[0.0] * 20, *HARDNESS]})
    add_run("some", {"ssim": HARDNESS}, first_key=20, protocol="plain; without 20 pictures seen in training")
    (row,) = verdicts("some", "all").to_dict("records")
    assert (row["difference"], row["count"], row["verdict"]) == (0, 60, "no clear difference")


def test_the_spread_over_seeds_counts():
    for seed, luck in enumerate((0.03, -0.02, 0.02)):
        add_run(f"new-s{seed}", {"ssim": HARDNESS + luck + NOISE}, seed=seed, rate=1, experiment="study")
    add_run("old", {"ssim": HARDNESS}, experiment="study")
    assert verdicts("new-s0", "old").verdict.tolist() == ["better"]
    (row,) = stylecore.compare("study").differences.to_dict("records")
    assert (row["run"], row["run_seeds"], row["verdict"]) == ("new-s{0,1,2}", 3, "no clear difference")
    assert row["run_sd"] == pytest.approx(np.std([0.03, -0.02, 0.02], ddof=1))


@pytest.mark.parametrize(("column", "forms"), [("mode", ("latent", "reference")), ("variant", ("raw", "composited"))])
@pytest.mark.parametrize("count", [2, 7])
def test_like_is_compared_with_like(column, forms, count):
    runs = [f"run{number}" for number in range(count)]
    for run in runs:
        for gain, form in enumerate(forms):
            add_run(run, {"ssim": HARDNESS + gain}, evaluation=run, **{column: form})
    add_run("plain", {"ssim": HARDNESS})
    found = verdicts(*runs, "plain").difference[:, :, "ssim"]
    between = {pair: value for pair, value in found.items() if pair[1] != "plain" and pair[0][:4] != pair[1][:4]}
    assert between == {(f"run0 ({form})", f"{run} ({form})"): 0 for run in runs[1:] for form in forms}
    assert [found[f"run0 ({form})", "plain"] for form in forms] == pytest.approx([0, 1])


class Given:
    def per_picture(self, row):
        return row["figures"]


@pytest.mark.parametrize("count", [2, 5, 12, 3000])
def test_equal_runs_differ_one_time_in_twenty(count):
    def row(values):
        return {
            "value": 0,
            "count": count,
            "metric": "ssim",
            "higher_is_better": True,
            "figures": {"value": pd.Series(values)},
        }

    draws = np.random.default_rng(count).normal(size=(200, 2, count))
    calls = [difference(Given(), [row(a)], [row(b)]).verdict != "no clear difference" for a, b in draws]
    assert 0.01 < np.mean(calls) < 0.1


def test_kids_paired_interval_covers_the_truth_and_beats_the_unpaired(tmp_path):
    found, unpaired = [], []
    for trial in range(40):
        random, space = np.random.default_rng(trial), Workspace.at(tmp_path / str(trial))
        inputs, real = (torch.from_numpy(random.gamma(2, 0.3, (count, 16))) for count in (50, 80))
        for run, shift in (("a", 0.2), ("b", 0.22)):
            estimate = kid(Features(inputs + shift, 50), Features(real, 80))
            score = Score(estimate, keys=list(map(str, range(50))))
            to_report({"kid": score}, {"kid": ""}, {"evaluation": run, "run": run}).save(space.reports, run)
        first, second = (library := Library(space)).summary.to_dict("records")
        found.append(difference(library, [first], [second]))
        unpaired.append(estimate.ci_high - estimate.ci_low)
    truth = np.mean([one.value for one in found])
    assert np.mean([one.ci_low <= truth <= one.ci_high for one in found]) >= 0.85
    assert {one.verdict for one in found} == {"better"}
    assert np.mean([one.ci_high - one.ci_low for one in found]) < np.mean(unpaired) / 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"protocol": "other"}, "protocols differ"),
        ({"dataset_version": "v2"}, "share no test set.*data@v1.*data@v2"),
        ({"size": "64 px"}, "share no test set"),
        ({"split": "val"}, "stylecore evaluate two"),
    ],
)
def test_what_cannot_be_ranked_together_is_refused(change, message):
    add_run("one", {"ssim": HARDNESS})
    add_run("two", {"ssim": HARDNESS}, **change)
    with pytest.raises(StylecoreError, match=message):
        stylecore.compare("one,two")
    with pytest.raises(StylecoreError, match="Did you mean 'one'"):
        stylecore.compare("onee")


def test_names_stay_text_in_every_format():
    for run in ("a_1", "b"):
        add_run(run, {"ssim": HARDNESS}, source_domain="=cmd|x;@y", target_domain="<b>[x](y)\\input{z}%")
    comparison = stylecore.compare("a_1,b")
    (row,) = csv.DictReader(io.StringIO(as_text(comparison, "csv")))
    assert (row["source_domain"], row["verdict"]) == ("'=cmd|x;'@y", "no clear difference")
    assert r"=cmd\|x;\@y to \<b\>\[x\](y)\\input\{z\}%" in as_text(comparison, "markdown")
    assert r"$<$b$>${[}x{]}(y)\textbackslash{}input\{z\}\%" in as_text(comparison, "latex")
    assert r"a\_1" in as_text(comparison, "latex")


def test_real_runs_are_compared_and_reported_without_torch(trained, tmp_path):
    stylecore.evaluate("tiny", metrics="ssim,kid", split="train")
    code = f"""
import sys, stylecore, stylecore.reports.dashboard
print(sorted(stylecore.compare("tiny", split="train").differences.query("metric == 'ssim'").verdict))
stylecore.report({str(tmp_path / "report.html")!r})
print("torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "['worse', 'worse']\nFalse\n", result.stderr


def test_a_report_replaces_no_one_elses_file(tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(StylecoreError, match="not made by stylecore"):
        stylecore.report(tmp_path / "mine.html")
    assert "stylecore demo" in stylecore.report(tmp_path / "new.html").read_text()
