"""Describes what a virtual environment contains, and writes it to disk."""
