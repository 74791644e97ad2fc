"""Loading a widget's JavaScript and CSS from the files beside its Python module."""

import re
from functools import cache
from pathlib import Path

_HERE = Path(__file__).resolve().parent
_IMPORT = re.compile(r'^import [^;]*? from "(\.[\w./]+)";$', re.MULTILINE)


def load_js(module_file: str) -> str:
    """The `.js` file with the same name as this Python file, preceded by the files that it imports.

    anywidget sends a single module to the browser, and there is no build step, so the files are concatenated. Their
    top-level names must therefore be distinct.
    """
    files = dict.fromkeys(_with_imports(Path(module_file).resolve().with_suffix(".js")))
    vendor = [_read(_HERE / "vendor" / "uPlot.iife.min.js")] if _HERE / "charts.js" in files else []
    return "\n".join([*vendor, *(_IMPORT.sub("", _read(file)) for file in files)])


def load_css(module_file: str) -> str:
    """The `.css` file with the same name as this Python file, preceded by the styles that all widgets share."""
    files = _HERE / "vendor" / "uPlot.min.css", _HERE / "base.css", Path(module_file).with_suffix(".css")
    return "\n".join(map(_read, files))


def _with_imports(file: Path) -> list[Path]:
    imported = [(file.parent / name).resolve() for name in _IMPORT.findall(_read(file))]
    return [*(each for path in imported for each in _with_imports(path)), file]


@cache
def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8")
