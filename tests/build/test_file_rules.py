"""File selection rules: gitignore patterns, secret detection and URL redaction."""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from hypothesis import given, settings
from hypothesis import strategies as st
from support.factories import write_files

from wheeljar.files import redaction, secret_detection
from wheeljar.files.gitignore import GitignoreMatcher
from wheeljar.project.requirements import read_requirements

DIRECTORIES = ["", "a/", "a/a/", "a/b/", "b/", "b/a/", "b/a/b/"]
FILES = [directory + name for directory in DIRECTORIES for name in ("a.x", "b1", "é f", "#c")]
PARTS = ["a", "b", "*", "**", "*.x", "b?", "[ab]", "[!a]*", "b[[:digit:]]", "é f", "\\#c", "#c", "a*"]
LINES = st.tuples(
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(st.sampled_from(PARTS), min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "", "/", "  ", "\r", "[a", "\\"]),
).map("".join)


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(["", "a/", "b/a/"]), st.lists(LINES, max_size=4), min_size=1))
def test_gitignore_parsing_matches_git(rules):
    with tempfile.TemporaryDirectory() as temp_directory, ExitStack() as resources:
        files = {
            f"{directory}.gitignore": "\n".join([*lines, ""]).encode("utf-8-sig") for directory, lines in rules.items()
        }
        root = write_files(Path(temp_directory), {**dict.fromkeys(FILES, ""), **files})
        names = [*FILES, *(directory[:-1] for directory in DIRECTORIES[1:])]
        ignores = GitignoreMatcher(root, resources)
        actual = {name for name in names if ignores.is_ignored(name, is_directory=name not in FILES, is_link=False)}

        options = {"cwd": root, "env": {"PATH": os.environ["PATH"]}, "capture_output": True, "check": False}
        subprocess.run(["git", "init", "--template="], **options)
        result = subprocess.run(["git", "check-ignore", "-z", "--stdin"], input="\0".join(names).encode(), **options)

    assert actual == set(result.stdout.decode().split("\0")) - {""}


def test_comment_is_not_parsed_as_encoding(tmp_path):
    write_files(tmp_path, {"requirements.txt": "# AI coding: assistants\nwj-a"})

    assert read_requirements([tmp_path / "requirements.txt"], tmp_path).lines == ["wj-a"]


def test_secret_file_names_are_detected():
    secret = """.env .ENV .env.local .env-prod .env_backup .env~ #.env# .env.swp .envrc prod.env a/prod.env.bak .flaskenv
        .envs/.production/.django a/.ssh/id_rsa site.p12 server.key .netrc .npmrc .pgpass a/.aws/credentials .kube/config
        .docker/config.json .tool/secrets.toml terraform.tfstate.backup client_secret_1.json release.jks
        .aws/credentials.bak .aws/credentials~ .netrc.bak .pypirc.old.2 credentials(1).json credentials-old.json env.bak
        env.prod.local .dev.vars .vault_pass .bash_history token.json"""
    public = """env.py environment.yml migrations/env.py app.env.js a.envelope id_rsa.pub .ssh/known_hosts ca.pem
        answers.key public.key truststore.jks credentials.py secrets.py docker/config.json .tool/config.toml
        .environment.yml bin/env tokens.json order_history"""

    assert [name for name in secret.split() if not secret_detection.has_secret_name(name)] == []
    assert list(filter(secret_detection.has_secret_name, public.split())) == []


