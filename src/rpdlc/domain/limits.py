"""The documented input limits. An input that exceeds one is rejected immediately."""

MAX_NODES = 50_000_000
MAX_EDGE_ROWS = 500_000_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_COLUMNS = 20_000
MAX_DECOMPRESSED_BYTES = 32 * 2**30
MAX_COMPRESSION_RATIO = 400
"""Applies above `RATIO_EXEMPT_BYTES` of output. Real edge lists have ratios of about 3 to 20."""
RATIO_EXEMPT_BYTES = 128 * 2**20
MAX_SHEET_CELLS = 100_000_000
MAX_SHEET_SPARSITY = 20
"""The most cells that a sheet may span per non-empty cell, above `SPARSITY_EXEMPT_CELLS`."""
SPARSITY_EXEMPT_CELLS = 2_000_000
MAX_UNLISTED_NODES = 2_000_000
"""The most by which the node count that a file declares may exceed its size in bytes."""
