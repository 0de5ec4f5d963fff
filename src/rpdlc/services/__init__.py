"""The application's use cases, one per module."""
