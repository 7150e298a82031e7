"""What to say of a run that learnt from its own guesses."""

from collections.abc import Iterator

from tdcl.runs.folder import Run
from tdcl.runs.records import Results, SelfTraining
from tdcl.stages.identity import UNLABELLED


def sides_of(results: Results) -> tuple[str, str]:
    """The names of the teacher and of the run. A teacher may already have learnt guesses."""
    teacher = results.baseline
    if teacher and (teacher.self_training or teacher.distilled):
        return "before these rounds", "after them"
    return "without the pool", "with the pool"


def baseline_name(results: Results) -> str:
    return sides_of(results)[0] if results.self_training else "random order"


def all_steps(results: Results) -> int:
    return results.self_training.steps if results.self_training else results.total_steps


def dev_chose(results: Results) -> bool:
    if results.distilled:
        return results.best_step < results.total_steps
    return results.self_training is None or results.self_training.dev_judged


def pool_notes(run: Run) -> Iterator[str]:
    config, results = run.record, run.outcome
    if config.options.get("unlabelled") is not None and UNLABELLED not in config.data:
        yield "It learnt nothing from the pool."
    if (learnt := results.self_training) is None:
        return
    before = (results.baseline and results.baseline.self_training) or SelfTraining(steps=0)
    rounds, kept = learnt.rounds - before.rounds, learnt.kept_rounds - before.kept_rounds
    took = f"It learnt from its own guesses for {rounds} round{'s' * (rounds > 1)}"
    if not learnt.dev_judged:
        yield f"{took}; the pool is in another language than dev, so dev did not choose, and the last weights are kept."
    elif kept:
        yield f"{took}, and dev kept {kept}."
    else:
        yield f"{took}, but dev kept none, so the model is its teacher's."
