"""Each lowered operator against PyTorch's own, with its gradient, and special values."""

import gc
import math
import operator
import weakref

import pytest
import torch
import torch.nn.functional as F

import bytelift
from bytelift.backends.fx import native, programs, traces
from bytelift.backends.fx.lowerings.table import LOWERINGS
from tests.pytorch.comparing import assert_close, check, compiled_pieces, declined, graphs_of, sample

# x and y are 5 by 6, w is 6 by 6, v is a row, p is positive, and i holds indexes. A line is one function.
POINTWISE = """
x + y * 2 - v; torch.add(x, y, alpha=3) + torch.sub(x, y, alpha=2) + torch.rsub(x, y, alpha=2)
1 - x / p + 2 / p
torch.addcmul(x, y, v, value=2) + torch.addcdiv(x, y, p); torch.lerp(x, y, 0.3) + torch.lerp(x, y, p)
-x.abs() * y.sign(); p.sqrt() + p.rsqrt(); x.floor() + y.ceil() + x.trunc() + y.round()
torch.maximum(x, y) - torch.minimum(x, v)
x.clamp(-0.5, 0.5) + y.clamp(min=0) + y.clamp_max(0.2) + y.clamp_min(1)
torch.where(x > y, x, 0.0) + y.masked_fill(x < 0, 2.0)
x**2 + x**3 + p**0.5 + p**-1 + p**-2 + p**-0.5 + p**1.7 + 2**x
x.exp() + y.tanh() + x.sigmoid()
p.log() + x.sin() + y.cos() + p.log1p() + p.log2() + p.log10() + x.expm1() + x.exp2()
x.tanh().asin() + y.tanh().acos() + x.atan() + x.sinh() + y.cosh() + x.sigmoid().tan(); x.erf() + F.gelu(y)
x.relu() + F.leaky_relu(y) + F.hardtanh(x) + F.silu(y) + F.softplus(x) + F.gelu(x, approximate="tanh")
(x > 0) & (y <= 0) | (x == y) ^ ~(x != 0); x.logical_not().logical_and(x >= 1).logical_or(y < 0)
y.logical_xor(x.isnan())
(i // 2 + i % 3 + torch.div(i, 2, rounding_mode="floor") * 2).double() / 3; x.isinf().int() + i[:, None]
x.clone().fill_(2) + torch.zeros_like(y).copy_(v) + y.new_ones(6) + y.new_zeros(6) + torch.full_like(x, 3)
torch.ones(6) + torch.zeros(6) + torch.full((6,), 2.5) + torch.arange(6) * x + x.new_full((6,), 2)
torch.ones_like(x)
(x * 2).zero_() + y; x.T * 2 + y.T.contiguous(); (x * 2)[1:3, ::2] + y[0, :3]
"""
OTHERS = """
x.sum() + x.sum(0) + y.mean(1, keepdim=True) + y.mean(); x.max() + y.min() + x.amax(1)[:, None] + y.amin(0)
x.argmax(1) + y.argmin(1) + x.argmax() + i.cumsum(0)
(x > 0).any(1) & (y > -9).all(1) | (x > 9).any() | (y > 0).all()
x.max(1).values + y.min(1)[1]; x.norm() + y.norm(1, dim=0) + F.normalize(x); x.var(1) + y.std()
x.logsumexp(0) + y.softmax(1) + x.log_softmax(0); F.layer_norm(x, (6,), v, v * 2) + F.layer_norm(y, (6,))
F.batch_norm(x.detach(), v.detach(), p[0].detach(), v.detach(), v.detach()).relu()
F.mse_loss(x, y) + F.cross_entropy(x, i)
F.cross_entropy(x, i, reduction="none", ignore_index=2) + F.mse_loss(x, y, reduction="sum")
F.linear(x, w, v) @ w + w @ v + v @ v + torch.addmv(v, w, v); (x[None] @ y.T[None]).relu()
torch.cat([x, y * 2]) + torch.stack([v, v]).sum(0); F.embedding(i, w) + w[i]
F.elu(x) + F.logsigmoid(y) + F.softshrink(x) + x.logaddexp(y) + x.atan2(y) + x.hypot(y) + p**p
(x.detach() / 0).nan_to_num().sign() + F.elu(y * 2, inplace=True); (i - 3).div(2, rounding_mode="trunc")
F.smooth_l1_loss(x, y) + F.binary_cross_entropy_with_logits(x, p) + x.dist(y) + x.cumsum(1)
F.binary_cross_entropy(x.sigmoid(), y.detach().sigmoid()); torch.cdist(x.detach(), y.detach()) * 2
x.flip(1) + y.roll(2, 0) + v.repeat(5, 1) + x.tril() + y.triu(1); F.pad(p.detach(), (1, 0, 0, 1)) + 1
v.diag() + w.diag() + torch.eye(6) + w.detach().trace() + w.detach().prod(0); x[:, :3].cross(y[:, 3:], 1)
torch.linalg.inv(w + 9 * torch.eye(6)) + torch.linalg.solve(w.detach(), v.detach())
x.index_select(1, i).sum() + y.gather(1, i[:, None]) + x[:, i] + w[i, i]; x.new_empty(6).fill_(2) + v
w.index_add(0, i, x) + v.scatter_add(0, i, x[:, 0]) + v.scatter(0, i, 1.5)
setitem(z := x * 2, y > 0, 1.5) or setitem(z, 0, v) or z
torch.gru_cell(x, y, torch.cat([w, w, w]), torch.cat([w, w, -w]))
"""
LINES = (POINTWISE + OTHERS).strip().replace("\n\n", "\n").splitlines()
NAMES = {"torch": torch, "F": F, "setitem": operator.setitem}
SPECIAL = [
    0.0,
    -0.0,
    math.inf,
    -math.inf,
    math.nan,
    1e-30,
    1e-42,
    -1.0,
    1.0,
    -1e-6,
    0.3,
    -3.9,
    4.1,
    19.0,
    -88.0,
    88.7,
    89.0,
    -100.0,
    709.0,
]


