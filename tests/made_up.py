"""Workspaces whose scores are made up, for the code that only reads them."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from stylecore.methods.spec import RunSpec
from stylecore.metrics.base import Estimate
from stylecore.metrics.runner import PictureScore, Score
from stylecore.reports.store import Report
from stylecore.stages.runs import Run
from stylecore.stages.scoring import to_report
from stylecore.storage import fingerprint
from stylecore.workspace import Workspace


def add_run(name, values, *, seed=0, rate=None, first_key=0, protocol="plain", age=0, workspace=None, **columns):
    """`values` has each per-picture metric's figures. Runs with the same `rate` differ in their seed alone."""
    space = Workspace.at(workspace)
    shared = {
        "evaluation": fingerprint(name, protocol, columns),
        "run": name,
        "method": "cyclegan",
        "recipe": "quick",
        "step": 10,
    }
    shared |= {"seed": seed, "dataset": "data", "dataset_version": "v1", "split": "test", "size": "32 px"}
    shared |= {"source_domain": "a", "target_domain": "b", "outputs_per_input": 1} | columns
    scores = {}
    for metric, figures in values.items():
        rows = [PictureScore(f"{n:024}", f"{n}.png", value) for n, value in enumerate(figures, first_key)]
        finite = np.isfinite(figures).all()
        estimate = (
            Estimate.around(np.mean(figures), [np.array(figures)], (-99, 99)) if finite else Estimate(len(rows), np.inf)
        )
        scores[metric] = Score(estimate, rows)
    report = to_report(scores, dict.fromkeys(values, protocol), shared)
    created = datetime.now(UTC) - timedelta(days=age)
    column = report.summary.schema.field("created_at")
    dates = pa.array([created] * len(values), column.type)
    report = replace(report, summary=report.summary.drop_columns("created_at").append_column(column, dates))
    if "evaluation" in columns:  # A further mode or variant of it.
        report = Report.load(space.reports, shared["evaluation"]) + report
    report.save(space.reports, shared["evaluation"])
    if name != "identity":
        about = {"method": "cyclegan", "revision": 1, "preset": "tiny", "dataset": "data", "dataset_version": "v1"}
        spec = RunSpec(
            **about, domains=("a", "b"), seed=seed, started_from=None, config={"learning_rate": rate or name}
        )
        run = Run(
            name=name, experiment=columns.get("experiment"), steps=10, device="cpu", spec=spec, created_at=created
        )
        run.saved(space.run(name), status="finished", step=10)
