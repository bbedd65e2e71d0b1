"""Platform names, and targets as the manifest holds them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wheeljar.boot.archive.manifest import Attributes, Manifest
from wheeljar.boot.archive.targets import Target, read_targets
from wheeljar.targets.platforms import Platform


@pytest.mark.parametrize(
    ("name", "best_tag"),
    [
        ("linux", "manylinux_2_28_x86_64"),
        ("linux-arm64", "manylinux_2_28_aarch64"),
        ("manylinux2014_aarch64", "manylinux_2_17_aarch64"),
        ("x86_64-manylinux_2_34", "manylinux_2_34_x86_64"),
        ("aarch64-unknown-linux-musl", "musllinux_1_2_aarch64"),
        (" macOS ", "macosx_14_0_arm64"),
        ("macosx_10_15_x86_64", "macosx_10_15_x86_64"),
        ("x86_64-apple-darwin", "macosx_14_0_x86_64"),
        ("Windows", "win_amd64"),
        ("win32", "win32"),
        ("aarch64-pc-windows-msvc", "win_arm64"),
    ],
)
def test_platform_accepts_wheel_and_uv_names(name, best_tag):
    assert next(Platform.from_name(name).iter_tags()) == best_tag


VERSIONS = st.sampled_from([(), (2, 17), (2, 28)])
SYSTEMS, MACHINES = st.sampled_from(["linux", "darwin"]), st.sampled_from(["x86_64", "aarch64"])
TARGETS = st.builds(
    lambda libc, **fields: Target(index="an.idx", libc=libc[0], libc_version=libc[1], **fields),
    python_from=st.tuples(st.just(3), st.integers(10, 12), st.integers(0, 1)),
    python_below=st.sampled_from([(3, 12, 2), (3, 16, 0)]),
    systems=st.lists(SYSTEMS, min_size=1, unique=True),
    machines=st.lists(MACHINES, unique=True),
    abi=st.sampled_from(["", "cp311"]),
    libc=st.sampled_from([("", ()), ("musl", ()), ("glibc", ()), ("glibc", (2, 17)), ("glibc", (2, 28))]),
    macos_version=VERSIONS,
    without=st.lists(st.sampled_from(["colorama", "typing-extensions"]), unique=True),
)


@given(st.lists(TARGETS, max_size=3))
def test_targets_round_trip_through_manifest(targets):
    sections = [target.to_section(number) for number, target in enumerate(targets)]
    written = Manifest(Attributes({"Manifest-Version": "1.0"}), sections).to_bytes()

    assert list(map(vars, read_targets(Manifest.parse(written), "app.pyz"))) == list(map(vars, targets))
