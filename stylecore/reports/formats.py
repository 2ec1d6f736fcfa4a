"""Headings, text and tables for a terminal, Markdown, LaTeX and spreadsheets. Names stay text in each."""

import re
from collections.abc import Iterable, Iterator

import pandas as pd
from rich import box, table, text

from stylecore.console import printable
from stylecore.reports.blocks import Block, Heading, Table, Text

_STYLES = {"": "", "good": "green", "bad": "red", "quiet": "dim", "strong": "bold"}
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # After a line break they would be its argument.
}


def terminal(blocks: Iterable[Block]) -> Iterator[table.Table | text.Text]:
    def styled(cell: Text) -> text.Text:
        detail = f"\n{printable(cell.detail)}" if cell.detail else ""
        return text.Text.assemble((printable(cell.text), _STYLES[cell.tone]), (detail, "dim"))

    for block in blocks:
        if isinstance(block, Table):
            drawn = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            for column in block.columns:
                drawn.add_column(styled(column), overflow="fold")
            for row in block.rows:
                drawn.add_row(*map(styled, row))
            yield drawn
        elif isinstance(block, Text | Heading):
            yield styled(block if isinstance(block, Text) else Text(block.text, "strong"))


def markdown(blocks: Iterable[Block]) -> str:
    def escaped(words: str) -> str:
        # The last two keep a name that looks like an address from becoming a link.
        return re.sub(r"([\\`*_{}\[\]<>|~&$#!@]|:(?=/)|(?<=www)\.)", r"\\\1", printable(words))

    def cell(content: Text) -> str:
        main = f"**{escaped(content.text)}**" if content.tone in ("good", "bad", "strong") else escaped(content.text)
        return f"{main} ({escaped(content.detail)})" if content.detail else main

    parts = []
    for block in blocks:
        if isinstance(block, Table):
            lines = [map(cell, block.columns), ["---"] * len(block.columns), *(map(cell, row) for row in block.rows)]
            parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
        elif isinstance(block, Text | Heading):
            parts.append(cell(block) if isinstance(block, Text) else f"{'#' * block.level} {escaped(block.text)}")
    return "\n\n".join(parts) + "\n"


def latex(blocks: Iterable[Block]) -> str:
    def escaped(words: str) -> str:
        return printable(words).translate(str.maketrans(_LATEX))

    def line(cells: Iterable[Text]) -> str:
        return (
            " & ".join(rf"\shortstack[l]{{{escaped(c.text)}\\ \scriptsize {escaped(c.detail)}}}" for c in cells)
            + r" \\"
        )

    parts = [r"% Needs \usepackage{booktabs}."]
    for block in blocks:
        if isinstance(block, Table):
            top = [rf"\begin{{tabular}}{{{'l' * len(block.columns)}}}", r"\toprule", line(block.columns), r"\midrule"]
            parts.append("\n".join([*top, *map(line, block.rows), r"\bottomrule", r"\end{tabular}"]))
        elif isinstance(block, Text | Heading):
            parts.append(escaped(block.text) if isinstance(block, Text) else rf"\textbf{{{escaped(block.text)}}}")
    return "\n\n".join(parts) + "\n"


def csv(rows: pd.DataFrame) -> str:
    """A spreadsheet would run a name that starts like a formula, unless an apostrophe stands before it."""

    def inert(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return re.sub(r"(^|;)(?=[\s\"]*[=+\-@])", r"\1'", printable(cell))  # Some split cells at semicolons.

    return rows.map(inert).to_csv(index=False, lineterminator="\n")
