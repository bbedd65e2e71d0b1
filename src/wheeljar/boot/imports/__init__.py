"""The finder and the loader that import from the archive, and hooks into the import system."""
