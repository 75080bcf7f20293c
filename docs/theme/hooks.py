"""MkDocs hooks that adapt Markdown written for the repository to the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

PAGE = "maintainers/changelog.md"


def on_files(files, config):
    """Make the root's CHANGELOG.md a page."""
    text = Path(config.config_file_path).with_name("CHANGELOG.md").read_text(encoding="utf-8")
    files.append(File.generated(config, PAGE, content=text.replace("](docs/", "](../")))
    return files


def on_page_markdown(markdown, **_):
    """Point links to CHANGELOG.md at its page, and show doctest's empty lines as empty."""
    markdown = markdown.replace("\n<BLANKLINE>", "\n")
    return re.sub(r"\]\(((?:\.\./)*)\.\./CHANGELOG\.md", rf"](\1{PAGE}", markdown)
