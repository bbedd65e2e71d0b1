"""Accesses package indexes: runs uv, finds credentials, reads index pages and downloads files."""
