"""Reads archives: one module for each file format, and byte ranges that are checked against their CRC."""
