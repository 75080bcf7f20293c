"""A MkDocs hook that makes the root's CHANGELOG.md a page of the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

PAGE = "maintainers/changelog.md"


def on_files(files, config):
    text = Path(config.config_file_path).with_name("CHANGELOG.md").read_text(encoding="utf-8")
    files.append(File.generated(config, PAGE, content=text.replace("](docs/", "](../")))
    return files


def on_page_markdown(markdown, **_):
    """Point links to the file, which lies one folder above the site's pages, at that page."""
    return re.sub(r"\]\(((?:\.\./)*)\.\./CHANGELOG\.md", rf"](\1{PAGE}", markdown)
