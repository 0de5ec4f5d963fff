import pytest

import rpdlc


@pytest.fixture
def read(tmp_path):
    """Return a function that loads a graph from text or bytes, through a file with no suffix."""

    def load_graph_from_content(content, **options):
        path = tmp_path / "graph"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return rpdlc.load_graph(path, **options)

    return load_graph_from_content
