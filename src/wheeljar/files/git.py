"""Queries git for the tracked and the ignored files under a directory."""

import os
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from wheeljar.boot.system.errors import WheeljarError
from wheeljar.files.patterns import normalize_nfc

#: These are set while a git hook runs. They would point our commands at the hook's repository.
GIT_REPOSITORY_ENV_VARS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
#: The monitor is a daemon, which would outlive the build.
_GIT_COMMAND = ("git", "-c", "core.fsmonitor=false")


class GitUnavailableError(Exception):
    """git is not installed, or refuses the repository."""


def describe_git_error(stderr: bytes) -> str:
    """Return the error line of git's ``stderr``. Warnings may precede it, and hints may follow it."""
    lines = os.fsdecode(stderr).splitlines() or ["git exited without a message"]
    return next((line for line in lines if line.startswith("fatal: ")), lines[0]).removeprefix("fatal: ")


class GitWorkTree:
    """A git work tree at ``root``. All names are relative to ``directory``, which is inside it."""

    def __init__(self, directory: Path, root: Path, resources: ExitStack) -> None:
        self._directory, self._resources = directory, resources
        self._environ = {
            **{name: value for name, value in os.environ.items() if name not in GIT_REPOSITORY_ENV_VARS},
            **dict.fromkeys(("GIT_LITERAL_PATHSPECS", "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS"), "0"),
            "GIT_CEILING_DIRECTORIES": str(root.parent),
            "GIT_FLUSH": "1",
        }
        try:
            result = subprocess.run(
                [*_GIT_COMMAND, "ls-files", "-z"],
                cwd=directory,
                env=self._environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=False,
            )
        except FileNotFoundError:
            raise GitUnavailableError("git is not on PATH") from None
        if result.returncode:
            raise GitUnavailableError(describe_git_error(result.stderr))
        #: Files and submodules.
        self.tracked_files = set(normalize_nfc(result.stdout.decode("utf-8", "surrogateescape")).split("\0")) - {""}
        self._tracked_directories = collect_parent_directories(self.tracked_files)

    def is_tracked(self, name: str) -> bool:
        """Return whether ``name`` is a tracked file, or a directory that contains one."""
        return normalize_nfc(name) in self.tracked_files or normalize_nfc(name) in self._tracked_directories

    @cached_property
    def _check_ignore_stderr(self) -> IO[bytes]:
        """A file rather than a pipe, which git's warnings could fill."""
        return self._resources.enter_context(tempfile.TemporaryFile())

    @cached_property
    def _check_ignore_process(self) -> subprocess.Popen[bytes]:
        """A long-running ``git check-ignore``. Without --no-index, it would search the whole index for each name."""
        process = subprocess.Popen(
            [*_GIT_COMMAND, "check-ignore", "-z", "--stdin", "--verbose", "--non-matching", "--no-index"],
            cwd=self._directory,
            env=self._environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._check_ignore_stderr,
            bufsize=0,
        )
        return self._resources.enter_context(process)

    def matches_ignore_rule(self, name: str) -> bool:
        """Return whether an ignore rule matches ``name``, even if it is tracked."""
        stdin, stdout = self._check_ignore_process.stdin, self._check_ignore_process.stdout
        assert stdin
        assert stdout
        with suppress(BrokenPipeError):
            # "./" stops git from reading a leading colon as pathspec magic.
            stdin.write(f"./{name}\0".encode("utf-8", "surrogateescape"))
        response = b""
        while response.count(b"\0") < 4:  # The rule's file, its line, the rule and the name.
            if not (chunk := stdout.read(1 << 16)):
                self._check_ignore_stderr.seek(0)
                raise WheeljarError(
                    f"git cannot tell whether it ignores {self._directory / name}: "
                    f"{describe_git_error(self._check_ignore_stderr.read())}. Repair the repository, or use --omit."
                )
            response += chunk
        rule = response.split(b"\0")[2]
        return bool(rule) and not rule.startswith(b"!")


def collect_parent_directories(names: set[str]) -> set[str]:
    directories: set[str] = set()
    for name in names:
        while (name := name.rpartition("/")[0]) and name not in directories:
            directories.add(name)
    return directories
