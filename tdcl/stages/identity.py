"""Describes a job's run before it starts: all that its result depends on, and its folder."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tdcl.config.fields import flag, options_of
from tdcl.config.options import training_options
from tdcl.config.plugin_code import plugin_sources
from tdcl.config.registry import Component
from tdcl.data.examples import Examples, Splits
from tdcl.data.labels import label_key
from tdcl.difficulty import DIFFICULTIES, Difficulty
from tdcl.difficulty.scores import Scores
from tdcl.errors import UserError, listing
from tdcl.inference.locating import model_at
from tdcl.job import Job
from tdcl.metrics.groups import WORST_GROUP
from tdcl.runs.create import own_folder
from tdcl.runs.folder import Run, read_dynamics, teacher_of, teacher_record
from tdcl.runs.records import LEFT_OPEN, REVIEWED, MetricRecord, Results, Role, RunConfig, Signature, SplitRecord
from tdcl.schedulers.score_columns import ScoreColumns
from tdcl.storage import order_digest, short_hash

UNLABELLED = "--unlabelled"  # among the data of a signature, the pool

_MODEL_FILES = (
    "config.json",
    "*.safetensors",
    "pytorch_model*.bin",
    "tokenizer*.json",
    "vocab.*",
    "merges.txt",
    "*.model",
    "special_tokens_map.json",
    "added_tokens.json",
)
_TEMPLATE_FILES = (
    "chat_template.*",
    "additional_chat_templates/*",
    "generation_config.json",
    "modules.json",
    "*_Pooling/config.json",
    "config_sentence_transformers.json",
)


def describe_run(job: Job, splits: Splits, role: Role, given: Scores | None = None) -> RunConfig:
    """`given` is the scores that came from outside the run, if any."""
    size, training, shown = len(splits.train), job.training, list(map(MetricRecord.of, job.goal.shown))
    return RunConfig(
        identity=job.identity,
        data=describe_data(splits),
        given_scores=_describe_scores(job, splits, given) if given else None,
        inputs=_describe_inputs(job, splits, given),
        role=role,
        options=job.options,
        objective=job.goal.objective.name,
        best_metric=shown[0],
        shown_metrics=shown,
        label_names=list(splits.train.label_names),
        pairs=splits.train.pairs is not None,
        synthetic=job.task.synthetic,
        translated=splits.translated,
        all_languages=list(job.task.languages),
        dynamics_epochs=training.last_step(size) // training.steps_per_epoch(size) if role == Role.TEACHER else None,
    )


def describe_data(splits: Splits) -> dict[str, SplitRecord]:
    data = {name: SplitRecord(len(it), it.fingerprint) for name, it in (("train", splits.train), ("dev", splits.dev))}
    if revision := splits.train.revision:
        data[REVIEWED] = SplitRecord(revision.num_checks, revision.digest)
    if pool := splits.unlabelled:
        digest = short_hash([pool.fingerprint, order_digest(pool.ids), order_digest(pool.groups or ())])
        data[UNLABELLED] = SplitRecord(len(pool), digest)
    return data


def run_folder(job: Job, signature: Signature) -> Path:
    if job.runtime.save_dir:
        return Path(job.runtime.save_dir)
    return own_folder(Path(f"runs/{job.task.name}-{job.name}-{signature.hash}"), signature)


def baseline_results(job: Job, splits: Splits, scores: Scores) -> Results | None:
    """The teacher's results, if it trained just as this job will but for the order."""
    teacher = teacher_record(scores)
    if teacher.results is None or "stratify" in teacher.identity or teacher.data != describe_data(splits):
        return None
    if any(teacher.inputs.get(key, digest) != digest for key, digest in _of_groups(job.in_random_order(), splits, ())):
        return None
    theirs, ours = (training_options(side.identity, without=["max_length"]) for side in (teacher, job))
    models = {teacher.inputs.get("model/model"), model_digest(job.training.model)} - {None}
    limits = {teacher.identity.get("max_length"), job.training.max_length}
    is_same = (
        theirs == ours and len(models) <= 1 and (len(limits) == 1 or _fit_in(min(filter(None, limits)), job, splits))
    )
    return teacher.results if is_same else None


def _fit_in(max_length: int, job: Job, splits: Splits) -> bool:
    from tdcl.models.limits import length_for
    from tdcl.models.pretrained import Pretrained

    name = job.training.model
    encode = Pretrained(name, job.goal.objective, length_for(name, None), job.training.seed).encode
    return all(np.diff(encode(split).tokens.offsets).max() <= max_length for split in (splits.train, splits.dev))


def own_difficulties(job: Job, train: Examples) -> Any:
    """The numbers of --difficulty-column."""
    column = job.curriculum.difficulty_column
    if column is None:
        raise UserError("Name the column with --difficulty-column, in place of --difficulty.")
    if added := [name for name, cell in zip(train.ids, train.columns[column], strict=True) if cell is None]:
        raise UserError(f"{train.source} has no {column!r} for the added rows {listing(added, 3)}. Add them to it.")
    return np.array(train.columns[column], np.float64)


