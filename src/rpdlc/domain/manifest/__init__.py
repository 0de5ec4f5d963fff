"""The manifest of a version: its fields, its JSON form, and upgrades from earlier releases."""
