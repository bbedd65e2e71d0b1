"""Chooses the interpreter, hides the host's packages, and calls the Start-Class."""
