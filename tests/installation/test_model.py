"""Random sequences of operations leave an installation with the same user data as an in-memory model.

MODEL_SEEDS=START:STOP runs other seeds, as in ``MODEL_SEEDS=1234:1235`` to repeat one failure.
"""

import json
import os
import random
import shutil
from dataclasses import dataclass

import pytest
from support.factories import format_requirement, make_wheel, write_files
from support.hosts import Host
from support.processes import run_wheeljar

#: Runs each JSON operation on its standard input, and then prints every data file in its two directories.
PROGRAM = """
    import json, os, pathlib, shutil, sys
    import lib
    ROOTS = {"app": pathlib.Path(__file__).parent, "env": pathlib.Path(lib.__file__).parent}

    def locate(name):
        root, _, relative = name.partition("/")
        return ROOTS[root] / relative

    def apply(operation, name=None, argument=None, keeps_mtime=False):
        path = name and locate(name)
        status = path.stat() if keeps_mtime and path.exists() else None
        if operation in ("write", "replace"):
            path.parent.mkdir(exist_ok=True)
            written_path = path if operation == "write" else path.with_suffix(".tmp")
            written_path.write_text(argument)
            if status:
                os.utime(written_path, ns=(status.st_atime_ns, status.st_mtime_ns))
            os.replace(written_path, path)
        elif operation == "rename":
            locate(argument).parent.mkdir(exist_ok=True)
            path.rename(locate(argument))
        elif operation == "delete":
            path.unlink()

    for line in sys.stdin:
        apply(*json.loads(line))
        files = {
            f"{name}/{os.path.relpath(directory, root)}/{file}".replace("/./", "/"): pathlib.Path(directory, file).read_text()
            for name, root in ROOTS.items()
            for directory, _, file_names in os.walk(root, followlinks=True)
            for file in file_names
            if file.endswith(".dat")
        }
        print(json.dumps([BUILD, lib.VERSION, files]), flush=True)
"""
#: Starts the archive in sys.argv[1], and kills the process at its Nth change to the file system.
KILLED_START = """
import os, runpy, sys
remaining = int(sys.argv.pop())
def count(event, arguments):
    global remaining
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "os.symlink", "os.utime"):
        remaining -= 1
        if remaining < 0:
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
runpy.run_path(sys.argv[1], run_name="__main__")
"""
#: For each build, the version of its dependency. The first two builds can share an environment.
LIB_VERSIONS = (1, 1, 2, 3)
NAMES = [
    f"{root}/{name}.dat" for root in ("app", "env") for name in ("same", "changed", "odd", "new", "made/a", "made/b")
]
STEP_COUNT = 16
DELETED = None
#: A deleted file that an intermediate build has dropped. It may be installed again, or stay deleted.
UNKNOWN = object()


def list_packed_files(version):
    """One file is the same in each version, one differs, and one is dropped and shipped again."""
    return {"same.dat": "same", "changed.dat": f"packed {version}", **({"odd.dat": "odd"} if version % 2 else {})}


@dataclass
class Build:
    number: int
    archive: object
    files: dict


@pytest.fixture(scope="module")
def builds(bare_python, tmp_path_factory):
    host, result = Host(bare_python, tmp_path_factory.mktemp("model")), []
    for number, version in enumerate(LIB_VERSIONS):
        app_files, lib_files = list_packed_files(number), list_packed_files(version)
        members = {f"lib/{name}": text for name, text in {**lib_files, "__init__.py": f"VERSION = {version}"}.items()}
        wheel = make_wheel(host.directory, "lib", members, version=str(version))
        source = host.directory / str(number) / "shop"
        program = f"    BUILD = {number}{PROGRAM}"
        write_files(source, {**app_files, "main.py": program, "requirements.txt": format_requirement(wheel)})
        files = {f"app/{name}": text for name, text in app_files.items()}
        files |= {f"env/{name}": text for name, text in lib_files.items()}
        result.append(Build(number, host.build(source, name=f"{number}.pyz"), files))
    return result


