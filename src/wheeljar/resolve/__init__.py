"""Resolves a lock file or a list of requirements into the files that each target needs."""
