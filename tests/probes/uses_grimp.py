# /// script
# requires-python = ">=3.11"
# dependencies = ["grimp", "attrs"]
# ///
"""Rust code that reads another wheel's source files by path."""
import grimp
graph = grimp.build_graph("attr", cache_dir=None)
print(sorted(graph.modules), graph.count_imports())
