"""The `datasets` command."""

import attrs

from rpdlc.cli.options import AsJson
from rpdlc.cli.terminal import print_json, print_line, print_table


def datasets(as_json: AsJson = False) -> None:
    """List the datasets that can be loaded by name."""
    from rpdlc.adapters.directories import get_data_directory
    from rpdlc.adapters.graphs.datasets import DATASETS

    data_directory = get_data_directory()
    is_local = {
        name: not dataset.url or (data_directory / dataset.file_name).exists()
        for name, dataset in DATASETS.items()
    }
    if as_json:
        records = [
            {"name": name, "here": is_local[name], **attrs.asdict(dataset)}
            for name, dataset in DATASETS.items()
        ]
        print_json(records)
        return
    rows = [
        [name, "yes" if is_local[name] else "no", dataset.description, dataset.credit]
        for name, dataset in DATASETS.items()
    ]
    print_table(["name", "here", "links", "credit"], rows)
    print_line()
    print_line(f"The others are downloaded on first use, into {data_directory}")
