"""Runs, starts and stops an application, from its sources or from an archive."""
