"""An experiment's `[fuse]` section: its photos in every pattern, as they are and after each change of cut."""

from pathlib import Path

from stylecore.stages.experiment import FuseSection
from stylecore.stages.fuse import fuse
from stylecore.stages.outputs import Outcome
from stylecore.stages.translate import translate


def lookbook(
    section: FuseSection, run: str | None, target: str, out: Path, workspace: Path, *, device: str | None
) -> Outcome:
    options = section.model_dump(include={"patterns", "mask", "parser"})
    options |= {"fabric": section.fabric, "out": out, "workspace": workspace, "device": device}
    return translate(run, section.photos, to=target, **options) if run else fuse(section.photos, **options)
