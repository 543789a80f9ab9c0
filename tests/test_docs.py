"""The manual's examples run, its links lead somewhere, and its API page is whole."""

import doctest
import inspect
import re
from pathlib import Path

import matplotlib
import pytest

import jaxssl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    page.name: re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S) for page in PAGES
}
SLOW = ["graphs.md", "mathematics.md", "sweeps.md"]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=pytest.mark.slow if page in SLOW else ())
        for page, code in EXAMPLES.items()
        if code
    ],
)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLES[page]:
        exec(compile(example, page, "exec"), namespace)
    assert len(namespace) > 2


def test_links_lead_to_files():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


PUBLIC = {name: getattr(jaxssl, name) for name in jaxssl.__all__}
for package in PUBLIC.pop("datasets"), PUBLIC.pop("plots"):
    PUBLIC |= {
        f"{package.__name__}.{name}": each for name, each in inspect.getmembers(package, inspect.isfunction)
    }


@pytest.mark.parametrize("value", PUBLIC.values(), ids=PUBLIC)
def test_help_lists_every_parameter_and_has_an_example(value):
    assert doctest.DocTestParser().get_examples(value.__doc__)
    if not (isinstance(value, type) and issubclass(value, Exception | jaxssl.Status)):
        signature = inspect.signature(value)
        described = re.findall(r"^ +\**(\w+): ", value.__doc__, re.M)
        assert set(signature.parameters) <= set(described)
        assert not hasattr(value, "fit") or len(str(signature)) < 350


def test_the_api_page_names_every_export():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in jaxssl.__all__ if not re.search(rf"`{name}\b", text)] == []
