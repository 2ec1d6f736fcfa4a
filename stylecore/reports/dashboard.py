"""The dashboard's controls. What they choose among, and all that is shown, comes from `pages`.

Streamlit reads Markdown in its labels, so users' names appear only as options, which it does not, and in escaped HTML.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from stylecore.reports import html
from stylecore.reports.blocks import Block, Chart
from stylecore.reports.boards import Board, boards, headline
from stylecore.reports.library import Library
from stylecore.reports.pages import dataset, gallery, history, leaderboard, overview, run
from stylecore.workspace import Workspace

_REFRESH_SECONDS = 5
_GALLERY_ROWS, _GALLERY_COLUMNS = 6, 8


def _show(blocks: Iterable[Block]) -> None:
    for is_chart, group in groupby(blocks, lambda block: isinstance(block, Chart)):
        if not is_chart:
            st.html(html.fragment(group))
            continue
        for chart in group:
            assert isinstance(chart, Chart)
            st.vega_lite_chart(spec=chart.spec | {"autosize": "pad"}, width="content", theme=None)


def _board(library: Library, row: DeltaGenerator) -> Board | None:
    if not (offered := boards(library.summary)):
        return None
    name = row.selectbox("Dataset", dict.fromkeys(board.dataset for board in offered))
    direction = row.selectbox("Direction", dict.fromkeys(b.direction for b in offered if b.dataset == name))
    sets = {board.test_set: board for board in offered if (board.dataset, board.direction) == (name, direction)}
    return sets[row.selectbox("Pictures", sets, width=420)]


def _leaderboard(library: Library) -> Iterator[Block]:
    if not (board := _board(library, row := st.container(horizontal=True))):
        return overview.nothing_yet(library)
    rows = leaderboard.columns_of(board.rows(library.summary))
    column = row.selectbox("Rank by", dict.fromkeys([headline(rows), *rows["column"]]))
    return leaderboard.leaderboard(library, board, column)


def _gallery(library: Library) -> Iterator[Block]:
    if not (board := _board(library, st.container(horizontal=True))) or not (
        offered := gallery.entrants_of(library, board)
    ):
        return overview.nothing_yet(library)
    left, middle, right = st.columns([4, 1, 1])
    entrants = (
        left.multiselect("Runs (the first sorts)", offered, offered[:5], max_selections=_GALLERY_COLUMNS) or offered[:1]
    )
    rows = board.rows(library.summary)
    rows = rows[rows["entrant"] == entrants[0]]
    metric = middle.selectbox("Sort by", dict.fromkeys([headline(rows), *rows["metric"]]))
    page = right.number_input("Page", 1, max(1, -(-int(rows["count"].max()) // _GALLERY_ROWS)))
    return gallery.gallery(library, board, entrants, metric, (page - 1) * _GALLERY_ROWS, _GALLERY_ROWS)


def _history(library: Library) -> Iterator[Block]:
    names = [
        name for name in library.summary["experiment"][::-1].unique() if name and history.directions(library, name)
    ]
    if not names:
        return overview.nothing_yet(library)
    left, right = st.columns(2)
    name = left.selectbox("Experiment", names)
    return history.history(
        library, name, right.selectbox("Direction", history.directions(library, name), format_func=" to ".join)
    )


def _run(library: Library) -> Iterator[Block]:
    if not library.runs:
        return overview.nothing_yet(library)
    left, right = st.columns(2)
    view = library.runs[left.selectbox("Run", library.runs)]
    other = right.selectbox("Compare settings with", [name for name in library.runs if name != view.name], None)

    @st.fragment(run_every=_REFRESH_SECONDS if view.status == "running" else None)
    def live() -> None:
        now = Library(library.workspace)
        _show(run.progress(now, now.runs.get(view.name, view)))
        library.problems |= now.problems
        steps = list(run.previews(now, view))
        step = st.select_slider("Preview at step", steps, steps[-1]) if len(steps) > 1 else None
        _show(run.preview(now, view, step))

    if other:
        _show(run.differences(view, library.runs[other]))
    live()
    return iter([*run.scores(library, view), *run.settings(view)])


def _dataset(library: Library) -> Iterator[Block]:
    if not (names := library.workspace.dataset_names()):
        return overview.nothing_yet(library)
    left, right = st.columns(2)
    name = left.selectbox("Dataset", names)
    return dataset.dataset_page(
        library, name, None, right.selectbox("Samples of", dataset.domains(library, name), None)
    )


PAGES: dict[str, Callable[[Library], Iterator[Block]]] = {
    "Overview": overview.overview,
    "Leaderboard": _leaderboard,
    "Gallery": _gallery,
    "Over time": _history,
    "Run": _run,
    "Dataset": _dataset,
}


def main() -> None:
    st.set_page_config("stylecore", layout="wide")
    st.html(f"<style>{html.STYLE} .stMainBlockContainer {{ padding-top: 4rem; }}</style>")

    def page(title: str) -> Callable[[], None]:
        def show() -> None:
            library = Library(Workspace.at())
            _show(PAGES[title](library))
            _show(overview.problems(library))

        return show

    st.navigation(
        [st.Page(page(t), title=t, url_path=t.lower().replace(" ", "-")) for t in PAGES], position="top"
    ).run()
