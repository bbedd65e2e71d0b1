"""Diagnoses an entry point that is certain not to start, without running the program."""

import ast
import keyword
import re
import warnings
lazy import symtable

from wheeljar.boot.archive import index
from wheeljar.boot.venv import layout
from wheeljar.boot.venv.scripts import is_dotted_name
from wheeljar.compile.bytecode import compile_batch
from wheeljar.files.syntax import parse_module
from wheeljar.pack.merged_index import ArchivedWheel, read_member
from wheeljar.pack.module_finder import ArchivedModule, find_module, find_module_in_wheel, find_start_module
from wheeljar.project.kinds import ApplicationLayout
from wheeljar.project.model import Project
from wheeljar.targets.platforms import Platform
from wheeljar.targets.standard_library import LookupStatus, look_up_entry_point

#: With any of these, a module may define a name that does not appear in its source.
_DYNAMIC_NAMES = re.compile(rb"import\s*\*|__getattr__|globals\(\)|vars\(\)|locals\(\)|sys\.modules|exec\(|\.attach")
_ERROR_MESSAGES = {
    LookupStatus.NO_MODULE: "is not in {location}",
    LookupStatus.NO_MAIN: "is a package with no __main__.py",
    LookupStatus.NATIVE: "is a native module, which can be started only as module:function",
    LookupStatus.NO_FUNCTION: "is not in {location}: {module} has no {function}",
    LookupStatus.NOT_CALLABLE: "is not a function",
}


def diagnose_file(application: ArchivedWheel, path: str, file: bytes) -> str:
    """Return why ``file`` does not compile, or "". An application file runs as Python source, whatever its name."""
    if path.endswith(".py") or not application.python.executable:  # The build has compiled each .py file already.
        return ""
    (result,) = compile_batch(application.python, [(path, read_member(application, file))])
    return f"is not Python source ({result})" if isinstance(result, str) else ""


def diagnose_reference(reference: str, project: Project, wheels: list[ArchivedWheel]) -> str:
    """Return why ``reference`` (``module`` or ``module:function``) cannot be started, or ""."""
    module, has_function, function = reference.partition(":")
    is_keyword = has_function and any(map(keyword.iskeyword, f"{module}.{function}".split(".")))
    if is_keyword or not all(map(is_dotted_name, reference.split(":", 1))):
        return "is not a script, a module or a module:function"
    top_level, python = module.partition(".")[0], wheels[0].python
    # On sys.path, the standard library is after a plain directory, and before the wheels.
    if top_level in python.standard_modules and not (
        project.layout is ApplicationLayout.APP_DIRECTORY
        and find_module_in_wheel(wheels[0], index.DATA, [layout.APP], top_level)
    ):
        location, status = "the standard library", _look_up_in_stdlib(reference, project, wheels[0])
    else:
        archived = find_start_module(reference, wheels)
        if archived and (error := archived.wheel.segment.syntax_errors.get(archived.path)):
            return f"has a syntax error in {archived.path}, {error}"
        location, status = "the archive", _look_up_in_archive(reference, archived, wheels)
    return _ERROR_MESSAGES.get(status, "").format(location=location, module=module, function=function)


def _look_up_in_stdlib(reference: str, project: Project, application: ArchivedWheel) -> LookupStatus:
    if not (executable := application.python.executable):
        return LookupStatus.UNKNOWN
    status, source = look_up_entry_point(executable, reference)
    systems = {Platform.from_name(name).system for name in project.options.platform}
    # Every system has the same source files, but a module may define other names there, as with os.startfile.
    if status is not LookupStatus.NO_FUNCTION or not systems or Platform.detect_host().system in systems:
        return status
    # A standard module's __getattr__ lists each name that it provides, so _can_define finds those anyway.
    if source is None or _can_define(source.replace(b"__getattr__", b"_"), reference.partition(":")[2]):
        return LookupStatus.UNKNOWN
    return status


def _look_up_in_archive(reference: str, archived: ArchivedModule | None, wheels: list[ArchivedWheel]) -> LookupStatus:
    module, has_function, function = reference.partition(":")
    first, _, rest = function.partition(".")
    if archived and has_function:
        if not archived.path.endswith(".py") or _can_define(read_member(archived.wheel, archived.file), function):
            return LookupStatus.FOUND
    elif archived:
        if archived.is_package:
            return LookupStatus.NO_MAIN
        return LookupStatus.FOUND if archived.path.endswith((".py", ".pyc")) else LookupStatus.NATIVE
    # ``from package import name`` also imports a submodule.
    if has_function and (submodule := find_module(f"{module}.{first}", wheels)):
        return _look_up_in_archive(f"{module}.{first}:{rest}", submodule, wheels) if rest else LookupStatus.NOT_CALLABLE
    return LookupStatus.NO_FUNCTION if archived else LookupStatus.NO_MODULE


def _can_define(source: bytes, function: str) -> bool:
    """Return whether ``source`` may define the first name in ``function``. Methods and comments do not count."""
    name = function.partition(".")[0]
    if _DYNAMIC_NAMES.search(source) or re.search(rb"""['"]%b['"]""" % name.encode(), source):
        return True
    if not (module := parse_module(source)):
        return True
    if any(isinstance(node, ast.FunctionDef) and node.name == name for node in module.body):
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            symbol = symtable.symtable(_strip_main_guards(module), "", "exec").lookup(name)
    except KeyError:
        return False
    except SyntaxError, ValueError, RecursionError:  # The target's Python may still accept it.
        return True
    return symbol.is_assigned() or symbol.is_imported() or symbol.is_declared_global()


def _strip_main_guards(module: ast.Module) -> str:
    """Return the source of ``module`` without its ``if __name__ == "__main__"`` blocks."""
    for node in module.body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            node.body = [ast.Pass()]
    return ast.unparse(module)
