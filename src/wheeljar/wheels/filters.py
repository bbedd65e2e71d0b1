"""Applies ``include``, ``omit`` and secret detection to a built or prebuilt wheel."""

import zipfile
from collections.abc import Sequence, Set
from functools import partial
from pathlib import Path

from wheeljar.cache.build_cache import BuildCache, WheelFile
from wheeljar.files.filter import FileFilter
from wheeljar.files.git import collect_parent_directories
from wheeljar.files.patterns import PatternMatch, PatternRules
from wheeljar.files.report import FileReport
from wheeljar.files.selection import get_omit_overrides, open_walker
from wheeljar.files.source_map import SourceMap
from wheeljar.project.model import Project, ProjectKind
from wheeljar.wheels.writer import MemberChanges, is_metadata, normalize_wheel


def filter_prebuilt_wheel(wheel: WheelFile, project: Project, cache: BuildCache) -> tuple[WheelFile, FileReport]:
    """Filter a prebuilt wheel. Its author has already chosen its files, so ignore rules do not apply."""
    file_filter = FileFilter(PatternRules(project.options.include, project.options.omit), may_rewrite=False)
    with zipfile.ZipFile(wheel.path) as archive:
        members = _list_members(archive)
        if project.kind is ProjectKind.REQUIREMENT:  # A published package cannot hold the user's secrets.
            omitted = list(filter(file_filter.should_omit, members))
        else:
            should_include = file_filter.should_include_member
            omitted = [name for name in members if not should_include(name, partial(archive.open, name))]
    file_filter.finalize_report(len(members) - len(omitted), get_omit_overrides(project.inputs))
    return _apply_changes(wheel.path, dict.fromkeys(omitted), cache) if omitted else wheel, file_filter.report


def filter_built_wheel(
    wheel: Path, directory: Path, project: Project, cache: BuildCache
) -> tuple[WheelFile, FileReport]:
    """Filter a wheel that we built. ``directory`` is the application's directory, or that of a local dependency."""
    is_application = project.kind is ProjectKind.PACKAGE and directory == project.root
    options = project.options
    rules = PatternRules(options.include, options.omit if is_application else ())
    file_filter = FileFilter(rules, project.inputs.requirements.files, include_templates=True)
    with (
        zipfile.ZipFile(wheel) as archive,
        open_walker(project.inputs, directory, project.output, file_filter) as walker,
    ):
        members = _list_members(archive)
        source_map = SourceMap(directory, archive, members)
        walker.use_backend_selection(set(source_map.by_member.values()), source_map.get_member_name)
        for source_root in source_map.source_roots:
            walker.add_path(source_root)
        if is_application:
            walker.add_included_files()
        changes: MemberChanges = {}
        for member in members:
            if source := source_map.by_member.get(member):
                is_included = source in walker.files
            else:
                is_included = file_filter.should_include_member(member, partial(archive.open, member), is_shared=False)
            if not is_included:
                changes[member] = None
    if not is_application:
        _accept_omitted_keys(file_filter.report, options.omit, source_map)
    retained_count = len(members) - len(changes)
    added = {source_map.get_member_name(name): file for name, file in walker.files.items()}
    added = {member: file for member, file in added.items() if member not in members and not is_metadata(member)}
    directories = set(map(source_map.get_member_name, walker.empty_directories))
    directories -= collect_parent_directories({*members, *added, *directories})
    replacements = file_filter.create_replacements(cache.make_temp_directory())
    replaced = {source_map.get_member_name(name): data for name, data in replacements.items()}
    replaced |= {member: replacements[file] for member, file in source_map.by_member.items() if file in replacements}
    reportable_patterns = _select_reportable_omit_patterns(project, rules, source_map)
    file_filter.finalize_report(retained_count + len(added), reportable_patterns)
    changes |= added | replaced | {f"{name}/": b"" for name in directories}
    private_files = file_filter.report.select_owner_only_files(walker.files) if is_application else set()
    private_members = {member for member, source in source_map.by_member.items() if source in private_files}
    private_members |= set(map(source_map.get_member_name, private_files))
    return _apply_changes(wheel, changes, cache, private_members), file_filter.report


def _accept_omitted_keys(report: FileReport, omit: Sequence[str], source_map: SourceMap) -> None:
    """Accept the removal of code with a private key if it matches ``omit``, which does not filter a dependency."""
    rules = PatternRules((), omit)
    for name in list(report.code_with_keys):
        if PatternMatch.OMITTED in (rules.match_path(name), rules.match_path(source_map.get_member_name(name))):
            del report.code_with_keys[name]
    report.key_omit_patterns.update(set(omit).difference(rules.list_unmatched_omit()))


def _select_reportable_omit_patterns(project: Project, rules: PatternRules, source_map: SourceMap) -> set[str]:
    """Return the ``omit`` patterns to warn about if they matched nothing in the wheel.

    A pattern saved in the project counts only if it matches a file on disk, which the backend may have renamed.
    """
    saved = set(rules.list_unmatched_omit()) - get_omit_overrides(project.inputs)
    on_disk = PatternRules((), saved)
    if saved:
        for name in source_map.list_project_files():
            on_disk.match_path(name)
    return set(project.options.omit).difference(on_disk.list_unmatched_omit())


def _list_members(wheel: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    return {info.filename: info for info in wheel.infolist() if not info.is_dir() and not is_metadata(info.filename)}


def _apply_changes(
    wheel: Path, changes: MemberChanges, cache: BuildCache, private_members: Set[str] = frozenset()
) -> WheelFile:
    path = normalize_wheel(wheel, cache, changes, private_members) if changes or private_members else wheel
    return cache.add_wheel(path, is_snapshot=True)
