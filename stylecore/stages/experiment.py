"""Experiment files: reading and checking one, and naming the runs that it asks for."""

import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field

from stylecore.config import Config, names
from stylecore.datasets import find_kind
from stylecore.datasets.downloads import is_url
from stylecore.datasets.reader import Dataset
from stylecore.datasets.sources import check_source
from stylecore.errors import StylecoreError, unknown
from stylecore.methods import METHODS, find_method
from stylecore.methods.model_file import RunSpec
from stylecore.metrics import DEFAULT_METRICS, find_metrics
from stylecore.stages.evaluate import MAX_SIZE, MIN_SIZE
from stylecore.stages.runs import Run
from stylecore.stages.train import check_domain_count, plan
from stylecore.storage import fingerprint
from stylecore.training.method import MethodConfig
from stylecore.workspace import PathLike, Workspace, check_name, user_path

MAX_FILE_BYTES = 256 << 10
Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: names(v) if isinstance(v, str) else v)]


class DatasetSection(Config):
    kind: str
    source: str | None = None
    domains: Names
    name: str | None = None
    """Default: the experiment's."""
    max_size: int | None = Field(None, ge=1)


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

    def configured(self) -> MethodConfig:
        methods = [find_method(self.name)] if self.name else METHODS.values()
        known = {*MethodSection.model_fields, *(key for method in methods for key in method.config_type.model_fields)}
        for key in self.settings.keys() - known:
            raise unknown("key", key, known)
        if not self.name:
            raise StylecoreError("A method's key 'name' is missing.")
        return find_method(self.name).configure(self.preset, self.settings)


@dataclass(frozen=True)
class PlannedRun:
    name: str
    method: MethodSection
    seed: int


class Experiment(Config):
    name: str
    dataset: DatasetSection
    methods: list[MethodSection] = Field(min_length=1)
    metrics: Names = DEFAULT_METRICS
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**63, strict=True)], ...] = Field((0,), min_length=1)
    size: int | None = Field(None, ge=MIN_SIZE, le=MAX_SIZE)
    """The size at which every method is scored. Default: the smallest model's."""

    @classmethod
    def load(cls, file: PathLike) -> Self:
        """Reads and checks an experiment file. Its source is taken relative to the file."""
        path = user_path(file)
        if not path.is_file():
            raise StylecoreError(f"The experiment file {path} does not exist.")
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise StylecoreError(f"It is larger than the limit of {MAX_FILE_BYTES >> 10} KiB.")
            experiment = cls.checked(tomllib.loads(path.read_text(encoding="utf-8-sig")))
            if (source := experiment.dataset.source) and not is_url(source):
                source = str(path.absolute().parent / user_path(source))
                dataset = experiment.dataset.model_copy(update={"source": source})
                experiment = experiment.model_copy(update={"dataset": dataset})
            experiment.check()
        except UnicodeDecodeError:
            raise StylecoreError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise StylecoreError(f"{path} is not valid TOML: {error}.") from None
        except StylecoreError as error:
            raise StylecoreError(f"{path}: {error}") from None
        return experiment

    def check(self) -> None:
        """Finds every mistake that can be found before any work starts."""
        check_name("dataset", self.dataset_name)
        check_source(find_kind(self.dataset.kind), self.dataset.source)
        find_metrics(self.metrics)
        for method in self.methods:
            method.configured()
            check_domain_count(method.name, self.dataset.domains)
        for name, count in Counter(run.name for run in self._runs()).items():
            check_name("run", name)
            if count > 1:
                raise StylecoreError(
                    f"Two runs would be named {name}. List each seed once, and give entries of one method a `label`."
                )

    @property
    def dataset_name(self) -> str:
        return self.dataset.name or self.name

    @property
    def scoring_size(self) -> int:
        return self.size or min(method.configured().size for method in self.methods)

    def _runs(self) -> Iterator[PlannedRun]:
        for method in self.methods:
            for seed in self.seeds:
                yield PlannedRun(f"{self.name}-{method.label or method.name}-s{seed}", method, seed)

    def runs(self, dataset: Dataset, workspace: Workspace) -> list[PlannedRun]:
        """A run whose name is taken by one with other settings or data gets a suffix, so both are kept."""
        for domain in self.dataset.domains:
            dataset.required_rows(domain, "test")
        planned = []
        for run in self._runs():
            method = run.method
            spec = plan(method.name, dataset, self.dataset.domains, method.preset, run.seed, method.settings)
            planned.append(PlannedRun(_free_name(run.name, spec, workspace), method, run.seed))
        return planned


def _free_name(name: str, spec: RunSpec, workspace: Workspace) -> str:
    suffixed = f"{name}-{fingerprint(spec.deciding())[:6]}"
    plain = workspace.run(name)
    taken = plain.record.exists() and Run.read(plain).spec.deciding() != spec.deciding()
    return suffixed if taken or workspace.run(suffixed).record.exists() else name
