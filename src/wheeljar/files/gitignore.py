"""Decides which files are ignored: by querying git in a work tree, and by reading .gitignore files elsewhere."""

import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from wheeljar.files.git import GitUnavailableError, GitWorkTree
from wheeljar.files.patterns import PathPattern, find_last_match
from wheeljar.project.model import find_repository_root
from wheeljar.project.toml import detect_bom_encoding, read_text

#: A placeholder name that only a catch-all rule such as ``*`` matches.
_PROBE_FILE_NAME = "wheeljar0probe"
#: For each ignore file, lowest priority first: the path from its directory to the current one, and its patterns.
_IgnoreRules = list[tuple[str, list[PathPattern]]]


def to_utf8_name(path: str) -> str:
    """Return ``path`` decoded as UTF-8, regardless of the locale."""
    return os.fsencode(path).decode("utf-8", "surrogateescape")


def to_native_path(root: Path, name: str) -> Path:
    return root / os.fsdecode(name.encode("utf-8", "surrogateescape"))


class GitignoreMatcher:
    def __init__(self, root: Path, resources: ExitStack) -> None:
        self._root, self._resources = root, resources
        self._work_trees: dict[Path, GitWorkTree | None] = {}
        self._scopes: dict[str, _IgnoreScope] = {}
        #: The error from git, if it could not be used.
        self.git_error = ""

    def is_ignored(self, name: str, *, is_directory: bool, is_link: bool) -> bool:
        directory, _, base = name.rpartition("/")
        return self._get_scope(directory).is_entry_ignored(base, is_directory=is_directory, is_link=is_link)

    def is_tracked(self, file: Path) -> bool:
        """Return whether git tracks ``file``, or its target if it is a link."""
        real_path = Path(os.path.realpath(file))
        tree = self._get_work_tree(real_path.parent)
        return tree is not None and tree.is_tracked(to_utf8_name(real_path.name))

    def _get_work_tree(self, directory: Path) -> GitWorkTree | None:
        if directory not in self._work_trees:
            self._work_trees[directory] = None
            if root := find_repository_root(directory):
                try:
                    self._work_trees[directory] = GitWorkTree(directory, root, self._resources)
                except GitUnavailableError as error:
                    self.git_error = str(error)
        return self._work_trees[directory]

    def _get_scope(self, name: str) -> _IgnoreScope:
        if name not in self._scopes:
            path, (parent, _, base) = to_native_path(self._root, name), name.rpartition("/")
            if not name or os.path.lexists(path / ".git"):
                self._scopes[name] = self._create_root_scope(Path(os.path.realpath(path)))
            elif path.is_symlink():
                # git does not follow links, so we apply the outer directories' rules ourselves.
                target, outer = self._create_root_scope(path.resolve()), self._get_scope(parent)
                self._scopes[name] = _IgnoreScope(target.path, target.work_tree, "", outer, base, is_under_symlink=True)
            else:
                self._scopes[name] = self._get_scope(parent).create_child(base)
        return self._scopes[name]

    def _create_root_scope(self, path: Path) -> _IgnoreScope:
        """Create the scope for ``path``, a source root, a nested repository or a link's target.

        If the enclosing repository ignores the whole directory, treat the directory as outside that repository.
        """
        tree, root = self._get_work_tree(path), find_repository_root(path)
        if root is None or (tree and not tree.tracked_files and tree.matches_ignore_rule(_PROBE_FILE_NAME)):
            return _IgnoreScope(path)
        scope = _IgnoreScope(root, is_work_tree_root=True)
        for base in path.relative_to(root).parts:
            scope = scope.create_child(to_utf8_name(base))
        if not tree and path != root and scope.is_entry_ignored(_PROBE_FILE_NAME, is_directory=False, is_link=False):
            return _IgnoreScope(path)
        return replace(scope, work_tree=tree, prefix="")


@dataclass
class _IgnoreScope:
    path: Path
    work_tree: GitWorkTree | None = None
    #: Its path relative to ``work_tree``'s directory.
    prefix: str = ""
    parent: _IgnoreScope | None = None
    base_name: str = ""
    is_under_symlink: bool = False
    is_work_tree_root: bool = False

    def create_child(self, base: str) -> _IgnoreScope:
        return _IgnoreScope(
            to_native_path(self.path, base), self.work_tree, f"{self.prefix}{base}/", self, base, self.is_under_symlink
        )

    def is_entry_ignored(self, base: str, *, is_directory: bool, is_link: bool) -> bool:
        if self.work_tree:
            if self.work_tree.is_tracked(self.prefix + base):
                return False
            if self.work_tree.matches_ignore_rule(self.prefix + base):
                return True
            # git treats a link to a directory as a file, but a rule such as "data/" is meant to match it too.
            if not (self.is_under_symlink or self._has_rules_in_utf_16 or (is_link and is_directory)):
                return False
        return self._matches_ignore_rule(base, is_directory)

    def _matches_ignore_rule(self, base: str, is_directory: bool) -> bool:
        matches = (find_last_match(patterns, prefix + base, is_directory) for prefix, patterns in reversed(self._rules))
        return self._is_ignored or next((not match.is_negated for match in matches if match), False)

    @cached_property
    def _has_rules_in_utf_16(self) -> bool:
        """Whether an ignore file is in UTF-16, as PowerShell writes it. git cannot read such a file."""
        with suppress(OSError):
            if detect_bom_encoding((self.path / ".gitignore").read_bytes()) == "utf-16":
                return True
        return self.parent is not None and self.parent._has_rules_in_utf_16

    @cached_property
    def _is_ignored(self) -> bool:
        return self.parent is not None and self.parent._matches_ignore_rule(self.base_name, True)

    @cached_property
    def _rules(self) -> _IgnoreRules:
        parent_rules = self.parent._rules if self.parent else []
        inherited = [(f"{prefix}{self.base_name}/", patterns) for prefix, patterns in parent_rules]
        outer_rules = _read_exclude_rules(self.path) if self.is_work_tree_root else inherited
        return [*outer_rules, *_read_rules(self.path / ".gitignore")]


def _read_rules(file: Path) -> _IgnoreRules:
    if not os.path.isfile(file):
        return []
    patterns = []
    for line in read_text(file).split("\n"):
        with suppress(ValueError):  # git skips invalid patterns too.
            patterns.append(PathPattern(line.removesuffix("\r")))
    return [("", patterns)] if patterns else []


def _read_exclude_rules(root: Path) -> _IgnoreRules:
    """Read the user's global rules and those of the repository at ``root``, from git's default paths."""
    git_directory = root / ".git"
    if git_directory.is_file():  # In a submodule or a linked work tree, .git is a file that names the real directory.
        git_directory = root / read_text(git_directory).removeprefix("gitdir:").strip()
    if os.path.isfile(git_directory / "commondir"):
        git_directory /= read_text(git_directory / "commondir").strip()
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    return [*_read_rules(config_home / "git/ignore"), *_read_rules(git_directory / "info/exclude")]
