"""The built-in registry stores, and the lookup of a store by its URL."""
