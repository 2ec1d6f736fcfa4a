"""Training a method on a dataset as a named run, or resuming that run."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch

from stylecore.config import names
from stylecore.console import duration, say
from stylecore.datasets.batches import Batches, training_rows
from stylecore.datasets.reader import Dataset
from stylecore.devices import pick_device
from stylecore.errors import PassingError, StylecoreError
from stylecore.garments import label_values, require_outer
from stylecore.methods import find_method
from stylecore.methods.model_file import read_model, save_model
from stylecore.methods.spec import RunSpec
from stylecore.reports.schema import IDENTITY
from stylecore.samples import Frame
from stylecore.stages.runs import Run, model_path, resolved
from stylecore.stages.validation import watch
from stylecore.storage import locked, remove_partial_files
from stylecore.training import ranks, trainer
from stylecore.training.history import History
from stylecore.training.method import Method, MethodConfig, Translator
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
    minutes: float | None = None,
    experiment: str | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Run:
    """Trains the run `name`. The same call again resumes it, or returns at once if it is finished.

    After `minutes`, it stops at a checkpoint and returns the unfinished run.
    """
    deadline = math.inf if minutes is None else time.time() + 60 * minutes
    space, chosen_device = Workspace.at(workspace), pick_device(device)
    folder, data = space.run(check_run_name(name)), Dataset.open(space, dataset)
    overrides = {**(settings or {}), **({} if steps is None else {"steps": steps})}
    start_from = start_from and resolved(start_from, space)
    with (
        ranks.joined(chosen_device),
        locked(space.lock(f"run-{name}"), f"the run {name}") if ranks.is_leader() else nullcontext(),
    ):
        ranks.wait()
        run = Run.read(folder) if folder.record.exists() else None
        ancestors, terms = (run.ancestors, run.terms) if run else ((), "")
        if start_from and not (run and run.spec.started_from == start_from):
            parent = read_model(model_path(start_from, space))[1]
            ancestors, terms = (*parent.ancestors, parent.spec), parent.terms
        inherited = _inherited(method, ancestors[-1]) if start_from else {}
        spec = plan(method, data, domains, preset, seed, inherited | overrides, start_from)
        config, is_done = spec.settings(), run is not None and run.status == "finished" and folder.model.exists()
        ranks.wait()
        if run:
            _require_same(run, spec)
            if is_done:
                say(f"The run {name} is already finished.")
                return run
        about = {"spec": spec, "device": str(chosen_device), "error": None, "ancestors": ancestors, "terms": terms}
        run = run.model_copy(update=about) if run else Run(name=name, experiment=experiment, steps=0, **about)
        if not isinstance(config, MethodConfig):
            return _untrained(run, space)
        if config.batch_size % ranks.count():
            raise StylecoreError(
                f"{ranks.count()} processes cannot share a batch of {config.batch_size}. Set batch_size to a multiple."
            )
        run = run.model_copy(update={"steps": config.total_steps(max(map(len, training_rows(data, spec.domains))))})
        if ranks.is_leader():
            data.verify()
            remove_partial_files(folder.path)
        try:
            trainer.train(_job(run, config, data, space, chosen_device, deadline))
        except Exception as error:
            if folder.record.exists() and ranks.is_leader():
                Run.read(folder).saved(folder, status="failed", error=str(error))
            if isinstance(error, torch.OutOfMemoryError):  # It may be another job that has filled the GPU.
                raise PassingError(
                    f"{chosen_device} ran out of memory. Free it, or lower batch_size or size."
                ) from error
            raise
        run = Run.read(folder)
    if run.status == "finished":
        choice = "" if run.validation_score is None else ", the best on val"
        say(f"Trained {name} in {duration(run.seconds)}. {folder.model} holds step {run.model_step}{choice}.")
    return run


def _untrained(run: Run, workspace: Workspace) -> Run:
    run.spec.kind.prepare(run.spec.settings())
    say(f"{run.spec.method} needs no training. The run {run.name} holds its settings.")
    save_model(workspace.run(run.name).model, {}, run.card(0))
    return run.saved(workspace.run(run.name), status="finished")


def _inherited(method: str, parent: RunSpec) -> dict[str, Any]:
    kind = find_method(method)
    if not issubclass(kind, Method):
        raise StylecoreError(f"{method} has no weights, so it cannot start from a run.")
    related = issubclass(parent.kind, Method) and parent.kind.network_settings[:3] == kind.network_settings[:3]
    return {key: parent.config[key] for key in kind.network_settings if related and key in parent.config}


def check_run_name(name: str) -> str:
    if name == IDENTITY:
        raise StylecoreError(f"In reports, {IDENTITY} is the baseline. Choose another name for the run.")
    return name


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
    check_domains(method, chosen)
    config = kind.configure(
        preset, {**overrides, **({"domain_count": len(chosen)} if kind.domain_count is None else {})}
    )
    if getattr(config, "high_pass", False) and not (getattr(config, "landmarks", None) or start_from):
        raise StylecoreError("The high-pass variant needs the landmark network's weights: --set landmarks=wing.ckpt.")
    training_rows(dataset, chosen)
    for domain in chosen if kind.needs == "garments" else ():
        if dataset.manifest.label_names:
            label_values(domain, dataset.manifest.label_names)
        if bare := [row.source_path for row in dataset.rows(domain) if row.mask_origin is None]:
            raise StylecoreError(
                f"{method} needs masks, but {len(bare)} pictures of {domain} have none, such as {bare[0]}. "
                "Add them, or ingest with --parser."
            )
    about = {"method": method, "revision": kind.revision, "preset": preset, "domains": chosen, "seed": seed}
    data = {"dataset": dataset.name, "dataset_version": dataset.version, "started_from": start_from}
    return RunSpec.checked(about | data | {"config": config.model_dump()})


def check_domains(method: str, domains: Sequence[str]) -> None:
    kind = find_method(method)
    needed = max(2, len(domains)) if kind.domain_count is None else kind.domain_count
    for domain in domains:
        require_outer(domain, garment=kind.needs == "garments")
    if not len(domains) == len(set(domains)) == needed:
        count = "2 or more" if kind.domain_count is None else needed
        raise StylecoreError(
            f"{method} needs {count} different domains, but was given: {', '.join(domains) or 'none'}."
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


def _job(
    run: Run, config: MethodConfig, dataset: Dataset, workspace: Workspace, device: torch.device, deadline: float
) -> trainer.Job:
    spec, folder, kind = run.spec, workspace.run(run.name), run.spec.kind
    assert issubclass(kind, Method)

    def build() -> Method[Any]:
        method = kind(config, device)
        if spec.started_from and not any(folder.checkpoints.glob("*.pt")):
            _start_from(method, spec.started_from, spec, workspace)
        say(f"Training {run.name}: {spec.method}, {config.recipe} recipe, {run.steps} steps on {device}.")
        return method

    def translator(method: Method[Any]) -> Translator:
        return kind.translator(method.model, config, spec.domains)

    def publish(history: History) -> None:
        if history.best_weights:
            save_model(folder.model, history.best_weights, run.card(history.best_step))
        run.saved(
            folder,
            status="finished" if history.step == run.steps and not history.awaits_validation else "unfinished",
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
        device=device,
        build=build,
        batches=Batches(
            dataset,
            spec.domains,
            kind.needs,
            count=config.pictures_per_step,
            load=Frame(config.load_size, config.aspect),
            crop=Frame(config.crop_size, config.aspect),
            seed=spec.seed,
            zoom=config.zoom,
        ),
        preview=lambda method: looking.preview(translator(method)),
        validate=(lambda method: validate(translator(method))) if validate else None,
        publish=publish,
        deadline=deadline,
    )


def _start_from(method: Method[Any], name: str, spec: RunSpec, workspace: Workspace) -> None:
    weights, card, _ = read_model(model_path(name, workspace))
    theirs, own = card.spec, method.model.state_dict()
    if any(domain in theirs.domains and theirs.domains.index(domain) != at for at, domain in enumerate(spec.domains)):
        raise StylecoreError(f"{name} has the domains {','.join(theirs.domains)}. Give them in that order.")
    if (psconv := theirs.config.get("psconv", False)) != spec.config.get("psconv", False):
        raise StylecoreError(
            f"{name}'s middle blocks differ. Use mfma-stargan with --set psconv={str(psconv).lower()}."
        )
    fits = all(key in own and own[key].shape == value.shape for key, value in weights.items())
    if not (fits and len(weights) * (2 if card.one_way else 1) == len(own)):
        raise StylecoreError(
            f"The networks of {name} ({theirs.method}, preset {theirs.preset}) have another shape. "
            "Use its method, recipe and network sizes."
        )
    method.start_from(weights)
