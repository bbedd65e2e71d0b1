"""Reads the settings and locks of uv, pip, Poetry, PDM and Pipenv into one form."""