def _describe_scores(job: Job, splits: Splits, given: Scores) -> str:
    """A teacher is known by its stored logits, since the last bits of scores made from them depend on the CPU."""
    teacher, epochs, baseline = job.teaching.teacher, job.teaching.teacher_epochs, baseline_results(job, splits, given)
    digest = (
        read_dynamics(teacher_of(Run(teacher)), epochs=epochs).digest() if teacher else given.digest(job.score_columns)
    )
    return f"{digest} from a baseline with best step {baseline.best_step}" if baseline else digest


def _describe_inputs(job: Job, splits: Splits, given: Scores | None) -> dict[str, Any]:
    """Keys are KIND or KIND/NAME."""
    inputs: dict[str, Any] = {
        "row_order": order_digest(splits.train.ids),
        "class_order": order_digest(list(map(label_key, splits.train.label_names))),
    }
    if job.recipe.chooses:  # the hash cannot tell a flag that is left open from one that is given at its default
        left_open = [flag(name) for name in job.recipe.chooses if job.given.get(name) is None]
        inputs[LEFT_OPEN] = ", ".join(left_open) or "nothing"
    if job.training.track_languages:
        inputs["dev_languages"] = short_hash({name: split.fingerprint for name, split in splits.dev_languages.items()})
    computed = [] if job.teaching.scores else [job.difficulty_named(name) for name in job.score_columns]
    models = {"model": job.training.model, "teacher_model": job.teaching.teacher_model if computed else None}
    if job.guessing.distil_from:
        models["distil_from"] = model_at(job.guessing.distil_from)
    elif splits.unlabelled and job.teaching.teacher:  # from which the rounds start
        models["teacher"] = model_at(job.teaching.teacher)
    for difficulty in computed:
        if difficulty.needs == "column":
            inputs["column"] = hashlib.sha256(own_difficulties(job, splits.train).tobytes()).hexdigest()[:16]
        if difficulty.needs in ("language-model", "responses", "masked-model"):
            models["language_model"] = getattr(difficulty.config, "language_model", None)
    for option, name in models.items():
        digests = {"model": model_digest(name), "template": _template_digest(name)} if name else {}
        inputs |= {f"{kind}/{option}": digest for kind, digest in digests.items() if digest}
    for component in (job.scheduler, job.recipe, job.goal.objective, job.goal.best_metric, *computed):
        inputs |= _of_plugin(component)
    inputs |= _of_groups(job, splits, computed)
    if given is not None and job.teaching.scores:
        inputs |= _of_score_files(job, ScoreColumns(given))
    return inputs


def model_digest(name: str) -> str | None:
    """Of a model folder's files, or of a hub model's weights if they are in the cache."""
    if Path(name).is_dir():
        return _files_digest(Path(name), _MODEL_FILES)
    links = [path for file in ("model.safetensors", "pytorch_model.bin") if (path := _cached(name, file))]
    return next((path.readlink().name[:16] for path in links if path.is_symlink()), None)  # named by their content


def _template_digest(name: str) -> str | None:
    if Path(name).is_dir():
        return _files_digest(Path(name), _TEMPLATE_FILES)
    path = _cached(name, "chat_template.jinja")
    return _files_digest(path.parent, (path.name,)) if path else None


def _cached(name: str, file: str) -> Path | None:
    import huggingface_hub

    try:
        path = huggingface_hub.try_to_load_from_cache(name, file)
    except ValueError:  # not a hub id, which loading it will say
        return None
    return Path(path) if isinstance(path, str) else None


def _files_digest(folder: Path, patterns: tuple[str, ...]) -> str:
    files = sorted({file for pattern in patterns for file in folder.glob(pattern) if file.is_file()})
    return order_digest([_file_digest(file.resolve(), file.stat().st_ctime_ns) for file in files])


@cache
def _file_digest(file: Path, _changed_at: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _of_groups(job: Job, splits: Splits, computed: Sequence[Difficulty]) -> Iterator[tuple[str, str]]:
    """Only where they can reach the weights, so that a run may otherwise be given groups after it has finished."""
    is_per_group = job.curriculum.ranking == "per-group" and "ranking" not in job.unused
    if is_per_group or any(map(_may_read_groups, (job.scheduler, job.recipe, job.goal.objective, *computed))):
        yield "groups/train", order_digest(splits.train.groups or ())
    if job.goal.best_metric.name == WORST_GROUP or _may_read_groups(job.goal.best_metric):
        yield "groups/dev", order_digest((splits.guide or splits.dev).groups or ())


def _may_read_groups(component: Component) -> bool:
    """A plugin may use groups without needing them, but not without the word."""
    kind: Any = type(component)
    return getattr(kind, "needs_groups", False) or any("group" in source for source in plugin_sources(kind))


def _of_score_files(job: Job, columns: ScoreColumns) -> Iterator[tuple[str, Any]]:
    for name in job.score_columns:
        if name == job.difficulty:
            yield f"easy/{name}", job.curriculum.easy or columns.easy_end(name)
        if getattr(DIFFICULTIES.get(name), "is_count", False):
            yield f"levels/{name}", columns.levels(name)


def _of_plugin(component: Component) -> Iterator[tuple[str, Any]]:
    """A task needs no entry: whatever its code changes shows in the data or in the options."""
    kind: Any = type(component)
    if sources := plugin_sources(kind):
        yield f"code/{component.name}", order_digest(sources)
        for entry in options_of(component.Config):
            if entry.affects_result:
                yield f"option/{entry.name}", repr(getattr(component.config, entry.name))
