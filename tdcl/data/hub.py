"""Reads datasets from the Hugging Face hub."""

from typing import Any

from tdcl.data.reading import read_table
from tdcl.data.table import Table, Wanted
from tdcl.errors import UserError, first_line


class NotFoundError(UserError):
    """A split could not be had. A task may go on without a test split."""


def load_from_hub(repository: str, config: str | None, split: str | None, remedy: str) -> Any:
    import datasets

    try:
        return datasets.load_dataset(repository, config, split=split)
    except Exception as error:  # the hub's client, the network and the builders each have their own
        name = " ".join(filter(None, [repository, config, split]))
        raise NotFoundError(f"Could not load the dataset {name} ({first_line(error)}). {remedy}") from error


def read_hub_table(repository: str, config: str | None, split: str, wanted: Wanted) -> Table:
    remedy = "Check the network, or download the release and pass its folder with --data."
    dataset = load_from_hub(repository, config, split, remedy)
    return read_table(dataset, wanted, name="/".join(filter(None, [repository, config, split])))
