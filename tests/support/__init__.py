"""The test harness: factories for wheels and projects, and helpers that run builds and archives in subprocesses."""
