import importlib.util
import json

import pytest
from typer.testing import CliRunner

from gate.cli.main import app
from tests.support.needs import missing


def require(*packages):
    if not all(map(importlib.util.find_spec, packages)):
        missing(f"{' and '.join(packages)}: make test-models")


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(it) + "\n" for it in rows))
    return path


@pytest.fixture
def feedback(monkeypatch):
    monkeypatch.delenv("GATE_BOOTSTRAP", raising=False)

    def invoke(*arguments):
        return CliRunner().invoke(app, ["feedback", *map(str, arguments)], catch_exceptions=False)

    return invoke


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Folders of real architectures and tokenizers, with few and random weights."""
    require("torch", "transformers")
    import torch
    import transformers as hf

    torch.set_num_threads(1)
    torch.manual_seed(0)
    causal = hf.GPT2Config(n_embd=16, n_layer=2, n_head=2, n_positions=64, initializer_range=0.5)
    seq2seq = hf.T5Config(d_model=16, d_kv=8, d_ff=32, num_layers=2, num_heads=2, decoder_start_token_id=0)
    folders = {}
    for kind, model, tokenizer in (
        ("causal", hf.GPT2LMHeadModel(causal), "distilbert/distilgpt2"),
        ("seq2seq", hf.T5ForConditionalGeneration(seq2seq), "google/flan-t5-small"),
    ):
        folders[kind] = str(tmp_path_factory.mktemp(kind))
        model.save_pretrained(folders[kind])
        hf.AutoTokenizer.from_pretrained(tokenizer, model_max_length=64).save_pretrained(folders[kind])
    return folders
