"""The limit on the number of nodes that a file declares without listing them."""

from rpdlc.domain import limits
from rpdlc.domain.errors import require_within_limit


def check_declared_node_count(name: str, count_text: str, text: str) -> None:
    """Raise `LimitError` if the decimal `count_text` is too large for a file with this `text`.

    Otherwise a file of a few bytes could cause the allocation of billions of nodes.
    """
    limit = min(limits.MAX_NODES, limits.MAX_UNLISTED_NODES + len(text))
    node_count = int(count_text[:30])  # `int` raises for thousands of digits
    require_within_limit(node_count, limit, f"{name}: declared nodes", " for a file of its size")
