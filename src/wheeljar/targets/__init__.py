"""The Pythons and platforms that an archive is built for."""
