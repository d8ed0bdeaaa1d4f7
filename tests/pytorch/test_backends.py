"""Backends of torch.compile, and the GPU."""

import shutil
import time

import pytest
import torch
from torch import fx, nn

import bytelift
from tests.pytorch.comparing import assert_close, check, graphs_of, sample

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def seen():
    """A backend that keeps the graphs which it is given."""

    class Keeping(list):
        def __call__(self, module, inputs):
            module(*inputs)
            self.append(module)
            return module.forward

    return Keeping()


def settle(x, rate):
    steps = 0
    while x.abs().max() > 0.01:
        x = torch.sin(x) * rate + (x - x.mean()) * 0.1
        rate *= 0.99
        steps += 1
    return x, steps


def test_a_callable_gets_each_graph_once(seen):
    check(settle, sample(40), 0.5, backend=seen)
    assert [type(each).__mro__[1] for each in seen] == [fx.GraphModule] * 2
    assert torch.sin in [node.target for node in seen[1].graph.nodes]


@pytest.mark.parametrize("reads_sizes", [False, True])
def test_new_batch_sizes_recompile_once(seen, reads_sizes, monkeypatch):
    monkeypatch.setattr(bytelift.settings.current, "debug", False)
    layer = nn.Linear(8, 4)

    def function(x):
        y = layer(x).relu()
        return y.reshape(x.shape[0], 2, 2).sum(1) / len(x) if reads_sizes else y.sum(1)

    jitted = bytelift.jit(function, backend=seen)
    for rows in [5, 7, 9, 20, 33, 6] * 4:
        assert_close(function(sample(rows, 8)), jitted(sample(rows, 8)))
    assert len(seen) == 2


def test_an_unknown_backend_is_an_error_that_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"no backend 'inducter'.*aot_eager.*inductor"):
        bytelift.jit(backend="inducter")
    with pytest.raises(TypeError, match="name or a callable"):
        bytelift.jit(settle, backend=3)


def test_a_backend_that_fails_costs_a_warning(monkeypatch):
    monkeypatch.setattr(bytelift.settings.current, "debug", False)
    jitted = bytelift.jit(lambda x: x.sin() * 2, backend=lambda module, inputs: 1 / 0)
    with pytest.warns(bytelift.CompilerWarning, match="ZeroDivisionError"):
        assert_close(sample(5).sin() * 2, jitted(sample(5)))


def test_explain_gives_graphs_that_run():
    jitted = check(lambda x, y: (x * y).cos(), sample(4), sample(4, seed=1))
    (graph,) = graphs_of(jitted)
    assert_close(((sample(4) ** 2).cos(),), graph(sample(4), sample(4)))


def test_explain_counts_the_time_of_the_backend():
    def slow(module, inputs):
        time.sleep(1.5)
        return module.forward

    jitted = check(lambda x: (x * x).cos(), sample(4), backend=slow)
    assert bytelift.explain(jitted).compile_seconds >= 1.5


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")
def test_inductor_on_the_cpu():
    def function(x):
        return (x.sin() * x).softmax(-1) / x.shape[0]

    jitted = check(function, sample(5, 8, grad=True), backend="inductor")
    for rows in (6, 7, 9):
        x = sample(rows, 8, grad=True)
        slopes = [torch.autograd.grad(f(x)[0, 0], x, create_graph=True)[0] for f in (function, jitted)]
        assert_close(*(torch.autograd.grad(each.square().sum(), x) for each in slopes))


@needs_gpu
def test_a_loop_on_the_gpu_is_replayed():
    def function(x, w):
        kept = []
        while x.abs().max() > 1e-9:
            x = torch.tanh(x @ w) * 0.5 + x * 0.1
            kept.append(x)
        return kept

    jitted = check(function, sample(8, 8).cuda(), sample(8, 8, seed=1).cuda() / 8)
    x, w = sample(8, 8, seed=2).cuda(), sample(8, 8, seed=3).cuda() / 8
    assert_close(function(x, w), jitted(x, w))


@needs_gpu
def test_training_on_the_gpu_draws_the_same_numbers():
    network = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Dropout(), nn.Linear(8, 2)).cuda()
    check(lambda x: network(x).square().mean(), sample(16, 8).cuda().requires_grad_())
