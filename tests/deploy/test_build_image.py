"""``wheeljar build-image``, on base images with a fake Python."""

import gzip
import io
import json
import platform
import random
import sys
import tarfile

import pytest
from support.factories import make_wheel
from support.hosts import Host
from support.images import (
    ARCHITECTURE,
    GLIBC,
    Link,
    compute_digest,
    create_tar,
    get_python_files,
    read_image,
    write_docker_archive,
    write_oci_archive,
)
from support.prerequisites import require_program
from support.processes import assert_one_line_error, run, run_wheeljar
from support.pythons import BUILDER_VERSION, VERSION_UNDER_TEST

import wheeljar as api
from wheeljar.image.oci import qualify_name, zstd

PYTHON = get_python_files(BUILDER_VERSION)
BASE = create_tar(PYTHON | GLIBC)


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    """Two versions of an application that has one native dependency."""
    builder = Host(sys.executable, tmp_path_factory.mktemp("imaged"))
    abi = "cp" + BUILDER_VERSION.replace(".", "")
    wheel = make_wheel(builder.directory, "dep", {"dep.py": ""}, tag=f"{abi}-{abi}-manylinux_2_17_{platform.machine()}")
    return [builder.build_script(f"print({n})", [wheel]).rename(builder.directory / f"{n}.pyz") for n in (1, 2)]


@pytest.fixture
def build_image(archives, tmp_path):
    def build_image(base, *options, archive=archives[0], **kwargs):
        return run_wheeljar("build-image", archive, "--base", base, "-o", tmp_path / "image.tar", *options, **kwargs)

    build_image.output, build_image.base = tmp_path / "image.tar", tmp_path / "base.tar"
    return build_image


def test_image_extends_base_and_runs_as_nobody(build_image):
    build_image(write_oci_archive(build_image.base, BASE, Env=["PATH=/bin"], Cmd=["sh"], User="root"))
    config, (base, *layers) = read_image(build_image.output)
    assert gzip.decompress(base) == BASE
    assert config["rootfs"]["diff_ids"] == [compute_digest(gzip.decompress(layer)) for layer in (base, *layers)]
    steps = [step["created_by"].removeprefix("wheeljar: ") for step in config["history"]]
    assert steps == ["test", "loader", "snapshot-dependencies", "application"]
    del config["config"]["Labels"]
    assert config["config"] == {"Env": ["PATH=/bin"], "Entrypoint": ["/bin/python3", "/app"], "User": "65534:65534"}
    members = [member for layer in layers for member in tarfile.open(fileobj=io.BytesIO(layer))]  # noqa: SIM115
    assert {member.name.split("/")[0] for member in members} == {"app"}
    assert {(member.uid, member.mode) for member in members if not member.issym()} == {(0, 0o644), (0, 0o755)}


@pytest.mark.slow
def test_chunk_compressed_layer_unpacks_with_umoci(build_image, host, tmp_path):
    data = random.Random(0).randbytes(9 << 20)
    archive = host.build_script("pass", [make_wheel(tmp_path, "large", {"large.bin": data})])
    build_image(
        write_oci_archive(build_image.base, create_tar(get_python_files(VERSION_UNDER_TEST) | GLIBC)), archive=archive
    )

    run(require_program("skopeo"), "copy", f"oci-archive:{build_image.output}", f"oci:{tmp_path / 'image'}:it")
    run(
        require_program("umoci"),
        "raw",
        "unpack",
        "--rootless",
        "--image",
        f"{tmp_path / 'image'}:it",
        tmp_path / "root",
    )

    assert [path.read_bytes() == data for path in (tmp_path / "root" / "app").rglob("large.bin")] == [True]


