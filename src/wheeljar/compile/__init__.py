"""Turns one wheel into bytecode and an index segment."""
