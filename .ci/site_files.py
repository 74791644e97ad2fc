"""MkDocs hooks. The site has the repository's layout, so the same relative links work in both."""

import runpy
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
LINKED = (
    "README.md",
    "LICENSE",
    "docs/*.md",
    "docs/*.png",
    "docs/*.gif",
    "notebooks/**/[0-9a-z]*.ipynb",
    "rlnb/algorithms/*.*",
    "rlnb/vec/recipe.py",
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    theirs = [file for file in files if file.src_dir != config.docs_dir]
    paths = [path.relative_to(ROOT).as_posix() for pattern in LINKED for path in ROOT.glob(pattern)]
    ours = {path: File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths}
    ours["docs/api.md"].content_string = runpy.run_path(str(ROOT / ".ci" / "api.py"))["reference"](in_full=True)
    return Files([*theirs, *ours.values()])
