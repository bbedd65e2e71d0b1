"""Collects the wheels of each target: downloads or builds them, and checks their dependencies."""
