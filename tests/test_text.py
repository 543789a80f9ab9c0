"""Columns of text, with the pretrained model and without it."""

import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import jaxssl
from jaxssl import TableEncoder
from jaxssl.frames import sentences
from jaxssl.frames.sentences import DEFAULT_MODEL, SentenceModel

TEXTS = [
    "My card was charged twice",
    "I was billed two times for one payment",
    "The parcel has not arrived yet",
    "Still waiting for my delivery to come",
]
FRAME = pd.DataFrame({"message": TEXTS})


@pytest.fixture(scope="module")
def folder():
    """The default model's place in the hub's cache."""
    try:
        model = SentenceModel.find(DEFAULT_MODEL)
    except (OSError, ValueError) as error:
        pytest.skip(f"needs the pretrained model: {error}")
    return sentences._fetch(model.source, model.revision)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (TEXTS, "text"),
        (["我的卡被扣了两次款", "包裹还没有送到我家", "请问怎么申请退款呢"], "text"),
        ([f"Please call me back about order {n}" for n in range(20)] * 9, "text"),
        (["Bank transfer (automatic)", "Credit card (automatic)", "Paid by check"] * 9, "category"),
        (["Ann Lee", "Bo Chan", "Cy Fox"], None),
        (["ab12-cd34-ef56", "ba21-dc43-fe65", "aa11-bb22-cc33"], None),
    ],
)
def test_text_is_told_from_categories_and_ids(values, kind):
    frame = pd.DataFrame({"a": values, "b": np.sin(range(len(values)))})
    assert TableEncoder(text_model="tfidf").fit(frame).kinds_.get("a") == kind


def test_without_the_extra_words_and_their_pieces_are_used(monkeypatch, tmp_path):
    for module in ("text", "sentences"):
        monkeypatch.setattr(f"jaxssl.frames.{module}.has_extra", lambda: False)
    with pytest.warns(UserWarning, match=r'22%.*52%.*pip install "\.\[text\]"'):
        jaxssl.save(encoder := TableEncoder().fit(FRAME), tmp_path / "model")
    new = [["parcels arriving"], ["chargd my cards"], ["???"], [None]]
    vectors = jaxssl.load(tmp_path / "model").transform(new)
    assert cdist(vectors, encoder.transform(FRAME))[:2].argmin(1).tolist() == [2, 0]
    assert np.isfinite(vectors).all()
    with pytest.raises(ValueError, match="needs the extra 'text'"):
        TableEncoder(text_model=DEFAULT_MODEL).fit(FRAME)


def test_texts_of_one_meaning_are_near_and_are_embedded_once(folder, monkeypatch, tmp_path):
    jaxssl.save(TableEncoder().fit(FRAME), tmp_path / "model")
    encoder = jaxssl.load(tmp_path / "model")
    assert encoder.codes_["message"].model[:2] == (DEFAULT_MODEL, folder.name)
    assert encoder.transform([["word " * 2000], ["\ud800"]]).shape == (2, 384)
    monkeypatch.delattr(sentences._Network, "_run")
    vectors = TableEncoder().fit_transform(FRAME)
    assert cdist(vectors, vectors).argsort(1)[:, 1].tolist() == [1, 0, 3, 2]


def test_a_model_in_a_folder_may_move_but_not_change(folder, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/onnx").symlink_to(folder / "onnx")
    shutil.copy(folder / "tokenizer.json", tmp_path / "a")
    jaxssl.save(TableEncoder(text_model=tmp_path / "a").fit(FRAME), tmp_path / "model")
    encoder = jaxssl.load(tmp_path / "model")
    expected = encoder.transform(FRAME)
    (tmp_path / "a").rename(tmp_path / "b")
    with pytest.raises(OSError, match=r"is missing.*text_model"):
        encoder.transform(FRAME)
    np.testing.assert_allclose(encoder.set_params(text_model=folder).transform(FRAME), expected, atol=1e-6)
    with (tmp_path / "b/tokenizer.json").open("a") as file:
        file.write("\n")
    with pytest.raises(ValueError, match="not the one that was used in the fit"):
        encoder.set_params(text_model=tmp_path / "b").transform(FRAME)


def test_a_fetch_is_announced_and_its_failure_names_the_way_out(monkeypatch, caplog):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "hf_hub_download", offline)
    with pytest.raises(OSError, match=r"Can't fetch the text model someone/absent.*folder"):
        TableEncoder(text_model="someone/absent").fit(FRAME)
    assert "Fetching the text model someone/absent" in caplog.text


@pytest.mark.parametrize(
    ("source", "revision"),
    [("https://host.invalid/a", "0" * 40), ("a/b", "../../c"), ("//host.invalid/share", None)],
)
def test_a_saved_model_names_only_the_hub_or_a_local_folder(source, revision, monkeypatch):
    monkeypatch.setattr(sentences, "has_extra", lambda: True)
    monkeypatch.delattr(sentences, "_fetch")
    monkeypatch.delattr(sentences, "_open")
    with pytest.raises(ValueError, match="not local, nor on the hub"):
        SentenceModel(source, revision, "").embed(TEXTS)


def test_a_text_leads_only_once_the_columns_are_standardized():
    words = np.random.default_rng(0).choice(
        [f"{a}{b}x" for a in "abcdefghij" for b in "klmnopqrst"], (100, 6)
    )
    frame = pd.DataFrame({"cents": 1e6 * np.sin(range(100)), "message": list(map(" ".join, words))})
    number, *text = TableEncoder(text_model="tfidf").fit_transform(frame).var(0)
    assert (number, sum(text), len(text)) == (pytest.approx(1), pytest.approx(0.3), 64)
    assert max(text) < 3 * min(text)


def test_telemetry_is_off_before_onnx_runtime_starts(monkeypatch, tmp_path):
    class Watcher:
        def find_spec(self, name, *_):
            if name == "onnxruntime":
                raise ImportError(f"telemetry: {os.environ.get('ORT_DISABLE_TELEMETRY')}")

    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
    monkeypatch.setattr(sys, "meta_path", [Watcher(), *sys.meta_path])
    with pytest.raises(ImportError, match="telemetry: 1"):
        sentences._Network(tmp_path)
