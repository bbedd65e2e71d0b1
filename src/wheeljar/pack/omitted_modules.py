"""Finds a module that the project has but the archive lacks, so that a message can suggest ``--include``."""

from wheeljar.project.model import Project, ProjectKind


def find_include_pattern(project: Project, module: str) -> str | None:
    """Return the path of ``module`` or its package relative to ``project``, or None if it does not exist."""
    if project.kind in (ProjectKind.WHEEL, ProjectKind.REQUIREMENT) or (
        project.kind is ProjectKind.DIRECTORY and project.path.is_file()
    ):
        return None
    path = module.replace(".", "/")
    for prefix in ("src/", "") if project.kind is ProjectKind.PACKAGE else ("",):
        if any((project.root / prefix / path / name).is_file() for name in ("__init__.py", "__main__.py")):
            return f"{prefix}{path}/"
        if (project.root / prefix / f"{path}.py").is_file():
            return f"{prefix}{path}.py"
    return None
