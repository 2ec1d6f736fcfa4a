"""Training a method on a dataset as a named run, or resuming that run."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from stylecore.config import names
from stylecore.console import duration, say
from stylecore.datasets.batches import Batches, training_rows
from stylecore.datasets.reader import Dataset
from stylecore.devices import pick_device
from stylecore.errors import StylecoreError
from stylecore.garments import label_values, require_outer
from stylecore.methods import find_method
from stylecore.methods.identity import IDENTITY
from stylecore.methods.model_file import ModelCard, RunSpec, save_model
from stylecore.samples import Frame
from stylecore.stages.runs import Run, load_model
from stylecore.stages.validation import watch
from stylecore.storage import locked, remove_partial_files
from stylecore.training import trainer
from stylecore.training.history import History
from stylecore.training.method import Method, Translator
from stylecore.workspace import PathLike, Workspace


def train(
    method: str,
    *,
    dataset: str,
    domains: str | Sequence[str] = (),
    name: str,
    preset: str = "small",
    steps: int | None = None,
    seed: int = 0,
    start_from: str | None = None,
    settings: Mapping[str, Any] | None = None,
    experiment: str | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Run:
    """Trains the run `name`. The same call again resumes it, or returns at once if it is finished."""
    space, chosen_device = Workspace.at(workspace), pick_device(device)
    if name == IDENTITY:
        raise StylecoreError(f"In reports, {IDENTITY} is the baseline. Choose another name for the run.")
    folder, data = space.run(name), Dataset.open(space, dataset)
    overrides = {**(settings or {}), **({} if steps is None else {"steps": steps})}
    spec = plan(method, data, domains, preset, seed, overrides, start_from)
    with locked(space.lock(f"run-{name}"), f"the run {name}"):
        if folder.record.exists():
            run = Run.read(folder)
            _require_same(run, spec)
            if run.status == "finished" and folder.model.exists():
                say(f"The run {name} is already finished.")
                return run
        else:
            largest = max(map(len, training_rows(data, spec.domains)))
            total = spec.settings().total_steps(largest)
            run = Run(name=name, experiment=experiment, steps=total, device=str(chosen_device), spec=spec)
            if start_from:
                parent = load_model(start_from, space, chosen_device).card
                run = run.model_copy(update={"ancestors": (*parent.ancestors, parent.spec)})
        data.verify()
        remove_partial_files(folder.path)
        run = run.model_copy(update={"spec": spec, "device": str(chosen_device), "error": None})
        try:
            trainer.train(_job(run, data, space, chosen_device))
        except Exception as error:
            if folder.record.exists():
                Run.read(folder).saved(folder, status="failed", error=str(error))
            raise
        run = Run.read(folder)
    choice = "" if run.validation_score is None else ", the best on val"
    say(f"Trained {name} in {duration(run.seconds)}. {folder.model} holds step {run.model_step}{choice}.")
    return run


def plan(
    method: str,
    dataset: Dataset,
    domains: str | Sequence[str],
    preset: str,
    seed: int,
    overrides: Mapping[str, Any],
    start_from: str | None = None,
) -> RunSpec:
    """Checks a request against the method and the dataset, and spells out every setting."""
    kind, chosen = find_method(method), names(domains)
    config = kind.configure(preset, overrides)
    check_domains(method, chosen)
    training_rows(dataset, chosen)
    for domain in chosen if kind.needs == "garments" else ():
        if dataset.manifest.label_names:
            label_values(domain, dataset.manifest.label_names)
        if bare := [row.source_path for row in dataset.rows(domain) if row.mask_origin is None]:
            raise StylecoreError(
                f"{method} needs masks, but {len(bare)} pictures of {domain} have none, such as {bare[0]}. "
                "Add them, or ingest with --parser."
            )
    return RunSpec.checked(
        {
            "method": method,
            "revision": kind.revision,
            "preset": preset,
            "dataset": dataset.name,
            "dataset_version": dataset.version,
            "domains": chosen,
            "seed": seed,
            "started_from": start_from,
            "config": config.model_dump(),
        }
    )


def check_domains(method: str, domains: Sequence[str]) -> None:
    kind = find_method(method)
    needed = kind.domain_count
    for domain in domains:
        require_outer(domain, garment=kind.needs == "garments")
    if not len(domains) == len(set(domains)) == needed:
        raise StylecoreError(
            f"{method} needs {needed} different domains, but was given: {', '.join(domains) or 'none'}."
        )


def _require_same(run: Run, spec: RunSpec) -> None:
    old, new = run.spec.deciding(), spec.deciding()
    differing = [key for key in old | new if old.get(key) != new.get(key)]
    if differing:
        changes = "; ".join(f"{key} was {old.get(key)}, is now {new.get(key)}" for key in differing)
        remedy = "Choose another name." + (f" `--from {run.name}` starts from its weights." if run.step else "")
        if differing == ["dataset_version"]:
            remedy += f" To resume it, pass `--dataset {run.spec.dataset}@{run.spec.dataset_version}`."
        raise StylecoreError(f"The run {run.name} exists with other settings: {changes}. {remedy}")


def _job(run: Run, dataset: Dataset, workspace: Workspace, device: torch.device) -> trainer.Job:
    spec, folder = run.spec, workspace.run(run.name)
    kind, config = find_method(spec.method), spec.settings()

    def build() -> Method[Any]:
        method = kind(config, device)
        if spec.started_from and not any(folder.checkpoints.glob("*.pt")):
            _start_from(method, spec.started_from, spec, workspace, device)
        say(f"Training {run.name}: {spec.method}, {config.recipe} recipe, {run.steps} steps on {device}.")
        return method

    def translator(method: Method[Any]) -> Translator:
        return kind.translator(method.model, config, spec.domains)

    def publish(history: History) -> None:
        if history.best_weights:
            card = ModelCard(
                run=run.name, experiment=run.experiment, step=history.best_step, spec=spec, ancestors=run.ancestors
            )
            save_model(folder.model, history.best_weights, card)
        run.saved(
            folder,
            status="finished" if history.step == run.steps else "unfinished",
            step=history.step,
            model_step=history.best_step,
            validation_score=history.best_score,
            seconds=history.seconds,
        )

    looking = watch(dataset, spec.domains, config, workspace, device)
    validate = looking.validate
    if config.validate_every and not validate:
        say("There are too few val pictures to validate on, so the last checkpoint will be the model.")
    return trainer.Job(
        folder=folder,
        config=config,
        steps=run.steps,
        seed=spec.seed,
        build=build,
        batches=Batches(
            dataset,
            spec.domains,
            kind.needs,
            count=config.pictures_per_step,
            load=Frame(config.load_size, config.aspect),
            crop=Frame(config.crop_size, config.aspect),
            seed=spec.seed,
        ),
        preview=lambda method: looking.preview(translator(method)),
        validate=(lambda method: validate(translator(method))) if validate else None,
        publish=publish,
    )


def _start_from(method: Method[Any], name: str, spec: RunSpec, workspace: Workspace, device: torch.device) -> None:
    other = load_model(name, workspace, device)
    theirs = other.card.spec
    if any(domain in theirs.domains and theirs.domains.index(domain) != at for at, domain in enumerate(spec.domains)):
        raise StylecoreError(f"{name} has the domains {','.join(theirs.domains)}. Give them in that order.")
    shapes = [{key: value.shape for key, value in net.state_dict().items()} for net in (method.model, other.network)]
    if shapes[0] != shapes[1]:
        raise StylecoreError(
            f"The networks of {name} ({theirs.method}, preset {theirs.preset}) have another shape. "
            "Use its method, recipe and network sizes."
        )
    method.start_from(other.network)
