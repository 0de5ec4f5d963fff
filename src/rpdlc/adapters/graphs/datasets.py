"""The built-in datasets, and their download."""

import hashlib
from pathlib import Path

import attrs

from rpdlc.adapters.files.atomic import replace_atomically
from rpdlc.adapters.files.source import open_source
from rpdlc.adapters.graphs.objects import read_networkx
from rpdlc.adapters.graphs.readers import read_edges
from rpdlc.domain.errors import InputError
from rpdlc.domain.graph.edge_list import EdgeList
from rpdlc.domain.read_options import ReadOptions


@attrs.frozen
class Dataset:
    """A built-in graph, with its citation and download location."""

    description: str
    credit: str
    url: str = ""
    """Empty for the graph that is bundled with networkx."""
    sha256: str = ""
    """The digest of the decompressed file, since mirrors compress it differently."""
    paper_distance: int | None = None
    """The paper's limit on the distance of training pairs (its Table 3)."""

    @property
    def file_name(self) -> str:
        """The last component of `url`."""
        return self.url.rpartition("/")[2]


DATASETS = {
    "lesmis": Dataset("Meetings in Les Misérables", "Knuth 1993"),
    "facebook": Dataset(
        "Friendships on Facebook",
        "McAuley and Leskovec 2012",
        "https://snap.stanford.edu/data/facebook_combined.txt.gz",
        "f41c026ed8af3cc3359f1ca5573d0605fb09ae0eefa34544b820fd8c6e2ef296",
        paper_distance=3,
    ),
    "jazz": Dataset(
        "Collaborations in jazz",
        "Gleiser and Danon 2003",
        "https://deim.urv.cat/~alexandre.arenas/data/xarxes/jazz.zip",
        "0b84202dd2e9a3dd06b3ccfbe027e0c7c28f5dc3e46237b034cce4a7c9b2f548",
        paper_distance=6,
    ),
    "netscience": Dataset(
        "Co-authors in network science",
        "Newman 2006",
        "https://websites.umich.edu/~mejn/netdata/netscience.zip",
        "ede685c5746201f51cf0c00b3c5927b1d8803555956e75dc97f973e5ba995708",
        paper_distance=11,
    ),
}


def read_dataset(name: str, directory: Path, options: ReadOptions) -> EdgeList:
    """Read the dataset `name`, downloading it to `directory` if necessary."""
    dataset = DATASETS[name]
    if not dataset.url:
        import networkx

        return read_networkx(name, networkx.les_miserables_graph(), options)
    return attrs.evolve(read_edges(fetch_dataset(dataset, directory), options), name=name)


def fetch_dataset(dataset: Dataset, directory: Path) -> Path:
    """Return the path of the dataset's file in `directory`, downloading it if it is missing.

    Raises
    ------
    InputError
        If the download fails, or the file's checksum differs from `dataset.sha256`.
    """
    path = directory / dataset.file_name
    if path.exists():
        _verify_checksum(
            path, dataset, f"{path} is not the published file: delete it and try again"
        )
        return path
    import pooch

    hint = f"fetch it yourself and put it at {path}, or set RPDLC_DATA_DIR to its directory"
    try:
        with replace_atomically(path) as temporary_path:
            pooch.HTTPDownloader(timeout=30)(dataset.url, str(temporary_path), None)
            _verify_checksum(
                temporary_path, dataset, f"{dataset.url} did not give the published file: {hint}"
            )
    except OSError as error:
        raise InputError(
            f"cannot download {dataset.url} ({type(error).__name__}): {hint}"
        ) from error
    return path


def _verify_checksum(path: Path, dataset: Dataset, error_message: str) -> None:
    """Raise `error_message` unless the decompressed file at `path` has `dataset.sha256`."""
    try:
        with open_source(path) as source, source.path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except InputError as error:
        raise InputError(error_message) from error
    if digest != dataset.sha256:
        raise InputError(error_message)
