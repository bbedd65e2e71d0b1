"""Times wheeljar against its peers and a virtual environment. Run it with ``make bench``."""
