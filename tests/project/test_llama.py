"""The Llama example matches torch, and has torch compute nothing."""

import importlib
import sys

import pytest
from toolchain import ROOT

torch = pytest.importorskip("torch")

ALLOCATIONS_AND_VIEWS = """
    alias as_strided chunk detach empty empty_like empty_strided expand mT narrow new_empty
    new_empty_strided permute reshape _reshape_alias resolve_conj resolve_neg select slice split
    split_with_sizes squeeze t to to_dense transpose unflatten unsqueeze view view_as
"""


@pytest.fixture
def example(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT), *sys.path])
    return importlib.import_module("examples.llama.__main__")


@pytest.mark.thorough
def test_it_matches_torch(example, capsys):
    example.main()
    assert capsys.readouterr().out.count("match torch") == 2


@pytest.mark.thorough
def test_torch_only_allocates_and_makes_views(example, sim):
    ours, _ = example.make_models(example.TINY, "cpu")
    trainer = example.Trainer(ours, 1e-3)
    tokens, targets = torch.randint(example.TINY.vocabulary, (2, 2, 20))
    cache, lengths = example.empty_cache(ours.config, 2, ours.weights.head), torch.full((2,), 21)
    latest, lengths = tokens[:, 0].clone(), lengths.int()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        ours.prefill(tokens, cache)
        ours.decode(latest, cache, lengths)
        trainer.step(tokens, targets)
    names = {event.name[6:] for event in profile.events() if event.name.startswith("aten::")}
    assert "view" in names
    assert not names - set(ALLOCATIONS_AND_VIEWS.split())
