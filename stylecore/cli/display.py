"""Results, on standard output."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stylecore.console import printable

if TYPE_CHECKING:
    import pandas as pd

    from stylecore.reports.blocks import Block

console = Console(markup=False, emoji=False, highlight=False)
if not console.is_terminal:
    console.width = 160  # A log file should not break names across lines.


def show(line: str) -> None:
    console.print(printable(line), soft_wrap=True)


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console.print(table)


def show_blocks(blocks: Iterable["Block"]) -> None:
    from stylecore.reports.formats import terminal

    for part in terminal(blocks):
        console.print(part)


def show_summary(*summaries: "pd.DataFrame") -> None:
    from stylecore.reports.table import joined, summary_tables

    show_blocks(summary_tables(joined(summaries)))
