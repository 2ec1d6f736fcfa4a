"""Experiment files: reading and checking one, and naming the runs that it asks for."""

import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from stylecore.cloth import Fabric
from stylecore.config import Config, names
from stylecore.datasets import find_kind
from stylecore.datasets.downloads import is_url
from stylecore.datasets.sources import check_source
from stylecore.errors import StylecoreError, unknown
from stylecore.files import find_pictures
from stylecore.methods import METHODS, find_method
from stylecore.metrics import DEFAULT_METRICS, find_metrics
from stylecore.samples import MAX_SIZE, MIN_SIZE, Frame
from stylecore.stages.fuse import Wardrobe
from stylecore.stages.train import check_domains
from stylecore.training.method import ModelConfig
from stylecore.workspace import PathLike, check_name, user_path

MAX_FILE_BYTES = 256 << 10
Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: names(v) if isinstance(v, str) else v)]


class DatasetSection(Config):
    kind: str
    source: str | None = None
    domains: Names | tuple[Names, ...]
    """The domains of one task, or a list of such lists."""
    name: str | None = None
    """Default: the experiment's."""
    max_size: int | None = Field(None, ge=1)
    add: str | None = None
    parser: str | None = None

    @property
    def tasks(self) -> list[tuple[str, ...]]:
        listed = [task for task in self.domains if not isinstance(task, str)]
        return listed or [tuple(map(str, self.domains))]


class FuseSection(Fabric):
    photos: str
    patterns: dict[str, str]
    mask: str | None = None
    parser: str | None = None

    @property
    def fabric(self) -> dict[str, Any]:
        return self.model_dump(include=set(Fabric.model_fields))


class MethodSection(Config):
    """Any further key is one of the method's settings."""

    model_config = ConfigDict(extra="allow")

    name: str = ""
    preset: str = "small"
    label: str | None = None
    """Tells two entries of one method apart."""

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def configured(self) -> ModelConfig:
        methods = [find_method(self.name)] if self.name else METHODS.values()
        known = {*MethodSection.model_fields, *(key for method in methods for key in method.config_type.model_fields)}
        for key in self.settings.keys() - known:
            raise unknown("key", key, known)
        if not self.name:
            raise StylecoreError("A method's key 'name' is missing.")
        return find_method(self.name).configure(self.preset, self.settings)


class ScheduleSection(Config):
    cron: str | None = None
    budget_minutes: float | None = Field(None, gt=0)
    """Training stops at a checkpoint after this time, and goes on at the next tick."""
    stall_minutes: float | None = Field(None, gt=0)
    keep_runs: int | None = Field(None, ge=1)
    start_from_last: bool = False
    webhook: str | None = Field(None, repr=False)


class Gate(Config):
    metric: str
    to: str | None = None
    """Default: every target domain."""
    min: float | None = None
    max: float | None = None
    no_regression: bool = False

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if self.min is None and self.max is None and not self.no_regression:
            raise ValueError("a gate needs min, max or no_regression")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("a gate's min is above its max")
        return self

    def __str__(self) -> str:
        limits = [
            f"at {word} {limit:g}" for word, limit in (("least", self.min), ("most", self.max)) if limit is not None
        ]
        demands = " and ".join([*limits, *["no worse than the best run's"] * self.no_regression])
        return f"{self.metric}{f' to {self.to}' if self.to else ''} {demands}"


@dataclass(frozen=True)
class PlannedRun:
    name: str
    method: MethodSection
    domains: tuple[str, ...]
    seed: int


