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
# What each page's text leads its reader to expect, once its examples have run.
CLAIMS = {
    "README.md": "by_seed.shape == (4, 178, 3) and slope != 0 and np.mean(model.transduction_ != y) < 0.1",
    "auto.md": "(known >= 0).sum() == 20 and np.mean(model.transduction_ != y) < 0.1",
    "datasets.md": "X.shape == (178, 13) and len(names) == 13",
    "files.md": "model.score(X, y) > 0.9 and result['ok'].all()",
    "functions.md": "errors.shape == (3, 2) and errors.max() < 0.3",
    "graphs.md": "np.mean(auto.transduction_ != kinds) < 0.1 and result['ok'].all()",
    "mathematics.md": "np.mean((low <= X[:, 0]) & (X[:, 0] <= high)) > 0.8",
    "metrics.md": "pipeline.score(X, y) > 0.8",
    "quantities.md": "np.mean((low <= price) & (price <= high)) > 0.8",
    "rivals.md": "jaxssl.select_best(result)['unlabeled_error'].mean() < 0.15",
    "scale.md": "model.score(X, y) > 0.9 and jaxssl.load_sweep('elm.nc').equals(result)",
    "sweeps.md": "elm['test_error'].dims == ('per_class', 'split', 'C') and best['test_error'].mean() < 0.25",
    "tables.md": "np.mean(model.transduction_ == np.resize(['apple', 'pear'], 48)) > 0.9",
}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow, pytest.mark.contract] if page != "README.md" else ())
        for page, code in EXAMPLES.items()
        if code
    ],
)
def test_examples_do_what_their_page_says(page, tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLES[page]:
        exec(compile(example, page, "exec"), namespace)
    assert eval(CLAIMS[page], namespace)
    assert not re.search(r"\b(nan|inf)\b", capsys.readouterr().out)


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
