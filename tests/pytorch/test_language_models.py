"""The code of the `transformers` package, on small models with random weights."""

import pytest
import torch

import bytelift
from tests.oracle import fresh_compiler
from tests.pytorch.comparing import assert_close, graphs_of

pytestmark = pytest.mark.slow
TOKENS = torch.arange(1, 9)[None]


@pytest.fixture
def transformers():
    """In debug mode every line of its bookkeeping would be compiled too."""
    with fresh_compiler(debug=False), torch.no_grad():
        torch.manual_seed(0)
        yield pytest.importorskip("transformers")


def targets_of(jitted):
    return {node.target for graph in graphs_of(jitted) for node in graph.graph.nodes}


@pytest.mark.filterwarnings("error::bytelift.CompilerWarning")
def test_an_encoder(transformers):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=100, **sizes)).eval()
    jitted = bytelift.jit(model)
    for tokens in (TOKENS, TOKENS, TOKENS[:, :5].repeat(2, 1)):
        assert_close(model(tokens).to_tuple(), jitted(tokens).to_tuple())
    assert torch.nn.functional.scaled_dot_product_attention in targets_of(jitted)


@pytest.mark.filterwarnings("error::bytelift.CompilerWarning")
def test_a_decoder_under_generate(transformers):
    sizes = {
        "n_embd": 32,
        "n_layer": 2,
        "n_head": 2,
        "vocab_size": 100,
        "bos_token_id": 1,
        "eos_token_id": 99,
    }
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).eval()
    jitted, generated = bytelift.jit(model), []
    for each in (model, jitted):
        torch.manual_seed(1)
        generated.append(each.generate(TOKENS, max_new_tokens=6, do_sample=True, pad_token_id=0))
    assert torch.equal(*generated)
    assert torch.nn.functional.scaled_dot_product_attention in targets_of(jitted)
