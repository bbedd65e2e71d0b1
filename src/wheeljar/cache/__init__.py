"""The build cache, its size and age limits, and temporary copies of projects."""
