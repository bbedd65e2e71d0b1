"""The operating system: the original ``os`` functions, locks, private directories, and one-line error messages."""
