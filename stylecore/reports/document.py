"""The HTML report: the dashboard's pages, for the newest runs, in one file."""

from contextlib import suppress

from stylecore.errors import StylecoreError
from stylecore.reports import html
from stylecore.reports.blocks import Block, Heading, Text
from stylecore.reports.boards import boards, headline
from stylecore.reports.comparison import METHOD, Standing
from stylecore.reports.library import Library
from stylecore.reports.pages import dataset, gallery, history, leaderboard, overview, run
from stylecore.workspace import lineage

MOST_RUNS, MOST_BOARDS, _SIDE_BY_SIDE = 12, 12, 5


def document(library: Library, experiment: str | None = None) -> str:
    views = [view for view in library.runs.values() if experiment in (None, view.experiment)]
    newest = [view.name for view in views[:MOST_RUNS]]
    sections: dict[str, list[Block]] = {"Overview": list(overview.overview(library, experiment))}
    summary = library.summary
    offered = boards(summary[summary["run"].isin(newest) & (summary["split"] == "test")])
    for board in offered[:MOST_BOARDS]:
        rows = leaderboard.columns_of(board.rows(summary))
        ranked = leaderboard.ranked(rows, headline(rows[rows["run"].isin(newest)]))
        ranked = ranked[ranked["run"].isin(newest)]
        name = str(board) if board.direction in sections else board.direction
        blocks = sections[name] = list(leaderboard.leaderboard(library, board))
        with suppress(StylecoreError):  # The leaderboard already says that the protocols differ.
            standing = Standing.of(library, board, list(dict.fromkeys(ranked["run"]))) if len(ranked) else None
            blocks += (
                [Heading("Is it more than noise?", 3), *standing.verdicts(), Text(METHOD, "quiet")] if standing else []
            )
        if len(ranked):
            blocks += [
                Heading("Worst pictures", 3),
                *gallery.gallery(library, board, list(ranked["entrant"][:_SIDE_BY_SIDE])),
            ]
    for name in dict.fromkeys(view.experiment for view in views[:MOST_RUNS] if view.experiment):
        own = [view for view in views if view.experiment == name]
        if len({lineage(view.name) for view in own}) < len(own):
            for direction in history.directions(library, name)[:2]:
                sections.setdefault("Over time", []).extend(history.history(library, name, direction))
    for view in views[:MOST_RUNS]:
        parts = (run.progress(library, view), run.preview(library, view), run.settings(view))
        sections.setdefault("Runs", []).extend(block for part in parts for block in part)
    used = {
        view.settings["dataset"]: view.settings["dataset_version"] for view in views[::-1] if view.settings["dataset"]
    }
    for name, version in (used or dict.fromkeys(library.workspace.dataset_names())).items():
        sections.setdefault("Datasets", []).extend(dataset.dataset_page(library, name, version))
    if len(views) > MOST_RUNS or len(offered) > MOST_BOARDS:
        limit = f"These are the newest {MOST_RUNS} runs and {MOST_BOARDS} leaderboards. The dashboard has all."
        sections["Overview"].append(Text(limit, "quiet"))
    sections["Overview"] += overview.problems(library)
    return html.document(f"stylecore: {experiment}" if experiment else "stylecore report", sections)