class Simulation:
    """Applies each step to a real installation and to ``user_data``, the model."""

    def __init__(self, host, builds, seed):
        self.host, self.builds, self.random = host, builds, random.Random(seed)
        self.directory = host.work_directory / f"{seed}-0"
        self.directory.mkdir()
        self.archive = self.directory / "shop-1.0.pyz"
        self.user_data = {}
        #: What superseded processes have written. Other builds need to see it only once nothing is running.
        self.late_data = {}
        self.servers = []
        #: The server that was started last, unless there has been another start or a deployment since.
        self.current_server = None
        self.history, self.log, self.counter = [], [], 0
        self.install(builds[0])

    def run(self):
        steps = [
            self.start,
            self.redeploy,
            self.rollback,
            self.start_server,
            self.move,
            self.stop_server,
            self.kill_start,
        ]
        steps += [self.write, self.replace, self.rename, self.delete, self.clean_cache, self.write_late]
        weights = [2, 5, 2, 5, 1, 3, 3, 4, 3, 2, 2, 1, 1]
        try:
            for step in self.random.choices(steps, weights, k=STEP_COUNT):
                self.log.append(step.__name__)
                step()
                self.check_disk()
            while self.servers:
                self.stop_server()
            self.start()
            roots = [path.name for path in self.host.installation.iterdir() if not path.is_symlink()]
            assert sorted(roots) == [".wheeljar", "app", "env"]
        except AssertionError as error:
            error.add_note("\n".join(map(str, self.log)))
            raise
        finally:
            for server, _ in self.servers:
                server.kill()
                server.communicate()

    def create_content(self):
        self.counter += 1
        return f"user data {self.counter}"

    def list_visible_files(self):
        files = {**self.build.files, **self.user_data}
        return {name: text for name, text in files.items() if isinstance(text, str)}

    def check_disk(self):
        """Whatever has happened, each piece of user data is in some file."""
        on_disk = {path.read_text() for path in self.host.data_directory.rglob("*.dat*") if path.is_file()}
        assert {text for text in (self.user_data | self.late_data).values() if isinstance(text, str)} <= on_disk

    def check_output(self, line):
        number, version, files = json.loads(line)
        optional = {name for name, text in self.user_data.items() if text is UNKNOWN} | set(self.late_data)
        for name in optional & set(files):
            assert files.pop(name) == self.late_data.get(name, self.build.files.get(name))
        assert (number, version, files) == (
            self.build.number,
            LIB_VERSIONS[self.build.number],
            self.list_visible_files(),
        )

    def forget_dropped_deletions(self):
        for name, text in self.user_data.items():
            if text is DELETED and name not in self.build.files:
                self.user_data[name] = UNKNOWN

    def prepare_start(self):
        self.current_server = None
        self.forget_dropped_deletions()
        if not self.servers:
            self.user_data |= self.late_data
            self.late_data = {}

    def perform(self, operation, changes=()):
        """Run ``operation`` in the current server or else in a new process, and apply ``changes`` to the model."""
        self.log.append(operation)
        if self.current_server is None:
            self.prepare_start()
            result = self.host.run(self.archive, input=json.dumps(operation) + "\n")
            self.log.append(result.stderr)
        self.user_data.update(changes)
        self.forget_dropped_deletions()
        self.check_output(send_operation(self.current_server, operation) if self.current_server else result.stdout)

    def start(self):
        self.current_server = None
        self.perform(["look"])

    def start_server(self):
        self.prepare_start()
        self.current_server = self.host.start(self.archive)
        self.servers.append((self.current_server, self.build))
        self.perform(["look"])

    def stop_server(self):
        if self.servers:
            server, _ = self.servers.pop(self.random.randrange(len(self.servers)))
            if self.random.random() < 0.5:
                server.kill()
            self.log.append(server.communicate()[1])
            if server is self.current_server:
                self.current_server = None

    def kill_start(self):
        self.prepare_start()
        self.log.append(count := int(self.random.expovariate(1 / 25)))
        result = self.host.run("-c", KILLED_START, self.archive, count, check=False)
        assert result.returncode in (0, -9), result.stderr

    def install(self, build):
        """Replace the archive, or give the new one another version in its name."""
        self.history.append(build)
        self.build, self.current_server = build, None
        self.log.append(f"build {build.number}")
        incoming = shutil.copy(build.archive, self.directory / "incoming")
        if list(self.host.data_directory.glob(".paths/[!.]*")) and self.random.random() < 0.3:
            self.archive.unlink()
            self.archive = self.directory / f"shop-1.{len(self.history)}.pyz"
        os.replace(incoming, self.archive)

    def redeploy(self):
        self.install(self.random.choice([build for build in self.builds if build is not self.build]))

    def rollback(self):
        self.install(self.history[-2:][0])

    def move(self):
        """A moved archive is recognized if it was the last one to be started."""
        self.start()
        self.directory = self.directory.rename(self.directory.with_name(f"{self.directory.name}m"))
        self.archive = self.directory / self.archive.name
        self.start()

    def write(self, operation="write"):
        name, text = self.random.choice(NAMES), self.create_content()
        self.perform([operation, name, text, self.random.random() < 0.5], {name: text})

    def replace(self):
        self.write("replace")

    def rename(self):
        name = self.random.choice(sorted(self.list_visible_files().keys() & NAMES) or [None])
        if name:
            new_name = self.random.choice([other for other in NAMES if other != name and other[:3] == name[:3]])
            if name not in self.user_data:  # Otherwise the result could equal a packed file.
                self.perform(["write", name, text := self.create_content()], {name: text})
            self.perform(["rename", name, new_name], {new_name: self.user_data[name], name: DELETED})

    def delete(self):
        if names := sorted(self.list_visible_files().keys() & NAMES):
            self.perform(["delete", name := self.random.choice(names)], {name: DELETED})

    def clean_cache(self):
        run_wheeljar("cache", "clean", env={"WHEELJAR_CACHE": self.host.cache_directory, "HOME": self.host.home})

    def write_late(self):
        """A superseded server keeps its own code and dependency, and what it writes is not lost."""
        if superseded := [entry for entry in self.servers if entry[0] is not self.current_server]:
            server, build = self.random.choice(superseded)
            text = self.create_content()
            name = f"{self.random.choice(['app', 'env'])}/late{self.counter}.dat"
            self.log.append(name)
            self.late_data[name] = text
            number, version, files = json.loads(send_operation(server, ["write", name, text]))
            assert (number, version) == (build.number, LIB_VERSIONS[build.number])
            expected = build.files["env/changed.dat"]
            assert files.get("env/changed.dat", "user").startswith((expected, "user"))


def send_operation(server, operation):
    server.stdin.write(json.dumps(operation) + "\n")
    server.stdin.flush()
    line = server.stdout.readline()
    assert line, server.stderr.read()
    return line


def list_seeds():
    if seed_range := os.environ.get("MODEL_SEEDS"):
        return range(*map(int, seed_range.split(":")))
    return [*range(36), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(36, 2000))]


@pytest.mark.parametrize("seed", list_seeds())
def test_installation_matches_model(seed, builds, host):
    host.env["WHEELJAR_CACHE"] = str(host.cache_directory)  # So that `cache clean` sees only this installation.
    host.data_directory = host.cache_directory / "wj-apps"

    Simulation(host, builds, seed).run()
