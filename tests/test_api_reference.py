"""The API reference and the type stub say what the code does."""

import re
import runpy
from pathlib import Path

import pytest

import rlnb

ROOT = Path(__file__).parent.parent
API = runpy.run_path(str(ROOT / ".ci" / "api.py"))


@pytest.mark.parametrize("path", API["FILES"])
def test_the_file_is_up_to_date(path):
    assert (ROOT / path).read_text(encoding="utf-8") == API["FILES"][path](), "Run: python .ci/api.py"


def test_the_reference_has_every_public_name_once():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"\*\*`(\w+)`\*\*", page)) == sorted(rlnb.__all__)


def test_the_stub_gives_the_very_objects_that_the_package_does():
    names = {}
    exec((ROOT / "rlnb" / "__init__.pyi").read_text(encoding="utf-8"), names)
    del names["__builtins__"]
    assert names.keys() == {*rlnb.__all__, "__version__"}
    assert [name for name, thing in names.items() if thing is not getattr(rlnb, name)] == []


def test_arguments_are_shown_as_they_are_written():
    def function(self, a: int, b="x", *, c=dict, d=None, **rest): ...

    assert API["arguments"](function) == '(a, b="x", *, c=dict, d=None, **rest)'
    assert API["arguments"](lambda *a, b=0.5: None) == "(*a, b=0.5)"
