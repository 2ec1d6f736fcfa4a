"""Which summary rows may stand in one table: those of one direction on one test set at one size."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields
from typing import Any

import pandas as pd

from stylecore.reports.schema import IDENTITY, UNSEEN

_HEADLINES = ("kid", "fid", "lpips_diversity", "shape_iou", "is", "lpips", "ssim", "psnr")


@dataclass(frozen=True)
class Board:
    dataset: str
    dataset_version: str
    split: str
    size: str
    source_domain: str
    target_domain: str

    @property
    def direction(self) -> str:
        return f"{self.source_domain} to {self.target_domain}"

    @property
    def test_set(self) -> str:
        return f"{self.split} of {self.dataset}@{self.dataset_version}, {self.size}"

    def __str__(self) -> str:
        return f"{self.direction}: {self.test_set}"

    def rows(self, summary: pd.DataFrame) -> pd.DataFrame:
        """The latest figure of each entrant and protocol. An entrant is a run in one mode or variant."""
        rows = summary[(summary[BOARD_COLUMNS] == list(astuple(self))).all(axis=1)]
        # A run that was evaluated as it trained, or was deleted and trained anew, stands here with its last model.
        latest = rows.groupby("run")["evaluation"].transform("last")
        rows = rows[(rows["evaluation"] == latest) | (rows["run"] == IDENTITY)]
        return with_entrants(rows).drop_duplicates(["entrant", "metric", "protocol"], keep="last")


BOARD_COLUMNS = [field.name for field in fields(Board)]


def with_entrants(rows: pd.DataFrame) -> pd.DataFrame:
    way = rows["mode"] + rows["variant"]
    return rows.assign(entrant=rows["run"] + (" (" + way + ")").where(way != "", ""))


def boards(summary: pd.DataFrame) -> list[Board]:
    """Those on `test` first; then the one with the newest figures first, and its directions in their order."""
    rows = summary[summary["source_domain"] != ""]
    rows = rows.assign(
        other=rows["split"] != "test", last=rows.groupby(BOARD_COLUMNS[:4])["created_at"].transform("max")
    )
    rows = rows.drop_duplicates(BOARD_COLUMNS).sort_values(["other", "last"], ascending=[True, False], kind="stable")
    return [Board(*values) for values in rows[BOARD_COLUMNS].itertuples(index=False)]


def board_of(row: Mapping[Any, Any]) -> Board:
    return Board(*(row[column] for column in BOARD_COLUMNS))


def method_of(protocol: str) -> str:
    """The protocol without its remark on the inputs, which a paired comparison settles picture by picture."""
    return protocol.partition(UNSEEN)[0]


def headline(rows: pd.DataFrame) -> str:
    """The metric to rank by: realism where there is one, since doing nothing wins at the others."""
    scored = list(rows.loc[rows["value"].notna() & (rows["run"] != IDENTITY), "metric"]) or list(rows["metric"])
    return next((name for name in _HEADLINES if name in scored), scored[0])