def function_of(line):
    return eval(f"lambda x, y, w, v, p, i: ({line.replace(';', ',')},)", NAMES)


def operands(dtype, grad):
    shapes = (5, 6), (5, 6), (6, 6), (6,)
    tensors = [sample(*shape, dtype=dtype, grad=grad, seed=seed) for seed, shape in enumerate(shapes)]
    positive = sample(5, 6, dtype=dtype, seed=9).abs().add(0.1).requires_grad_(grad)
    return *tensors, positive, torch.tensor([1, 0, 2, 5, 2])


@pytest.fixture
def lowered(monkeypatch):
    """Compiles every piece, however small, and collects the lowerings that traces use."""
    used, add_step = set(), traces.Tracer.add_step

    def noting(tracer, step):
        used.add(traces.lowering_of(step))
        add_step(tracer, step)

    monkeypatch.setattr(traces.Tracer, "add_step", noting)
    monkeypatch.setattr(native, "pays", lambda piece: True)
    return used


def test_every_lowering(lowered, subtests):
    for number, line in enumerate(LINES):
        with subtests.test(line):
            dtype = torch.float64 if number % 3 == 0 and "erf" not in line else torch.float32
            jitted = check(function_of(line), *operands(dtype, grad=True))
            assert compiled_pieces(jitted)
            assert not declined(jitted)
    assert [name for name, lowering in LOWERINGS.items() if lowering not in lowered] == []


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_elementary_functions_to_a_few_units_in_the_last_place(lowered, dtype):
    def function(x):
        return x.exp(), x.tanh(), x.erf(), x.sigmoid(), x.expm1(), x.log(), x.log1p()

    x = torch.cat([torch.tensor(SPECIAL), torch.linspace(-6, 6, 20_001), sample(5000) * 40]).to(dtype)
    jitted, info = check(function, x), torch.finfo(dtype)
    assert compiled_pieces(jitted)
    for expected, actual in zip(function(x.double()), jitted(x), strict=True):
        torch.testing.assert_close(
            actual, expected.to(dtype), rtol=4 * info.eps, atol=info.tiny, equal_nan=True
        )


def test_special_values_pass_as_in_eager(lowered):
    def function(x, y):
        chosen = (
            x.relu(),
            x.clamp(0, 1),
            torch.maximum(x, y),
            x.sign(),
            F.leaky_relu(x),
            F.hardtanh(x),
            x**0.5,
        )
        return *chosen, x.softmax(1), x.logsumexp(1), x.argmax(1), x.amax(1), x.norm(dim=1), F.silu(x)

    x = torch.tensor(SPECIAL).repeat_interleave(2).view(-1, 2)
    assert compiled_pieces(check(function, torch.cat([x, x.view(2, -1).T]), torch.zeros(2)))


@pytest.mark.parametrize("row", [-1, 6])
def test_an_index_out_of_range_raises_as_in_eager(lowered, row):
    def function(rows, table):
        return F.embedding(rows, table) * 2 + 1

    jitted = check(function, torch.tensor([1, 2]), sample(6, 3))
    with pytest.raises(IndexError, match="index out of range in self") as caught:
        jitted(torch.tensor([1, row]), sample(6, 3))
    assert [entry.name for entry in caught.traceback][1:] == ["function", "embedding"]


