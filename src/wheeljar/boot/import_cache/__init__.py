"""Optional caches that make imports faster. Removing them changes no result."""
