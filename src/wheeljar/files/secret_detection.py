"""Detects private keys and credential files, by name and by content."""

import re

_SECRET_FILE_NAMES = re.compile(
    r"""(^|/)(
        [#_.]*\.env (?![a-z]{3,}\.(ya?ml|json|toml|md|py)$) [^/]* | \.envs?/.* | \.flaskenv | \.dev\.vars(\.[^/]*)?
        | env(\.(local|dev|development|test|staging|prod|production|bak|backup|old|orig))+
        | \.\w+_history | \.vault[_-]?pass(word)?(\.txt)? | token\.(json|pickle)
        | [^/]+\.env ( [^a-z/] (?![^/]*\b(py[iwc]?|[cm]?[jt]sx?|map|css|html?|md|rst)$) [^/]* )?
        | id_(rsa|dsa|ecdsa|ed25519)(_sk)? | [^/]+\.(p12|pfx|ppk) | (?![^/]*(trust|cacerts))[^/]+\.(jks|keystore)
        | (?![^/]*pub)([^/]*[._-])?(secret|private|master|server|client|tls|ssl|signing|encryption|deploy|api)\.key
        | [._]netrc | \.pypirc | \.git-credentials | \.npmrc | \.pgpass | pgpass\.conf | \.my(login)?\.cnf | \.htpasswd
        | \.s3cfg | \.boto | \.vault-token | \.dockercfg | \.databrickscfg | rclone\.conf | \.terraformrc
        | \.aws/(credentials|(sso|cli)/.*) | \.gnupg/.* | \.docker/config\.json | \.kube/config | ([^/]*\.)?kubeconfig
        | \.azure/[^/]*token[^/]* | \.config/(gcloud/.*|gh/hosts\.yml) | pypoetry/auth\.toml
        | \.(cargo|gem)/credentials(\.toml)? | credentials\.tfrc\.json | [^/]+\.tfstate(\.[^/]*)?
        | (application_default_)?credentials\.json | client_secret[^/]*\.json
        | \.secrets(\.(toml|ya?ml|json|ini)|/.*)? | \.[^/]+/secrets\.toml
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
#: Suffixes that mark a backup or a copy, at the end of a name or before its extension.
_BACKUP_SUFFIX = re.compile(
    r"(~|[ ._-]+(bak|backup|old|orig|save|sw[op]|tmp|copy|\d+)| ?\(\d+\))(?![^~ ._(-])(?![^/]*/)", re.IGNORECASE
)
_TEMPLATE_NAME = re.compile(
    r"(?<![a-z])(example|sample|template|tmpl|tpl|dist|j2|jinja2?)(?![a-z])[^/]*$", re.IGNORECASE
)
_KEY_FILE_SUFFIXES = (".pem", ".key", ".crt", ".cer", ".asc", ".p8")
_PEM_HEADER = r"----[- ]BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?[- ]----"
#: What may separate the header from the body: a trailing comment, an assignment of the next line, quotes and their
#: prefixes, concatenation, comment markers, escaped line breaks, and header fields such as ``Proc-Type``.
_PEM_SEPARATORS = (
    r"""(?:#(?![\s"']*[A-Za-z0-9+/]{40})[^\n]*|[\w.]+ *\+?= *(?=[bBrRuUfF]{0,2}["'](?![0-9a-f]+["']))|"""
    r"""[\s"'`,+(#*>]|//\s|[bBrRuUfF]{1,2}["']|\\+[nr"\r\n]|<br ?/?>|[\w-]+: [^\n\\]*)*+"""
)
#: Neither a placeholder of x characters nor a sample that ends in an ellipsis is a body.
_PEM_BODY = r"(?![xX]{40})[A-Za-z0-9+/]{40,}+(?!\.\.\.)"
#: Documents and code may only mention a key's header, so there we also require the base64 body.
_KEY_WITH_BODY = re.compile(_PEM_HEADER + _PEM_SEPARATORS + _PEM_BODY)
_AGE_KEY = re.compile(r"AGE-SECRET-KEY-1(?!X{58})[0-9A-Z]{58}")
_PUTTY_OR_AGE_KEY = re.compile(r"PuTTY-User-Key-File-\d|(#.*\n)*AGE-SECRET-KEY-1")
#: Google Cloud credentials, and a JSON Web Key with its private part. Each is a marker and a pattern for the secret.
_JSON_KEYS = (
    ("service_account", r'"private_key"\s*:\s*"[^"]'),
    ("authorized_user", r'"refresh_token"\s*:\s*"[^"]'),
    ("kty", r'"d"\s*:\s*"[\w-]{40}'),
)
#: In DER, a sequence that starts with a version number: PKCS #1, #8 or #12, or SEC 1. A certificate has none there.
_DER_KEY = re.compile(rb"\x30(?:[\x20-\x7f]|\x81.|\x82..)\x02\x01(?:\x00[\x02\x30]|\x01[\x04\x30]|\x03\x30)", re.S)


def has_secret_name(path: str) -> bool:
    return any(map(_SECRET_FILE_NAMES.search, {path, _BACKUP_SUFFIX.sub("", path)}))


def is_template(path: str) -> bool:
    """Return whether ``path`` is a template such as .env.example, which names secrets without giving their values."""
    return bool(_TEMPLATE_NAME.search(path))


def is_binary_key(header: bytes) -> bool:
    return bool(_DER_KEY.match(header))


def has_embedded_key(text: str) -> bool:
    """Return whether ``text`` contains a private key, regardless of the surrounding format."""
    return bool(("PRIVATE KEY" in text and _KEY_WITH_BODY.search(text)) or _AGE_KEY.search(text))


def has_private_key(name: str, text: str) -> bool:
    name, text = name.lower(), text.strip()
    is_key_file = name.endswith(_KEY_FILE_SUFFIXES) or text.startswith("----")
    if has_embedded_key(text) or (is_key_file and re.search(_PEM_HEADER, text)):
        return True
    if name.endswith(".key") and "pub" not in name.rpartition("/")[2] and re.fullmatch(r"[\w+/=-]{32,}", text):
        return True
    if text.startswith("{"):
        return any(f'"{marker}"' in text and re.search(pattern, text) for marker, pattern in _JSON_KEYS)
    return bool(_PUTTY_OR_AGE_KEY.match(text))
