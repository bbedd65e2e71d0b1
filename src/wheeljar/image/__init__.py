"""Writes an OCI image from an archive and a base image."""
