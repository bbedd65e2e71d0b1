"""Reports which of the application's files a build packed and omitted."""

import enum
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.progress import Progress

_MAX_LIST_CHARS = 300
_MAX_EXAMPLE_COUNT = 3


class OmissionReason(enum.Enum):
    GITIGNORED = "ignored by git"
    NOT_IN_WHEEL = "not in the backend's wheel"
    SCRIPT_SIBLING = "beside the script"
    SECRET = "secret"
    OMITTED = "omit"
    NOT_REGULAR_FILE = "a broken link, or not a file"
    ZIPAPP = "a zipapp"
    INSTALLER_FILE = "for installers"
    UNUSED_LOCK = "a lock that the build did not read"
    JOURNAL = "a database's journal"
    BUILD_OUTPUT = "wheeljar's own"
    CHECKSUM = "an archive's checksum or signature"
    #: Caches, virtual environments and version control.
    TOOL_ARTIFACT = "tools"
    #: A file next to a script or package that does not seem to be needed.
    UNREFERENCED = "beside"


#: Each of these reasons is reported on its own line. The others share one line.
_IMPORTANT_REASONS = (
    OmissionReason.GITIGNORED,
    OmissionReason.NOT_IN_WHEEL,
    OmissionReason.SCRIPT_SIBLING,
    OmissionReason.SECRET,
)
#: The program may need a file that is omitted for one of these reasons, and the user did not request that.
_WARNING_REASONS = (*_IMPORTANT_REASONS, OmissionReason.ZIPAPP, OmissionReason.CHECKSUM, OmissionReason.UNUSED_LOCK)
UNREPORTED_REASONS = (OmissionReason.TOOL_ARTIFACT, OmissionReason.UNREFERENCED)


