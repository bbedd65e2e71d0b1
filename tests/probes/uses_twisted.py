# /// script
# requires-python = ">=3.11"
# dependencies = ["twisted"]
# ///
"""A plugin scan that writes its cache among the installed files."""
from twisted.plugin import IPlugin, getPlugins
print(len(list(getPlugins(IPlugin))))
