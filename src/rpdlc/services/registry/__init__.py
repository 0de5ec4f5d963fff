"""The model registry: versions and aliases on any store."""