def test_image_is_reproducible_and_edit_changes_only_last_layer(build_image, archives, tmp_path):
    build_image(write_oci_archive(build_image.base, BASE))
    first, (_, layers) = build_image.output.read_bytes(), read_image(build_image.output)
    build_image(build_image.base, env={"WHEELJAR_CACHE": tmp_path / "cache", "TZ": "Asia/Tokyo"}, umask=0o077)
    assert build_image.output.read_bytes() == first
    build_image(build_image.base, archive=archives[1], env={"SOURCE_DATE_EPOCH": "86400"})
    config, edited = read_image(build_image.output)
    assert [old == new for old, new in zip(layers, edited, strict=True)] == [True, True, True, False]
    assert config["created"] == "1970-01-02T00:00:00Z"


def test_docker_base_keeps_its_user_and_app_directory(build_image):
    top_layer = create_tar({"etc/passwd": b"root:x:0:0::/:\nweb:x:1000:100::/:\n", "app/old.py": b""})
    assert (
        "shop/web:2"
        in build_image(
            write_docker_archive(build_image.base, BASE, top_layer, User="web"), "--tag", "shop/web:2"
        ).stdout
    )
    config, layers = read_image(build_image.output)
    assert layers[:2] == [BASE, top_layer]
    assert (config["config"]["User"], config["config"]["Entrypoint"]) == ("1000", ["/usr/bin/python3", "/app2"])


def test_image_settings_come_from_archive_and_options(build_image, host):
    settings = """
        python-args = ["-X", "utf8"]
        env = { OWN = "{app}/x", LANG = "own", KEPT = "own" }
        image = { ports = [8000], labels = { team = "one", tier = "web" }, user = "root", env = { ONLY = "image" } }
    """
    archive = host.build_script("", settings=settings)
    accounts = create_tar({"etc/passwd": b"web:x:1000:100::/:\n", "etc/group": b"staff:x:50:web\n"})
    base = write_oci_archive(
        build_image.base, BASE, accounts, Env=["LANG=base", "KEPT=base"], ExposedPorts={"80/tcp": {}}
    )
    options = "--env LANG=a=b --port 53-54/udp --label team=two --user web:staff --workdir {app} --json"

    summary = json.loads(build_image(base, *options.split(), archive=archive).stdout)

    config = read_image(build_image.output)[0]["config"]
    assert config["Env"] == ["LANG=a=b", "KEPT=base", "OWN=/app/app/x", "ONLY=image"]
    assert sorted(config["ExposedPorts"]) == ["53/udp", "54/udp", "80/tcp", "8000/tcp"]
    assert config["Labels"].items() > {"team": "two", "tier": "web"}.items()
    assert (config["User"], config["WorkingDir"]) == ("1000:staff", "/app/app")
    assert config["Entrypoint"] == ["/usr/bin/python3", "-Xutf8", "/app"]
    assert ["the base sets KEPT" in warning for warning in summary["warnings"]] == [True]
    assert (summary["path"], summary["size"]) == (str(build_image.output), build_image.output.stat().st_size)
    with tarfile.open(build_image.output) as tar:
        (descriptor,) = json.load(tar.extractfile("index.json"))["manifests"]
    assert descriptor["annotations"]["io.containerd.image.name"] == qualify_name("app:latest")
    for kwargs, expected_error in [
        ({"user": "absent"}, "no user or group"),
        ({"user": "web:absent"}, "no user or group"),
        ({"ports": ["8080:80"]}, "only the container's port"),
        ({"ports": [70000]}, "not valid"),
        ({"workdir": "srv"}, "not absolute"),
        ({"push": True}, "needs the image's name"),
    ]:
        with pytest.raises(api.WheeljarError, match=expected_error):
            api.build_image(archive, base, build_image.output, env={"LANG": "", "KEPT": ""}, **kwargs)


def test_short_image_names_expand_as_in_docker():
    registry, *rest = qualify_name("hello:1.0").split("/")
    assert rest == ["library", "hello:1.0"]
    assert qualify_name("acme/shop:1") == f"{registry}/acme/shop:1"
    assert qualify_name(f"index.{registry}/hello:1.0") == qualify_name("hello:1.0")
    qualified_names = ["localhost/shop:1", "host:5000/shop:1", "registry.example.com/a/b:1"]
    assert list(map(qualify_name, qualified_names)) == qualified_names


