"""Files, stores, caches and runtimes behind the ports of the domain."""