@pytest.mark.parametrize("is_through_view", [False, True])
def test_a_tensor_that_comes_to_carry_gradients_by_a_write(lowered, is_through_view):
    def by_items(x):
        y = torch.zeros_like(x)
        y[0] = x[1] * x[2]
        y[1] = x[0] - x[2]
        return y

    def through_view(x):
        y = torch.ones(3, 3)
        y.T[1:].mul_(x * 2)
        return y

    assert compiled_pieces(check(through_view if is_through_view else by_items, sample(3, grad=True)))


def test_a_backward_pass_that_would_raise_is_no_fault_until_it_is_asked_for(lowered):
    def function(x):
        y = (x * 2).exp()
        y += 1
        return y

    jitted, x = bytelift.jit(function), sample(3, grad=True)
    assert_close(function(x), jitted(x))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        jitted(x).sum().backward()


def test_a_piece_that_saves_nothing_goes_backward_twice(lowered):
    jitted, x = bytelift.jit(lambda x: (-(x + x) - x).sum()), sample(3, grad=True)
    total = jitted(x)
    total.backward()
    total.backward()
    assert x.grad.tolist() == [-6, -6, -6]
    assert compiled_pieces(jitted)


def test_a_residual_added_in_place_is_freed(lowered):
    @bytelift.jit
    def function(h):
        h += (h * 2 + 1).tanh() * 3

    h = sample(3, grad=True) * 1
    function(h)
    assert graphs_of(function)
    reference = weakref.ref(h)
    del h
    gc.collect()
    assert reference() is None


def test_the_part_without_gradients_of_a_piece_that_does_not_pay():
    jitted = check(lambda x, y: x + (y * 2 + 1).exp().mean(), sample(3, grad=True), sample(3))
    assert compiled_pieces(jitted)


def test_an_option_that_changes_between_integer_and_float(lowered):
    jitted, x = bytelift.jit(lambda x, low: x.clamp(min=low) * 2), sample(9) * 4
    for low in (2, 2.5, 3, 3.5):
        assert_close(x.clamp(min=low) * 2, jitted(x, low))
    assert compiled_pieces(jitted)


def test_other_sizes_and_infinities_stay_in_machine_code(lowered, monkeypatch):
    given_up, bind = [], programs.Program.bind
    monkeypatch.setattr(
        programs.Program, "bind", lambda self, numbers, _: bind(self, numbers, given_up.append)
    )

    def function(x):
        return (x * 2 + 1).max() - x.sum()

    jitted = bytelift.jit(function)
    for values in ([1.0, 2], [1.0, 2, 3], [1.0, 2, 3, 4], [-math.inf, 2]):
        assert_close(function(torch.tensor(values)), jitted(torch.tensor(values)))
    assert (compiled_pieces(jitted), given_up) == (2, [])


@pytest.mark.parametrize(
    ("expression", "row", "error"),
    [
        ("x.index_select(0, i)", -1, IndexError),
        ("x[0].gather(0, i)", 3, RuntimeError),
        ("x[0].scatter_add(0, i, x[1, :2])", -1, RuntimeError),
        ("F.one_hot(i, 3)", 3, RuntimeError),
        ("(x[i], x)[1]", 3, IndexError),
        ("torch.linalg.inv(x * i[1])", 0, torch.linalg.LinAlgError),
        ("F.binary_cross_entropy(x.sigmoid() * i[1], x.sigmoid())", -1, RuntimeError),
    ],
)
def test_values_that_pytorch_refuses(lowered, expression, row, error):
    function = eval(f"lambda x, i: {expression} * 2 + 1", NAMES)
    jitted = check(function, sample(3, 3), torch.tensor([0, 1]))
    assert compiled_pieces(jitted)
    with pytest.raises(error):
        jitted(sample(3, 3), torch.tensor([0, row]))


def test_numbers_too_large_for_the_tensor(lowered):
    def function(x):
        return (x * 2 < 2**32 + 1) | (x == 2**32), (x + 2**32) * 3

    assert compiled_pieces(check(function, torch.arange(-2, 3, dtype=torch.int32)))


def test_a_long_column_is_added_as_accurately_as_in_eager(lowered):
    x = torch.full((4000, 3), 0.1)
    torch.testing.assert_close(check(lambda x: (x * 1).sum(0) + 0, x)(x), x.sum(0))


def test_changes_in_place_before_a_backward_pass_that_is_differentiated(lowered):
    jitted, x, other = bytelift.jit(lambda x, y: ((x * 2).exp(), y + 1)), sample(3, grad=True), sample(3)
    result, _ = jitted(x, other)
    assert isinstance(result.grad_fn, torch.autograd.function.BackwardCFunction)
    other.zero_()
    assert_close(result * 2, torch.autograd.grad(result.sum(), x, create_graph=True)[0])
    result += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.autograd.grad(result.sum(), x, create_graph=True)
    assert compiled_pieces(jitted)