def test_zstd_layers_are_read_and_preserved(build_image):
    layer = zstd.compress(BASE[:700]) + zstd.compress(BASE[700:])
    write_oci_archive(build_image.base, BASE, compress=lambda data: layer)
    build_image.base.write_bytes(zstd.compress(build_image.base.read_bytes()))
    build_image(build_image.base)
    assert read_image(build_image.output)[1][0] == layer
    assert b"layer.v1.tar+zstd" in build_image.output.read_bytes()
    write_oci_archive(build_image.base, BASE, compress=lambda data: layer[:-9])
    assert "damaged at the layer" in assert_one_line_error(build_image(build_image.base, check=False))


def test_compatible_architecture_and_python_are_selected(build_image):
    files = {"usr/bin/python3": Link("/usr/bin/python3.6"), "usr/bin/python3.6": b"", "opt/py/bin/python3": b""}
    layer = create_tar({**files, f"opt/py/lib/python{BUILDER_VERSION}/os.py": b""})
    build_image(
        write_oci_archive(
            build_image.base, layer, architectures=["s390x", ARCHITECTURE], Env=["PATH=/usr/bin:/opt/py/bin"]
        )
    )
    config, _ = read_image(build_image.output)
    assert (config["architecture"], config["config"]["Entrypoint"][0]) == (ARCHITECTURE, "/opt/py/bin/python3")


@pytest.mark.parametrize(
    ("layers", "architecture", "expected_error"),
    [
        ([{"usr/bin/python3.9": b""}], ARCHITECTURE, "has Python 3.9 on Linux"),
        ([PYTHON], "s390x", "on Linux s390x"),
        ([PYTHON | {"lib/ld-musl-x86_64.so.1": b""}], ARCHITECTURE, " musl."),
        ([PYTHON | {"lib/libc-2.12.so": b"GNU C Library stable release version 2.12,"}], ARCHITECTURE, "glibc 2.12"),
        ([PYTHON, {f"usr/bin/.wh.python{BUILDER_VERSION}": b""}], ARCHITECTURE, "has no Python"),
        ([PYTHON, {"usr/.wh..wh..opq": b"", "usr/bin/python3": Link("python3")}], ARCHITECTURE, "has no Python"),
    ],
)
def test_incompatible_base_is_rejected(build_image, layers, architecture, expected_error):
    base = write_oci_archive(build_image.base, *map(create_tar, layers), architectures=[architecture])
    assert expected_error in assert_one_line_error(build_image(base, check=False))
    assert not build_image.output.exists()


def test_invalid_input_preserves_previous_image(build_image, tmp_path):
    build_image.output.write_text("earlier")
    original = gzip.decompress(write_docker_archive(build_image.base, BASE).read_bytes())
    outside = json.dumps([{"Config": str(build_image.output), "Layers": []}]).encode()
    for data, expected_error in [
        (b"text", "not a complete tar archive"),
        (original[:5000], "not a complete tar archive"),
        (original.replace(b"Debian", b"Edited"), "damaged at the layer"),
        (create_tar({"../escaped": b""}), "not a complete tar archive"),
        (create_tar({"manifest.json": outside}), "is not in it"),
        (BASE, "holds no image"),
    ]:
        build_image.base.write_bytes(data)
        assert expected_error in assert_one_line_error(build_image(build_image.base, check=False))
    build_image.base.write_bytes(original)
    empty_path_options = {"env": {"PATH": tmp_path}, "check": False}
    assert "is not a file" in assert_one_line_error(build_image("missing.tar", **empty_path_options))
    assert "needs skopeo" in assert_one_line_error(build_image("127.0.0.1:1/python", **empty_path_options))
    assert "cannot name an image" in assert_one_line_error(
        build_image(build_image.base, "--tag", "My App", check=False)
    )
    assert "not a wheeljar archive" in assert_one_line_error(
        build_image(build_image.base, archive=tmp_path, check=False)
    )
    assert "one of the inputs" in assert_one_line_error(build_image(build_image.output, check=False))
    assert build_image.output.read_text() == "earlier"