class Experiment(Config):
    name: str
    dataset: DatasetSection
    methods: list[MethodSection] = Field(min_length=1)
    metrics: Names | None = None
    """Default: those of `evaluate`."""
    protocol: str = "default"
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**63, strict=True)], ...] = Field((0,), min_length=1)
    size: int | None = Field(None, ge=MIN_SIZE, le=MAX_SIZE)
    """The size at which every method is scored. Default: the smallest model's."""
    aspect: float | None = Field(None, ge=0.25, le=4)
    """Default: the tallest model's."""
    fuse: FuseSection | None = None
    schedule: ScheduleSection = ScheduleSection()
    gates: list[Gate] = Field(default_factory=list)

    @classmethod
    def load(cls, file: PathLike) -> Self:
        """Reads and checks an experiment file. Its paths are taken relative to the file."""
        path = user_path(file)
        if not path.is_file():
            raise StylecoreError(f"The experiment file {path} does not exist.")
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise StylecoreError(f"It is larger than the limit of {MAX_FILE_BYTES >> 10} KiB.")
            experiment = cls.checked(tomllib.loads(path.read_text(encoding="utf-8-sig")))
            experiment = experiment._relative_to(path.absolute().parent)
            experiment.check()
        except UnicodeDecodeError:
            raise StylecoreError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise StylecoreError(f"{path} is not valid TOML: {error}.") from None
        except StylecoreError as error:
            raise StylecoreError(f"{path}: {error}") from None
        return experiment

    @staticmethod
    def webhook_in(file: PathLike) -> str | None:
        """Of a file that fails its checks, as far as it can be read."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            return str(tomllib.loads(user_path(file).read_text(encoding="utf-8-sig"))["schedule"]["webhook"])
        return None

    def _relative_to(self, folder: Path) -> Self:
        def placed(path: str | None) -> str | None:
            return str(folder / user_path(path)) if path and not is_url(path) else path

        def moved(section: Config, *keys: str) -> Config:
            return section.model_copy(update={key: placed(getattr(section, key)) for key in keys})

        sections = {"dataset": moved(self.dataset, "source", "add")}
        methods = [
            m.model_copy(update={"landmarks": placed(str(m.settings["landmarks"]))}) if "landmarks" in m.settings else m
            for m in self.methods
        ]
        if self.fuse:
            patterns = {region: placed(path) for region, path in self.fuse.patterns.items()}
            sections["fuse"] = moved(self.fuse, "photos", "mask").model_copy(update={"patterns": patterns})
        return self.model_copy(update={**sections, "methods": methods})

    def check(self) -> None:
        """Finds every mistake that can be found before any work starts."""
        check_name("dataset", self.dataset_name)
        check_source(find_kind(self.dataset.kind), self.dataset.source)
        find_metrics(self.metrics, self.protocol)
        for gate in self.gates:
            find_metrics([gate.metric])
            if len(self.dataset.tasks) > 1:
                raise StylecoreError("Gates promote one run, so they need one task. Split this file by task.")
            if gate.to not in (None, *self.dataset.tasks[0]):
                raise unknown("domain of a gate", str(gate.to), self.dataset.tasks[0])
        if self.schedule.webhook is not None and not is_url(self.schedule.webhook):
            raise StylecoreError("The webhook must start with https:// or http://.")
        for method in self.methods:
            if method.name and find_method(method.name).needs == "classes":
                raise StylecoreError("A parser translates nothing. Train it with `stylecore train parser`.")
            method.configured()
            for domains in self.dataset.tasks:
                check_domains(method.name, domains)
        if self.fuse:
            Wardrobe(self.fuse.patterns, self.fuse.fabric)
            find_pictures(user_path(self.fuse.photos))
        for name, count in Counter(run.name for run in self.runs()).items():
            check_name("run", name)
            if count > 1:
                raise StylecoreError(
                    f"Two runs would be named {name}. List each seed once, and give entries of one method a `label`."
                )

    @property
    def dataset_name(self) -> str:
        return self.dataset.name or self.name

    @property
    def all_metrics(self) -> list[str]:
        return [*(self.metrics or DEFAULT_METRICS), *(gate.metric for gate in self.gates)]

    @property
    def scoring(self) -> dict[str, Any]:
        """The options of `evaluate` that all runs share."""
        return {"protocol": self.protocol, "size": self.frame.width, "aspect": self.frame.aspect}

    @property
    def frame(self) -> Frame:
        configs = [method.configured() for method in self.methods]
        return Frame(self.size or min(c.size for c in configs), self.aspect or max(c.aspect for c in configs))

    def runs(self) -> Iterator[PlannedRun]:
        tasks = self.dataset.tasks
        for domains, method, seed in product(tasks, self.methods, self.seeds):
            parts = [self.name, *(domains if len(tasks) > 1 else ()), method.label or method.name, f"s{seed}"]
            yield PlannedRun("-".join(parts), method, domains, seed)
