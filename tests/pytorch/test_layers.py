"""The common layers of torch.nn against eager: results, gradients, buffers and the random stream."""

import copy
import io
import pickle
from functools import partial

import pytest
import torch
from torch import nn

import bytelift
from tests.pytorch.comparing import assert_close, compiled_pieces, graphs_of, sample, with_gradients

ROWS, SEQUENCE, IMAGE = (4, 8), (3, 4, 8), (2, 4, 6, 6)
LAYERS = {
    ROWS: """
        Linear(8,5) Identity() Flatten(0) Unflatten(1,(2,4)) ReLU() ReLU6() LeakyReLU() PReLU() ELU() SELU()
        CELU() GELU() SiLU() Mish() Sigmoid() Tanh() Softplus() Softsign() Hardtanh() Hardswish()
        Hardsigmoid() GLU() LogSigmoid() Softmax(1) LogSoftmax(1) Threshold(0.1,2) RReLU() Dropout(0.3)
        AlphaDropout() BatchNorm1d(8) LayerNorm(8) RMSNorm(8) RNNCell(8,4) GRUCell(8,4) LSTMCell(8,4)
    """,
    SEQUENCE: """
        Conv1d(4,2,3) ConvTranspose1d(4,2,3) MaxPool1d(2) AvgPool1d(2) InstanceNorm1d(4) RNN(8,4) GRU(8,4)
        LSTM(8,4,2,dropout=0.5) TransformerEncoderLayer(8,2,16)
    """,
    IMAGE: """
        Conv2d(4,3,3,padding=1) Conv2d(4,4,3,groups=2,padding=1,padding_mode="reflect")
        ConvTranspose2d(4,2,2) Conv3d(2,2,2) MaxPool2d(2) AvgPool2d(2) AdaptiveAvgPool2d(1)
        AdaptiveMaxPool2d(2) BatchNorm2d(4) GroupNorm(2,4) InstanceNorm2d(4,affine=True)
        LocalResponseNorm(2) Dropout2d() Upsample(scale_factor=2) PixelShuffle(2) ZeroPad2d(1)
        ReflectionPad2d(1) Unfold(2)
    """,
}
PAIRED = (
    "MSELoss() L1Loss() SmoothL1Loss() HuberLoss() BCEWithLogitsLoss() CosineSimilarity() Bilinear(8,8,2)"
)
CLASSES = torch.tensor([1, 0, 7, 2])
CASES = {text: (sample(*shape, grad=True),) for shape, texts in LAYERS.items() for text in texts.split()}
CASES |= {text: (sample(*ROWS, grad=True), sample(*ROWS, seed=1)) for text in PAIRED.split()}
CASES |= {text: (sample(*ROWS, grad=True), CLASSES) for text in ("CrossEntropyLoss()", "NLLLoss()")}
CASES |= {"Embedding(8,3)": (CLASSES,), "EmbeddingBag(8,3)": (CLASSES[None],)}
CASES["MultiheadAttention(8,2,dropout=0.2)"] = (sample(*SEQUENCE, grad=True),) * 3
CASES["TransformerDecoderLayer(8,2,16)"] = (sample(*SEQUENCE, grad=True),) * 2


class Around(nn.Module):
    """Gives the layer neighbours to be fused with."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, *others):
        y = self.layer(x * 1, *others)
        return (y[0] if isinstance(y, tuple) else y) * 2 + 1, y


def observe(module, args):
    seen = [with_gradients(module.train(), args, list(module.parameters()))]
    with torch.no_grad():
        seen.append(with_gradients(module.eval(), args))
    return seen, copy.deepcopy(module.state_dict())


@pytest.mark.parametrize("text", CASES)
def test_layer(text):
    plain = Around(eval(text, vars(nn)))
    # A class of its own, so that the layers do not use up one function's versions.
    plain.__class__ = type("Around", (Around,), {"forward": lambda self, *args: Around.forward(self, *args)})
    type(plain).forward.__code__ = type(plain).forward.__code__.replace()
    jitted = bytelift.jit(copy.deepcopy(plain))
    assert_close(observe(plain, CASES[text]), observe(jitted, CASES[text]))
    assert graphs_of(jitted)


def small_network():
    return nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Dropout(), nn.Linear(8, 2)).eval()


def test_a_jitted_module_is_the_same_module():
    plain, x, calls = small_network(), sample(*ROWS), []
    jitted = bytelift.jit(plain)
    assert isinstance(jitted, nn.Sequential)
    assert repr(jitted) == repr(plain)
    assert list(jitted.state_dict()) == list(plain.state_dict())
    assert all(one is other for one, other in zip(jitted.parameters(), plain.parameters(), strict=True))
    assert "forward" not in vars(plain)
    with torch.no_grad():
        assert_close(plain(x), jitted(x))
    assert compiled_pieces(jitted) == 1
    jitted.train().double().register_forward_hook(lambda *_: calls.append(1))
    assert plain.training
    assert jitted(x.double()).dtype == plain(x.double()).dtype == torch.float64
    assert len(calls) == 2


def saved_and_loaded(module):
    torch.save(module, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, saved_and_loaded, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_is_jitted_and_has_weights_of_its_own(duplicate):
    jitted, x = bytelift.jit(small_network()), sample(*ROWS)
    expected = jitted(x)
    twin = duplicate(jitted)
    jitted[0].weight.data.zero_()
    assert_close(expected, twin(x))
    assert graphs_of(twin)


def test_jit_on_forward_in_the_class():
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))

        @bytelift.jit
        def forward(self, x):
            for layer in self.layers:
                x = layer(x).relu() * 0.5
            return x

    module, x = Scaled(), sample(*ROWS)
    expected = x
    with torch.no_grad():
        for layer in module.layers:
            expected = layer(expected).relu() * 0.5
        assert_close(expected, copy.deepcopy(module)(x))
    assert compiled_pieces(module) == 1


def test_one_function_gets_a_version_for_each_model_and_mode():
    models = [
        small_network(),
        nn.Sequential(nn.Linear(8, 3), nn.Sigmoid()),
        nn.Sequential(nn.ReLU(), nn.Tanh()),
    ]
    jitted, x = bytelift.jit(lambda model, x: model(x) * 2), sample(*ROWS, grad=True)
    for model in models * 3:
        for training in (False, True):
            model.train(training)
            assert_close(
                with_gradients(lambda x, model=model: model(x) * 2, (x,)),
                with_gradients(partial(jitted, model), (x,)),
            )
    assert [region.entries for region in bytelift.explain(jitted).regions] == [3] * 6
