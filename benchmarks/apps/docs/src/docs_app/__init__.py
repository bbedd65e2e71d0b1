"""Builds a small site with mkdocs-material, whose wheel has over ten thousand small files."""

import tempfile
from pathlib import Path

from mkdocs.commands.build import build
from mkdocs.config import load_config


def main() -> None:
    with tempfile.TemporaryDirectory() as site:
        config = load_config(str(Path(__file__).with_name("mkdocs.yml")), site_dir=site)
        config.plugins.on_startup(command="build", dirty=False)
        build(config)
        config.plugins.on_shutdown()
        print(*sorted(page.relative_to(site) for page in Path(site).rglob("*.html")))
