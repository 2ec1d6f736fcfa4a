"""The command line. Commands reach the stages through `stylecore`'s lazy names, so that help is instant."""

import signal
import sys

import typer

from stylecore.cli import data, exchange, experiments, garments, models, reviews, scores, stylize
from stylecore.console import say
from stylecore.errors import StylecoreError

app = typer.Typer(
    help="Image style transfer in batches: ingest, train, translate, score. Start with `stylecore demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    experiments.demo,
    experiments.run,
    experiments.serve,
    data.ingest,
    models.train,
    models.translate,
    stylize.stylize,
    garments.fuse,
    scores.evaluate,
    scores.score,
    reviews.compare,
    reviews.report,
    reviews.dashboard,
    exchange.export,
    data.weights,
    data.clean,
):
    app.command()(command)
app.command("import")(exchange.import_model)
app.command("list")(data.list_contents)


def main() -> None:
    # An ordinary exit runs the clean-up that stops Prefect's temporary server.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app(prog_name="stylecore")
    except (StylecoreError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)
