# /// script
# requires-python = ">=3.11"
# dependencies = ["setuptools<81", "zope.event==4.5.0", "zope.deprecation==4.4.0", "sphinxcontrib-jsmath"]
# ///
"""Namespace packages that -nspkg.pth files and pkg_resources declare."""
import pkgutil
import sphinxcontrib, zope.deprecation, zope.event
for namespace in (zope, sphinxcontrib):
    print(sorted(module.name for module in pkgutil.iter_modules(namespace.__path__)))
import pkg_resources
print(sorted(name for name in pkg_resources.resource_listdir("zope.event", "") if name.endswith(".py")))
