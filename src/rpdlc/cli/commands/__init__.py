"""One module per command. Each imports the API lazily, so that `--help` starts quickly."""
