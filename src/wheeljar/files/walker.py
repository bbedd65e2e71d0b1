"""Walks a source's directory, and lists the files and the empty directories that belong to the application."""

import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.files.artifacts import classify_artifact
from wheeljar.files.filter import CandidateFile, FileFilter
from wheeljar.files.git import collect_parent_directories
from wheeljar.files.gitignore import GitignoreMatcher, to_native_path, to_utf8_name
from wheeljar.files.patterns import PatternMatch
from wheeljar.files.report import UNREPORTED_REASONS, OmissionReason
from wheeljar.project.outputs import is_extracted_or_installed

#: These configure package indexes, and so may contain a password.
_INSTALLER_CONFIG_FILES = re.compile(r"(.*/)?((uv|poetry|pdm)\.toml|pip\.(conf|ini))")
_LOCK_FILES = re.compile(r"(.*/)?pylock[^/]*\.toml|[^/]*\.lock")
_GROUP_OR_OTHER_READ_BITS = stat.S_IRGRP | stat.S_IROTH


class SourceWalker:
    """Collects the files to pack.

    ``output`` is the archive being built. ``input_files`` are the lock file in use and the local packages.
    """

    def __init__(
        self, root: Path, gitignore: GitignoreMatcher, file_filter: FileFilter, output: Path, input_files: list[Path]
    ) -> None:
        self.root, self.gitignore = root, gitignore
        self._file_filter, self._rules, self._report = file_filter, file_filter.rules, file_filter.report
        self._output_path = Path(os.path.realpath(output))
        self._installer_inputs = file_filter.requirements_files | {Path(os.path.realpath(file)) for file in input_files}
        self._backend_paths: set[str] | None = None
        self._get_name_in_wheel: Callable[[str], str] = str
        #: For each visited path, whether it or anything in it is packed.
        self._visited: dict[str, bool] = {}
        self.files: dict[str, Path] = {}
        self.empty_directories: set[str] = set()

    def use_backend_selection(self, paths: set[str], get_name_in_wheel: Callable[[str], str]) -> None:
        """Pack ``paths``, which the build backend selected, instead of applying the ignore rules."""
        self._backend_paths, self._get_name_in_wheel = paths | collect_parent_directories(paths), get_name_in_wheel

    def add_all_files(self) -> None:
        self._walk_directory("", self.root, None, (self.root,))

    def add_main_script(self, name: str) -> None:
        """Add the script ``name``, even if a rule would omit it. Only a private key prevents that."""
        path = to_native_path(self.root, name)
        self._report.record_script(name)
        match = PatternMatch.EXPLICIT if self._rules.is_included(name, False) else PatternMatch.NONE
        if self._file_filter.should_include_script(self._make_candidate(name, path, path, match)):
            self._add_file(name, path, path, path.stat(), PatternMatch.EXPLICIT)
        self._visited[name] = True
        self._report.record_file_mode(is_readable_by_others=bool(path.stat().st_mode & _GROUP_OR_OTHER_READ_BITS))

    def report_unpacked_sibling(self, name: str) -> None:
        """Report ``name``, which the script seems to read, unless it is packed. Call this after adding all files."""
        path = to_native_path(self.root, name)
        is_packed = self._visited.get(name) or any(file.startswith(f"{name}/") for file in self.files)
        if is_packed or {name, f"{name}/"} & self._report.omissions.keys():
            return
        if path in self._installer_inputs or classify_artifact(name, path, self._output_path):
            return
        reason = OmissionReason.OMITTED if self._is_omitted(name, path) else OmissionReason.SCRIPT_SIBLING
        self._report.omissions[f"{name}/" if path.is_dir() else name] = reason

    def _is_omitted(self, name: str, path: Path) -> bool:
        """Return whether ``omit`` matches ``name``, or every entry if it is a directory."""
        if self._rules.match_path(name, path.is_dir()) is PatternMatch.OMITTED:
            return True
        entries = list(path.iterdir()) if path.is_dir() and os.access(path, os.R_OK | os.X_OK) else []
        matches = {self._rules.match_path(f"{name}/{to_utf8_name(entry.name)}", entry.is_dir()) for entry in entries}
        return matches == {PatternMatch.OMITTED}

    def add_path(self, name: str) -> None:
        """Add the file or directory ``name``."""
        path = to_native_path(self.root, name)
        real_parent = Path(os.path.realpath(path.parent))
        if self._visit_path(name, path, None, (real_parent,)) and not real_parent.is_relative_to(self.root):
            link = next(directory for directory in path.parents if directory.is_symlink())
            link_name = to_utf8_name(link.relative_to(self.root).as_posix())
            self._report.external_links.add(f"{link_name} -> {os.readlink(link)}")

    def add_included_files(self) -> None:
        """Add any other files that match ``include``."""
        if self._rules.has_include_patterns:
            self._walk_directory("", self.root, OmissionReason.UNREFERENCED, (self.root,))

    def _walk_directory(
        self, prefix: str, directory: Path, parent_reason: OmissionReason | None, stack: tuple[Path, ...]
    ) -> bool:
        """Visit every entry of ``directory``, and return whether any is packed.

        If ``parent_reason`` is set, files are omitted for that reason unless ``include`` matches them. ``stack`` has
        the real paths of the directories from the root to ``directory``.
        """
        is_packed = False
        for base in sorted(set(os.listdir(directory)) - {"__pycache__"}):
            is_packed |= self._visit_path(prefix + to_utf8_name(base), directory / base, parent_reason, stack)
        return is_packed

    def _visit_path(self, name: str, path: Path, parent_reason: OmissionReason | None, stack: tuple[Path, ...]) -> bool:
        if name not in self._visited:
            try:
                info = path.lstat()
            except FileNotFoundError:  # A running program may have deleted it.
                return False
            self._visited[name] = self._process_path(name, path, info, parent_reason, stack)
        return self._visited[name]

    def _process_path(
        self, name: str, path: Path, info: os.stat_result, parent_reason: OmissionReason | None, stack: tuple[Path, ...]
    ) -> bool:
        unresolved = stack[-1] / path.name
        real_path = unresolved if stat.S_ISREG(info.st_mode) else Path(os.path.realpath(path))
        if is_link := real_path != unresolved:  # A symbolic link or a Windows junction.
            with suppress(OSError):
                info = path.stat()
        is_directory = stat.S_ISDIR(info.st_mode)
        names = {name, self._get_name_in_wheel(name)}
        # A file that would not be packed anyway must not count as a match for omit.
        needs_include, match = parent_reason is OmissionReason.UNREFERENCED, PatternMatch.NONE
        if not needs_include or any(self._rules.is_included(alias, is_directory) for alias in names):
            match = max(self._rules.match_path(alias, is_directory) for alias in names)
        is_unreferenced = needs_include and match in (PatternMatch.NONE, PatternMatch.OMITTED)
        if real_path == self._output_path:
            return False
        if is_unreferenced and not (is_directory and self._rules.can_include_descendants(name)):
            return False
        reason = self._classify_path(name, real_path, match, parent_reason, is_directory=is_directory, is_link=is_link)
        if is_directory:
            is_packed = self._add_directory(name, path, reason, parent_reason, (*stack, real_path))
        else:
            reason = reason or self._add_file(name, path, real_path, info, match)
            is_packed = not reason
        display_name = f"{name}/" if is_directory else name
        if not is_packed:
            if reason and reason not in UNREPORTED_REASONS and not is_unreferenced:
                self._report.omissions[display_name] = reason
            return False
        if is_link and not real_path.is_relative_to(self.root):
            self._report.external_links.add(f"{name} -> {os.readlink(path)}")
        if info.st_mode & _GROUP_OR_OTHER_READ_BITS:
            self._report.record_file_mode(is_readable_by_others=not is_directory)
        elif name not in self.empty_directories:
            self._report.owner_only_paths.add(display_name)
        return True

    def _classify_path(
        self,
        name: str,
        real_path: Path,
        match: PatternMatch,
        parent_reason: OmissionReason | None,
        *,
        is_directory: bool,
        is_link: bool,
    ) -> OmissionReason | None:
        """Return the reason to omit ``name``, if any, without reading its contents."""
        if match is PatternMatch.EXPLICIT:
            return None
        is_in_wheel = self._backend_paths is not None and name in self._backend_paths
        # A file that the backend put inside a package is package data, regardless of its name.
        is_in_package = is_in_wheel and "/" in self._get_name_in_wheel(name)
        is_data = is_in_package and not (is_directory and is_extracted_or_installed(real_path))
        if not is_data and (reason := classify_artifact(name, real_path, self._output_path)):
            is_data_file = reason in (OmissionReason.ZIPAPP, OmissionReason.CHECKSUM)
            return OmissionReason.OMITTED if is_data_file and match is PatternMatch.OMITTED else reason
        if match is PatternMatch.OMITTED:
            return parent_reason if parent_reason is OmissionReason.UNREFERENCED else OmissionReason.OMITTED
        if match is PatternMatch.INCLUDED or is_data:
            return None
        if parent_reason:
            return parent_reason
        is_installer_file = real_path in self._installer_inputs or _INSTALLER_CONFIG_FILES.fullmatch(name.lower())
        if not is_directory and is_installer_file:
            return OmissionReason.INSTALLER_FILE
        if not is_directory and _LOCK_FILES.fullmatch(name.lower()):
            return OmissionReason.UNUSED_LOCK
        if self._backend_paths is not None:
            return None if is_in_wheel else OmissionReason.NOT_IN_WHEEL
        if not self.gitignore.is_ignored(name, is_directory=is_directory, is_link=is_link):
            return None
        # A tool's .gitignore that ignores itself.
        return OmissionReason.TOOL_ARTIFACT if name.endswith("/.gitignore") else OmissionReason.GITIGNORED

    def _add_file(
        self, name: str, path: Path, real_path: Path, info: os.stat_result, match: PatternMatch
    ) -> OmissionReason | None:
        if not stat.S_ISREG(info.st_mode):
            return OmissionReason.NOT_REGULAR_FILE
        if not (reason := self._file_filter.find_omission_reason(self._make_candidate(name, path, real_path, match))):
            self.files[name] = path
        return reason

    def _make_candidate(self, name: str, path: Path, real_path: Path, match: PatternMatch) -> CandidateFile:
        is_shared = partial(self.gitignore.is_tracked, real_path)
        return CandidateFile(name, lambda: path.open("rb"), match, is_shared, real_path)

    def _add_directory(
        self,
        name: str,
        path: Path,
        reason: OmissionReason | None,
        parent_reason: OmissionReason | None,
        stack: tuple[Path, ...],
    ) -> bool:
        *ancestors, real_path = stack
        is_loop = real_path in ancestors or real_path in self.root.parents
        if reason:
            is_artifact = reason in (OmissionReason.TOOL_ARTIFACT, OmissionReason.BUILD_OUTPUT)
            should_walk = self._rules.has_literal_include_under if is_artifact else self._rules.can_include_descendants
            if is_loop or not should_walk(name) or not os.access(real_path, os.R_OK | os.X_OK):
                return False
            parent_reason = OmissionReason.UNREFERENCED if is_artifact else reason
        elif is_loop:
            raise WheeljarError(f"{path} links to a directory that contains it. Remove the link, or use --omit.")
        with self._report.capture_omissions() as nested_omissions:
            has_files = self._walk_directory(f"{name}/", path, parent_reason, stack)
        if reason and not has_files:  # Report the directory, rather than each file in it.
            return False
        self._report.omissions.update(nested_omissions)
        if has_files:
            return True
        # Do not pack a hidden directory such as .ssh as an empty directory after omitting its secrets.
        if re.search(r"(^|/)\.", name) and OmissionReason.SECRET in nested_omissions.values():
            return False
        self.empty_directories.add(name)
        return True
