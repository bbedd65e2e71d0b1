"""Pack a Python application and its wheels into one file that runs in place."""

from wheeljar.boot.system.errors import WheeljarError
lazy from wheeljar.boot.archive.archive import Archive
lazy from wheeljar.boot.archive.manifest import Manifest
lazy from wheeljar.boot.tools.urls import JarHandler
lazy from wheeljar.builder import BuildResult, build
lazy from wheeljar.image.builder import ImageResult, build_image
lazy from wheeljar.progress import Progress

__version__ = "0.1.0"
__all__ = [
    "Archive",
    "BuildResult",
    "ImageResult",
    "JarHandler",
    "Manifest",
    "Progress",
    "WheeljarError",
    "__version__",
    "build",
    "build_image",
]


def __dir__() -> list[str]:
    return __all__
