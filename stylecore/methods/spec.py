"""What a run and its model file say about how they were made."""

from typing import TYPE_CHECKING, Any

from pydantic import Field

from stylecore.config import SAY_HOW, Config
from stylecore.methods import find_method

if TYPE_CHECKING:
    from stylecore.training.method import ModelConfig, ModelKind


class RunSpec(Config):
    """All that decides a run's result. An imported run has no dataset."""

    method: str
    revision: int
    preset: str
    dataset: str | None = None
    dataset_version: str | None = None
    domains: tuple[str, ...]
    seed: int = Field(ge=0, lt=2**63)
    started_from: str | None = None
    config: dict[str, Any]

    @property
    def kind(self) -> type["ModelKind[Any]"]:
        return find_method(self.method)

    @property
    def dataset_reference(self) -> str | None:
        return self.dataset and f"{self.dataset}@{self.dataset_version}"

    def settings(self) -> "ModelConfig":
        return self.kind.config_type.checked(self.config)

    def deciding(self) -> dict[str, Any]:
        """Flat, and without the settings that change no result."""
        values = self.model_dump(exclude={"config"}) | self.settings().model_dump()
        return {key: value for key, value in values.items() if key not in SAY_HOW}


class ModelCard(Config):
    run: str
    experiment: str | None
    step: int
    spec: RunSpec
    ancestors: tuple[RunSpec, ...] = ()
    """The runs whose weights this one started from, and whose pictures it has therefore seen."""
    one_way: bool = False
    """Only the first domain can be translated, to the second: the model is one imported generator."""
    terms: str = ""
    """Of imported weights, here or in an ancestor."""
