"""Writes a file tree to disk, concurrently and safely against kills."""
