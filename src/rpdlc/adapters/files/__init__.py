"""Opening, decompressing and writing users' files."""
