"""Commands that fill and show the workspace."""

from pathlib import Path
from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Option

import stylecore
from stylecore.cli.display import show, show_table
from stylecore.cli.options import Device, Parser, Workspace


def ingest(
    kind: Annotated[str, Argument(help="ccp, vangogh2photo, celeba-hq, folder or demo.")],
    source: Annotated[str | None, Argument(help="A folder, zip, tar or URL. Default: the official download.")] = None,
    name: Annotated[str | None, Option(help="The dataset's name. Default: its kind.")] = None,
    max_size: Annotated[int | None, Option(help="Reduce pictures to this longer side, in pixels.")] = None,
    add: Annotated[Path | None, Option(help="For ccp: your own pictures and masks, a subfolder per garment.")] = None,
    parser: Parser = None,
    workspace: Workspace = None,
    device: Device = None,
) -> None:
    """Turn pictures into WebDataset shards with an index."""
    dataset = stylecore.ingest(
        kind, source, name=name, max_size=max_size, add=add, parser=parser, workspace=workspace, device=device
    )
    rows = ([domain, *counts.values()] for domain, counts in dataset.manifest.domains.items())
    show_table(["domain", "train", "val", "test"], rows)
    show(f"Shards and index: {dataset.folder}")


def list_contents(workspace: Workspace = None) -> None:
    """Show the workspace's datasets and runs, and the kinds of dataset, methods and metrics."""
    found = stylecore.contents(workspace)
    if found.versions:
        show_table(
            ["dataset", "version", "pictures", "domains"],
            ([name, about.version, about.accepted, ", ".join(about.domains)] for name, _, about in found.versions),
        )
    else:
        show("No datasets yet. Try `stylecore demo` or `stylecore ingest`.")
    if found.runs:
        show_table(
            ["run", "method", "dataset", "domains", "step", "status"],
            (
                [
                    r.name,
                    r.spec.method,
                    r.spec.dataset or "(imported)",
                    ",".join(r.spec.domains),
                    f"{r.step}/{r.steps}",
                    r.status,
                ]
                for r in found.runs
            ),
        )
    show_table(["kind of dataset", "what it is"], found.kinds.items())
    show_table(["method", "what it is"], found.methods.items())
    show_table(["metric", "what it is"], found.metrics.items())


def weights(
    out: Annotated[Path | None, Option(help="Also copy them to this folder, for STYLECORE_WEIGHTS.")] = None,
) -> None:
    """Fetch pretrained weights ahead, for machines without a network."""
    for name, path in stylecore.weights(out).items():
        show(f"{name}: {path}")


def clean(
    keep: Annotated[
        int | None, Option(help="Keep this many runs of each of an experiment's methods. Default: all.")
    ] = None,
    experiment: Annotated[str | None, Option(help="Only this experiment's runs.")] = None,
    delete: Annotated[bool, Option("--delete", "--yes", help="Free it. Otherwise it is only shown.")] = False,
    workspace: Workspace = None,
) -> None:
    """Show, and on request free, what no kept run needs."""
    found = stylecore.clean(keep=keep, experiment=experiment, delete=delete, workspace=workspace)
    if not found:
        show("There is nothing to free.")
        return
    places = (item.paths[0] if len(item.paths) == 1 else item.paths[0].with_name("*.tar") for item, _ in found)
    show_table(
        ["what", "size", "why"],
        ([p, decimal(size), item.reason] for p, (item, size) in zip(places, found, strict=True)),
    )
    total = decimal(sum(size for _, size in found))
    show(f"Freed {total}." if delete else f"Nothing was deleted. The same command with --delete frees {total}.")
