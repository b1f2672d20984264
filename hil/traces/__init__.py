"""The run folder: write, read, verify, import."""
