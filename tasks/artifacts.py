"""What Prefect's pages show of an experiment."""

import re
from collections.abc import Iterable

from prefect.artifacts import create_markdown_artifact

from stylecore.reports.blocks import Block
from stylecore.reports.formats import markdown


def publish(experiment: str, blocks: Iterable[Block]) -> None:
    create_markdown_artifact(
        markdown(blocks),
        key=re.sub("[^a-z0-9]+", "-", f"stylecore {experiment}".lower()).strip("-"),
        description="Scores on test",
    )