@dataclass
class FileReport:
    """The result of file selection. Paths are relative to the source, and directories end in a slash."""

    packed_count: int = 0
    #: The source's file name, if the source is a script.
    script_name: str = ""
    omissions: dict[str, OmissionReason] = field(default_factory=dict)
    #: Packed without the credentials of their indexes.
    redacted_files: set[str] = field(default_factory=set)
    #: Files that look secret but were packed, because git tracks them, ``include`` matches them, or they are required.
    packed_secrets: set[str] = field(default_factory=set)
    #: The source files that were omitted because of a private key, each with the pattern that matches it.
    code_with_keys: dict[str, str] = field(default_factory=dict)
    #: In a dependency, the ``omit`` patterns that matched a source file with a private key.
    key_omit_patterns: set[str] = field(default_factory=set)
    external_links: set[str] = field(default_factory=set)
    owner_only_paths: set[str] = field(default_factory=set)
    has_non_private_file: bool = False
    unmatched_include: list[str] = field(default_factory=list)
    unmatched_omit: list[str] = field(default_factory=list)
    #: The base names of the requirements files that the application's code seems to read.
    referenced_requirements: set[str] = field(default_factory=set)
    git_error: str = ""

    @property
    def has_removed_secrets(self) -> bool:
        return bool(self.redacted_files) or OmissionReason.SECRET in self.omissions.values()

    def record_script(self, name: str) -> None:
        self.script_name = name

    def record_git_error(self, message: str) -> None:
        self.git_error = message

    def record_file_mode(self, *, is_readable_by_others: bool) -> None:
        self.has_non_private_file |= is_readable_by_others

    def record_totals(self, packed_count: int, unmatched_include: list[str], unmatched_omit: list[str]) -> None:
        self.packed_count, self.unmatched_include, self.unmatched_omit = packed_count, unmatched_include, unmatched_omit

    @contextmanager
    def capture_omissions(self) -> Iterator[dict[str, OmissionReason]]:
        """Collect the block's additions to ``omissions`` in the yielded dictionary instead."""
        outer, self.omissions = self.omissions, {}
        yield self.omissions
        self.omissions = outer

    def select_owner_only_files(self, names: Iterable[str]) -> set[str]:
        """Return the ``names`` that only their owner can read, provided that others can read some packed file."""
        if not (self.owner_only_paths and self.has_non_private_file):
            return set()
        directories = tuple(name for name in self.owner_only_paths if name.endswith("/"))
        return {name for name in names if name in self.owner_only_paths or name.startswith(directories)}

    def merge_secrets(self, other: FileReport, prefix: str) -> None:
        """Add the secrets from ``other``, a local dependency's report, prepending ``prefix`` to their paths."""
        self.omissions |= {
            prefix + name: reason for name, reason in other.omissions.items() if reason is OmissionReason.SECRET
        }
        self.redacted_files |= {prefix + name for name in other.redacted_files}
        self.packed_secrets |= {prefix + name for name in other.packed_secrets}
        self.code_with_keys |= {prefix + name: pattern for name, pattern in other.code_with_keys.items()}
        self.unmatched_include = [pattern for pattern in self.unmatched_include if pattern in other.unmatched_include]
        self.unmatched_omit = [pattern for pattern in self.unmatched_omit if pattern not in other.key_omit_patterns]

    def merge_earlier_report(self, earlier: FileReport) -> FileReport:
        """Merge the reports of a wheel that was filtered twice: when it was built, and then as the application."""
        return replace(
            earlier,
            packed_count=self.packed_count,
            omissions=earlier.omissions | self.omissions,
            unmatched_include=[pattern for pattern in self.unmatched_include if pattern in earlier.unmatched_include],
            unmatched_omit=[pattern for pattern in self.unmatched_omit if pattern not in earlier.key_omit_patterns],
        )

    def print_summary(self, progress: Progress) -> None:
        important = self._format_omissions(_IMPORTANT_REASONS)
        others = self._format_omissions(reason for reason in OmissionReason if reason not in _IMPORTANT_REASONS)
        for name, reason in self.omissions.items():
            progress.step(f"Leaving out {_escape_unprintable(name)} ({reason.value})")
        hint = " To add what is left out, use --include." if important else ""
        noun = "file" if self.packed_count == 1 else "files"
        progress.note(f"Packed {self.packed_count} {noun} of the application.{hint}")
        for line in filter(None, [*important, "; ".join(others)]):
            progress.note(f"Left out {line}")
        if self.redacted_files:
            progress.note(f"Removed index credentials from the packed {_format_names(self.redacted_files)}")
        for text, names in (
            ("packed files that look secret", self.packed_secrets),
            ("packed files that only their owner can read", self.owner_only_paths if self.has_non_private_file else ()),
            ("followed links out of the directory", self.external_links),
        ):
            if names:
                progress.warn(f"{text}: {_format_names(names)}")
        self._warn_of_patterns_and_git(progress)

    def warn_of_omissions(self, progress: Progress) -> None:
        """Warn about the files that a build would omit. This is for ``run``, where the program sees every file."""
        reasons = list(_WARNING_REASONS)
        if self.referenced_requirements:
            reasons.append(OmissionReason.INSTALLER_FILE)
        if omissions := self._format_omissions(reasons):
            progress.warn(f"a build leaves out {'; '.join(omissions)}. If the program needs one, use --include.")
        self._warn_of_patterns_and_git(progress)

    def check_private_keys(self) -> None:
        """Raise if code has a private key: packing the file leaks the key, and omitting it may break the program."""
        if not self.code_with_keys:
            return
        patterns = [shlex.quote(pattern) for pattern in sorted(self.code_with_keys.values())[:_MAX_EXAMPLE_COUNT]]
        omit, include = (" ".join(f"{option} {pattern}" for pattern in patterns) for option in ("--omit", "--include"))
        hint = f"Remove the key, leave the file out with `{omit}`, or pack it with `{include}`."
        if self.script_name in self.code_with_keys:
            hint = f"Remove the key, or pack it with `{include}`. --omit cannot leave out the script itself."
        status = f"git cannot tell if it is tracked ({self.git_error})" if self.git_error else "git does not track it"
        raise WheeljarError(
            f"found a private key in {_format_names(self.code_with_keys)}, and {status}. "
            f"Anyone with the archive could read the key. {hint}"
        )

    @contextmanager
    def add_omissions_to_errors(self) -> Iterator[None]:
        """Append the omitted files to a WheeljarError that the block raises, since one of them may be its cause."""
        try:
            yield
        except WheeljarError as error:
            if omissions := self._format_omissions((*_WARNING_REASONS, OmissionReason.OMITTED)):
                raise WheeljarError(f"{error}\nThe build left out {'; '.join(omissions)}.") from None
            raise

    def _warn_of_patterns_and_git(self, progress: Progress) -> None:
        for key, patterns, scope in (
            ("include", self.unmatched_include, ""),
            ("omit", self.unmatched_omit, " to be packed"),
        ):
            if patterns:
                progress.warn(
                    f"{key} matches nothing{scope} with {_format_names(patterns)}. "
                    "Write each pattern as a path from the top of the project, such as data/*.csv."
                )
        if self.git_error and {OmissionReason.GITIGNORED, OmissionReason.SECRET}.intersection(self.omissions.values()):
            progress.warn(
                f"cannot ask git which files it tracks, so all ignored or secret files are left out: {self.git_error}"
            )

    def _format_omissions(self, reasons: Iterable[OmissionReason]) -> list[str]:
        names = defaultdict(list)
        for name, reason in self.omissions.items():
            names[reason].append(name)
        return [f"{_format_names(names[reason])} ({reason.value})" for reason in reasons if names[reason]]


def _format_names(names: Iterable[str]) -> str:
    """Join ``names``. Beyond ``_MAX_LIST_CHARS``, group similar ones by pattern, and count the rest."""
    counts = dict.fromkeys(sorted(names, key=lambda name: (name.rstrip("/").count("/"), name)), 1)
    if len(", ".join(counts)) > _MAX_LIST_CHARS:
        group_sizes = Counter(map(_get_group_pattern, counts))
        counts = Counter(
            _get_group_pattern(name) if group_sizes[_get_group_pattern(name)] > _MAX_EXAMPLE_COUNT else name
            for name in counts
        )
    items: list[str] = []
    unlisted_count = 0
    for name, count in counts.items():
        if unlisted_count or len(", ".join(items)) > _MAX_LIST_CHARS:
            unlisted_count += count
        else:
            items.append(_escape_unprintable(name) + (f" [{count}]" if count > 1 else ""))
    return ", ".join(items) + (f" and {unlisted_count} more" if unlisted_count else "")


def _escape_unprintable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _get_group_pattern(name: str) -> str:
    path = PurePosixPath(name)
    return f"{path.parent}/*{path.suffix}".removeprefix("./") if path.suffix and " -> " not in name else name
