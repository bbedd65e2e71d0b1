"""Selects the application files to pack, and reports why the rest are omitted."""
