"""What a fused piece must not change: autograd's graph, identities, errors, warnings and lifetimes."""

import gc
import os
import signal
import subprocess
import sys
import threading
import warnings
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import bytelift
from tests.pytorch.comparing import assert_close, breaks_of, check, compiled_pieces, graphs_of, sample


def chain(x):
    """Long enough to be worth a node of its own."""
    return ((x * 2 + 1).tanh() * 3 - x).sigmoid() * 0.5 + 1


def both(function, observe):
    """`observe` sees the same with the function as it is and jitted."""
    jitted = bytelift.jit(function)
    assert_close(observe(function), observe(jitted))
    return jitted


def test_a_result_that_feeds_another_stays_on_the_way():
    def function(x):
        y = chain(x)
        return y, chain(y)

    def observe(f):
        x, seen = sample(20, grad=True), []
        y, z = f(x)
        y.register_hook(lambda gradient: seen.append(gradient.clone()))
        return torch.autograd.grad(z.sum(), (y, x)), seen, type(z.grad_fn).__name__

    assert compiled_pieces(both(function, observe))


def test_independent_results_go_backward_one_after_the_other():
    def observe(f):
        x, y, mask = (sample(20, grad=True, seed=seed) for seed in range(3))
        gate = mask.exp()
        first, second = f(x, y, gate)
        first.sum().backward()
        assert y.grad is mask.grad is None
        second.sum().backward()
        gate.sum().backward()
        with pytest.raises(RuntimeError, match="a second time"):
            second.sum().backward()
        return x.grad, y.grad, mask.grad

    assert compiled_pieces(both(lambda x, y, gate: (chain(x) * (gate > 1), chain(y)), observe))


def test_changing_a_saved_tensor_raises_only_where_it_does_in_eager():
    def observe(f):
        x, w = sample(20, grad=True), sample(20, seed=1)
        f(x, w).add_(1).sum().backward()
        y = f(x, w)
        w.add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()
        return x.grad

    assert compiled_pieces(both(lambda x, w: chain(x * w), observe))


def test_views_and_identities():
    weight = nn.Parameter(sample(4, 5))

    def function(x):
        y = chain(x)
        y += 1
        return y, y.T[1:], x.contiguous(), weight.float(), isinstance(weight.float(), nn.Parameter)

    x = sample(4, 5)
    y, view, same, parameter, is_parameter = (jitted := bytelift.jit(function))(x)
    assert (view._base, view.stride(), view.storage_offset()) == (y, (1, 5), 1)
    assert (same, parameter, is_parameter) == (x, weight, True)
    assert y.resize_(100).numel() == 100
    assert compiled_pieces(jitted)


def test_an_error_in_the_middle_of_a_stretch_is_raised_at_its_line():
    def function(count, x, y):
        count += 1
        noise = torch.rand(3)
        z = x * 2
        return z + y + noise

    jitted, count = check(function, torch.zeros(1), sample(3), sample(3)), torch.zeros(1)
    torch.manual_seed(1)
    with pytest.raises(RuntimeError, match="must match the size") as caught:
        jitted(count, sample(3), sample(4))
    assert caught.traceback[-1].lineno + 1 == function.__code__.co_firstlineno + 4
    following = torch.rand(3)
    torch.manual_seed(1)
    assert count == 1
    assert torch.equal(following, torch.rand(2, 3)[1])


def test_a_warning_for_some_shapes_keeps_its_line():
    def function(x, y):
        return F.mse_loss(x * 2, y + 1)

    def observe(f):
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            results = [f(sample(4, 1), sample(*shape)) for shape in [(4, 1), (4,), (4, 1), (4,)]]
        assert len(seen) == 2
        return results, [(each.filename, each.lineno, str(each.message)) for each in seen]

    assert compiled_pieces(both(function, observe))


def test_numbers_of_every_kind():
    def function(x, counts, scale, steps):
        for step in range(steps):
            x = x * scale + step - np.float64(0.5) * x[step % 3] / np.sqrt(scale)
            counts = counts * 2 + step
            x = x.clamp(max=scale * 4)
        return x, counts, x.sum() * scale, counts / steps, (x.half() * scale).float()

    assert compiled_pieces(check(function, sample(3, 4, grad=True), torch.arange(4), 0.7, 5))


def test_a_loop_body_is_compiled_once_and_has_no_break():
    def function(x, limit):
        log = []
        while x.norm() > limit:
            x = torch.tanh(x) * 0.7
            log.append(x.abs().max().item())
        return x, len(log)

    jitted = check(function, sample(30), 1e-3)
    assert_close(function(sample(30) * 9, 1e-9), jitted(sample(30) * 9, 1e-9))
    assert (compiled_pieces(jitted), breaks_of(jitted)) == (2, [])


def test_new_sizes_are_compiled_for_once():
    layer = nn.Linear(8, 4)

    def function(x):
        return layer(x).softmax(-1).mean(0) * 2

    jitted = bytelift.jit(function)
    with torch.no_grad():
        for rows in [5, 7, 9, 20, 33, 6] * 3:
            assert_close(function(sample(rows, 8)), jitted(sample(rows, 8)))
    assert compiled_pieces(jitted) == 2


