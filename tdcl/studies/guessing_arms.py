"""Arms that learn a model's guesses, by --unlabelled or --distil-from, and their counterparts that do not."""

import shlex
from collections.abc import Collection, Mapping
from typing import Any

from tdcl.config.fields import as_flags
from tdcl.errors import UserError

Options = Mapping[str, Any]
Arms = Mapping[str, Options]  # each arm, as typed, with its own options

_POOL = ("unlabelled", "max_unlabelled")
GUESSING = (*_POOL, "rounds", "distil_from")


def learns_guesses(options: Options) -> bool:
    return options.get("unlabelled") is not None or bool(options.get("distil_from"))


def with_counterparts(common: Options, arms: Arms) -> tuple[Options, Arms]:
    """Moves the flags for guessing from `common` into the arms. An arm that they change is also kept as it was."""
    named, everything = dict(arms), dict[str, Options]()
    if learns_guesses(common):
        named = {arm: own for arm, own in arms.items() if learns_guesses(own) or own.keys().isdisjoint(GUESSING)}
        named |= dict(_taking(common, arm, own) for arm, own in arms.items())
    if not any(map(learns_guesses, named.values())):
        return common, arms
    for arm, own in named.items():
        if learns_guesses(own):
            everything[counterpart_of(own, named)] = without_guessing(own)
            own = {**_from_common(common, own), **own}
        everything[arm] = own
    return _without(common, GUESSING), everything


def without_guessing(own: Options) -> dict[str, Any]:
    return _without(own, (*GUESSING, "teacher"))


def counterpart_of(own: Options, arms: Arms) -> str:
    plain = without_guessing(own)
    return next((arm for arm, other in arms.items() if other == plain), name_of(plain))


def name_of(own: Options) -> str:
    """As it would be typed."""
    first = ":".join(own[name] for name in ("scheduler", "difficulty") if name in own)
    return shlex.join([first, *as_flags(_without(own, ("scheduler", "difficulty")))])


def pool_of(arms: Arms) -> Options:
    """The options that read it."""
    pools = {arm: _only(own, *_POOL) for arm, own in arms.items() if own.get("unlabelled") is not None}
    first = next(iter(pools), "")
    for arm, pool in pools.items():
        if pool != pools[first]:
            raise UserError(
                f"The arms {first!r} and {arm!r} name different pools, but a study reads only one. Give both the same "
                "--unlabelled and --max-unlabelled, or give those once, outside the quotes."
            )
    return pools.get(first, {})


def _taking(common: Options, arm: str, own: Options) -> tuple[str, Options]:
    """The name has no files of the pool, so that they may move."""
    new = {name: common[name] for name in ("distil_from", "unlabelled") if name in common and name not in own}
    words = as_flags({name: () if name == "unlabelled" else value for name, value in new.items()})
    if "unlabelled" in own.keys() & common and own["unlabelled"] != common["unlabelled"]:
        raise UserError(f"The arm {arm!r} and the study name different pools. Give --unlabelled only once.")
    return f"{arm} {shlex.join(words)}".strip(), {**own, **new}


def _from_common(common: Options, own: Options) -> dict[str, Any]:
    usable = ["max_unlabelled"] * ("unlabelled" in own) + ["rounds"] * ("distil_from" not in own)
    return _only(common, *usable)


def _only(options: Options, *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in names}


def _without(options: Options, names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}
