"""Write the files that later releases must still open: python tests/write_saved_files.py

Run it once for each new format version. The folders of released versions never change.
"""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, is_regressor

import jaxssl
from jaxssl.cli import main
from jaxssl.files.archive import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"
CLASSES = np.arange(24) % 2
X = np.round(np.sin(np.arange(72).reshape(24, 3) ** 2) + 2 * CLASSES[:, None], 3)
NOTES = ["not for me", "I like it", "too dear", "a fine thing"]
LABELED = np.arange(24) < 8


def estimator_classes():
    exported = [getattr(jaxssl, name) for name in jaxssl.__all__]
    return [
        each
        for each in exported
        if isinstance(each, type) and issubclass(each, BaseEstimator) and hasattr(each, "method")
    ]


def outputs(model):
    method = next(
        name
        for name in ("predict_proba", "decision_function", "transform", "predict")
        if hasattr(model, name)
    )
    return getattr(model, method)(X[-4:])


def label(folder, table, output, model, *options):
    paths = [str(folder / table), f"--output={folder / output}", f"--save={folder / model}"]
    assert main(["label", *paths, "--target=kind", *options]) == 0


def write(folder):
    expected = {}
    for cls in estimator_classes():
        model = cls(**{field.name: 8 for field in dataclasses.fields(cls) if field.name == "n_hidden"})
        y = np.where(LABELED, X[:, 0], np.nan) if is_regressor(model) else np.where(LABELED, CLASSES, -1)
        # Sparse rows, and more units than labels, leave records of their own in a model.
        rows = scipy.sparse.csr_array(X) if cls is jaxssl.Poisson else X
        model.set_params(**{"n_hidden": 100} if cls is jaxssl.ELMRegressor else {})
        jaxssl.save(model.fit(rows, y), folder / f"{cls.__name__}.npz")
        expected[cls.__name__] = outputs(model).tolist()
    tags = np.where(LABELED[:, None], np.column_stack([CLASSES, X[:, 0] > 1, 1 - CLASSES]), -1)
    edges = (CLASSES[:, None] == CLASSES) & (np.add.outer(range(24), range(24)) % 3 == 0)
    for name, model in {
        "tags": jaxssl.SSELMClassifier(n_hidden=8).fit(X, tags),
        "graph": jaxssl.SSELMClassifier(n_hidden=8).fit(X, np.where(LABELED, CLASSES, -1), graph=edges),
    }.items():
        jaxssl.save(model, folder / f"{name}.npz")
        expected[name] = outputs(model).tolist()
    (folder / "outputs.json").write_text(json.dumps(expected))

    rows = [
        f"{x[0]},{x[1]},{'uv'[c]},{['no', 'yes'][c] * int(known)}\n"
        for x, c, known in zip(X, CLASSES, LABELED, strict=True)
    ]
    (folder / "table.csv").write_text("a,b,c,kind\n" + "".join(rows))
    label(folder, "table.csv", "labeled.csv", "table.model")
    notes = [f"2024-03-{day + 1:02},{NOTES[day % 4]},{row}" for day, row in enumerate(rows)]
    (folder / "notes.csv").write_text("day,note,a,b,c,kind\n" + "".join(notes))
    label(folder, "notes.csv", "words.csv", "words.model", "--text=note", "--text-model=tfidf")
    label(folder, "notes.csv", "sentences.csv", "sentences.model", "--text=note")

    splits = jaxssl.few_label_splits(CLASSES, per_class=2, n_splits=2)
    result = jaxssl.sweep(
        jaxssl.ELMClassifier(n_hidden=8), X, CLASSES, splits, {"C": [0.1, 10.0]}, progress=False
    )
    for name in ("sweep.nc", "sweep.csv"):
        jaxssl.save_sweep(result, folder / name)


if __name__ == "__main__":
    folder = SAVED / f"format{FORMAT_VERSION}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    write(folder)