def test_modes_of_the_thread():
    def observe(f):
        x, seen = torch.arange(6), [f(torch.arange(6))]
        torch.set_default_dtype(torch.float64)
        try:
            seen.append(f(x))
        finally:
            torch.set_default_dtype(torch.float32)
        with torch.device("meta"):
            seen.append(f(x)[1].is_meta)
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.make_dual(x.float(), torch.ones(6))
            seen.append(tuple(torch.autograd.forward_ad.unpack_dual(f(dual)[0])))
        return seen, f(torch.complex(x.float(), x.float()).conj().imag), f(x)

    assert compiled_pieces(both(lambda x: (chain(x / 2), torch.ones(2)), observe))


@pytest.mark.parametrize("reentrant", [True, False])
def test_under_checkpointing(reentrant):
    from torch.utils.checkpoint import checkpoint

    def observe(f):
        x = sample(20, grad=True)
        f(x)
        checkpoint(f, x, use_reentrant=reentrant).sum().backward()
        return x.grad

    assert compiled_pieces(both(chain, observe))


def test_transforms_are_captured_in_the_graph():
    def loss(w, x):
        return (x @ w).tanh().square().sum()

    def per_row(w, rows):
        return torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))(w, rows).mean(0)

    jitted = check(per_row, sample(5, 3), sample(7, 5))
    assert (len(graphs_of(jitted)), compiled_pieces(jitted), breaks_of(jitted)) == (1, 1, [])


def test_a_callee_that_breaks_is_compiled_on_its_own(capsys):
    class Talkative(nn.Module):
        def forward(self, x, **options):
            print(len(options))
            return chain(x)

    module = Talkative()
    module.register_forward_pre_hook(lambda *_: None)
    jitted = bytelift.jit(lambda x, options: module(x, **options))
    assert_close(chain(sample(9)), jitted(sample(9), {"unused": 1}))
    assert capsys.readouterr().out == "1\n"
    assert compiled_pieces(jitted)


def test_no_tensor_outlives_its_call():
    def function(x):
        for _ in range(3):
            x = chain(x)
        return x

    jitted = bytelift.jit(function)
    gc.disable()
    try:
        for _ in range(3):
            x = sample(9, grad=True)
            y = jitted(x)
            y.sum().backward()
            references = weakref.ref(x), weakref.ref(y)
            del x, y
            assert [each() for each in references] == [None, None]
    finally:
        gc.enable()
    assert compiled_pieces(jitted)


def test_an_error_from_a_signal_handler_is_not_swallowed():
    def spin(x):
        try:
            while True:
                x = torch.linalg.inv(x) * 1.0
        except TimeoutError:
            return "stopped"

    def handler(number, frame):
        raise TimeoutError

    jitted, previous = bytelift.jit(spin), signal.signal(signal.SIGVTALRM, handler)
    try:
        for seconds in (1.5, 0.02, 0.021, 0.022, 0.023):
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            assert jitted(torch.eye(20)) == "stopped"
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert graphs_of(jitted)


def test_threads_call_at_once_in_modes_of_their_own():
    jitted, x, failures = bytelift.jit(chain), sample(300, 300, grad=True), []

    def work(wants_grad):
        with torch.set_grad_enabled(wants_grad):
            results = [jitted(x) for _ in range(20)]
        failures.extend(
            y for y in results if y.requires_grad != wants_grad or not torch.allclose(y, chain(x))
        )

    threads = [threading.Thread(target=work, args=(number % 2 == 0,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures
    assert compiled_pieces(jitted)


def test_neither_dynamo_nor_a_c_compiler_is_needed():
    script = """if True:
        import sys, bytelift
        bytelift.jit(lambda n: sum(range(n)))(1000)
        assert "torch" not in sys.modules
        import torch
        f = bytelift.jit(lambda x: ((x * 2 + 1).tanh() * x - 3).sigmoid().sum())
        f(torch.ones(9, requires_grad=True)).backward()
        assert bytelift.explain(f).graphs[0].meta["compiled"] == 2
        assert "torch._dynamo" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True, env={**os.environ, "PATH": ""})


def test_an_unknown_version_of_pytorch_costs_one_warning_and_leaves_numpy_compiled():
    script = """if True:
        import numpy, pytest, torch, bytelift
        del torch._C._storage_id, torch._C._is_tracing
        on_arrays, on_tensors = bytelift.jit(lambda x: x * 2 + 1), bytelift.jit(lambda x: x * 2 + 1)
        on_arrays(numpy.ones(9))
        assert bytelift.explain(on_arrays).regions
        with pytest.warns(bytelift.CompilerWarning, match="does not support PyTorch"):
            assert on_tensors(torch.ones(())) == 3
    """
    subprocess.run([sys.executable, "-c", script], check=True, env={**os.environ, "BYTELIFT_DEBUG": "0"})