def test_key_detection_finds_private_but_not_public_keys():
    def is_key(data, name="file"):
        return secret_detection.is_binary_key(data) or secret_detection.has_private_key(name, data.decode("latin-1"))

    pem, der, formats = serialization.Encoding.PEM, serialization.Encoding.DER, serialization.PrivateFormat
    unencrypted, encrypted = serialization.NoEncryption(), serialization.BestAvailableEncryption(b"word")
    standard_formats = [
        (pem, formats.PKCS8, unencrypted),
        (der, formats.PKCS8, unencrypted),
        (pem, formats.PKCS8, encrypted),
        (pem, formats.OpenSSH, unencrypted),
    ]
    legacy_formats = [
        (encoding, formats.TraditionalOpenSSL, encryption)
        for encoding, encryption in ((pem, unencrypted), (pem, encrypted), (der, unencrypted))
    ]
    for key, key_formats in (
        (rsa.generate_private_key(65537, 2048), standard_formats + legacy_formats),
        (ec.generate_private_key(ec.SECP256R1()), standard_formats + legacy_formats),
        (ed25519.Ed25519PrivateKey.generate(), standard_formats),
    ):
        for key_format in key_formats:
            data = key.private_bytes(*key_format)
            assert is_key(data), key_format
            assert key_format[0] is der or is_key(b'setting: "%b"' % data.replace(b"\n", b"\\n")), key_format
        for encoding in (pem, der):
            assert not is_key(key.public_key().public_bytes(encoding, serialization.PublicFormat.SubjectPublicKeyInfo))
    assert is_key(b'{"type": "service_account", "private_key": "x"}')
    assert is_key(b'["-----BEGIN OPENSSH PRIVATE KEY-----\\n",\n  "%b\\n"]' % (b"b3Bl" * 16), "a.ipynb")
    assert is_key(b"0f" * 32, "session.key")
    assert not is_key(trustme.CA().cert_pem.bytes(), "ca.pem")
    for separator in (b'"  # nosec\n    "', b'"\nKEY += "', b'"\nBODY = "'):
        assert is_key(b'"-----BEGIN PRIVATE KEY-----%b%b"' % (separator, b"MC4C" * 16), "a.py")
    assert not is_key(b'HEADER = "-----BEGIN PRIVATE KEY-----"\nSHA1 = "%b"' % (b"ab12" * 10), "a.py")
    assert not is_key(b"Paste:\n-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----", "README.md")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Dockerfile", "RUN pip install -i https://u:p@h/all x", "RUN pip install -i https://h/all x"),
        ("ci.yml", "PIP_EXTRA_INDEX_URL: 'https://h/a?t=1'", "PIP_EXTRA_INDEX_URL: 'https://h/a'"),
        ("deps.list", "x @ git+https://token@h/x.git@v1#egg=x", "x @ git+https://h/x.git@v1#egg=x"),
        ("requirements/a.in", "https://h/x.zip?sig=1", "https://h/x.zip"),
        ("pyproject.toml", '# url = "https://u:p@h/a"', '# url = "https://h/a"'),
        ("pyproject.toml", 'project.dependencies = ["x@https://h/x?a=1"]', 'project.dependencies = ["x@https://h/x"]'),
        ("pyproject.toml", 'project.urls.Issues = "https://h/issues?q=1"', None),
        ("requirements.in", "x @ git+https://${TOKEN}@h/x  # See https://h/?page=2", None),
        ("tools/uv.lock", 'source = { git = "https://h/x?rev=v1#0a1b" }', None),
        ("Dockerfile", "RUN uv pip install --index https://u:p@h/a x", "RUN uv pip install --index https://h/a x"),
        ("a.sh", "x --extra-index-url \\\n  https://u:p@h/a", "x --extra-index-url \\\n  https://h/a"),
        ("a.sh", 'export UV_INDEX="corp=https://u:p@h/a"', 'export UV_INDEX="corp=https://h/a"'),
        ("Dockerfile", "ARG INDEX_URL=https://token@h/a", "ARG INDEX_URL=https://h/a"),
        ("a.sh", "pip config set global.index-url https://t@h/a", "pip config set global.index-url https://h/a"),
        ("dev.txt", "x[a] @ https://u:p@h/x ; os_name == 'nt'", "x[a] @ https://h/x ; os_name == 'nt'"),
        ("m.csv", "Mon,Standup @ https://h/j/1?pwd=abc", None),
        ("notes.txt", "Standup @ https://h/j/1?pwd=abc", None),
        ("visa_requirements.txt", "See https://h/spec?id=7", None),
        ("data/constraints.txt", "https://h/spec?key=7", None),
        ("a.json", '"search-index-url": "https://h/q?format=json"', None),
        ("a.json", '"api": "https://h/v1/simple?appid=X&key=demo"', None),
        ("pyproject.toml", 'tool.own.api = "https://h/v1/simple?key=demo"', None),
        ("settings.yml", "index_url: https://u:p@search/a?page=1", None),
        ("fetch.sh", "curl \\\n -f https://u:p@h/api/simple/price?key=1", None),
    ],
)
def test_redaction_changes_only_package_urls(name, text, expected):
    assert redaction.redact_file_text(name, text) == (expected or text)
