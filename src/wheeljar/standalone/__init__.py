"""``build --standalone``: an archive that bundles its own Python, and a shell script that starts it."""
