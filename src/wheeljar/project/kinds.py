"""The kinds of source."""

import enum


class ProjectKind(enum.Enum):
    #: A build backend builds its wheel.
    PACKAGE = enum.auto()
    #: A plain directory or a zipapp, whose files are packed as they are. It may still have a pyproject.toml.
    DIRECTORY = enum.auto()
    SCRIPT = enum.auto()
    #: Already built, and packed as it is.
    WHEEL = enum.auto()
    #: From ``--package``. The first requirement is the application, and is resolved and fetched with the others.
    REQUIREMENT = enum.auto()


class ApplicationLayout(enum.Enum):
    """Where a wheel's importable files are installed."""

    #: A dependency: all in site-packages.
    SITE_PACKAGES = enum.auto()
    #: A script or a plain directory: all in the application directory, unchanged.
    APP_DIRECTORY = enum.auto()
    #: A packaged project: in the application directory, except for the names that work only in site-packages.
    SPLIT = enum.auto()
