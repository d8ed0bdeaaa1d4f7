"""Seeded random programs on tensors, and their comparison with eager PyTorch.

`python -m tests.pytorch.random_programs FIRST COUNT` runs more of them than the suite has time for.
"""

import random
import re
import sys
import warnings
from typing import NamedTuple

import torch
import torch.nn.functional as F

import bytelift

# a, b and c are tensors, d is an axis, n a literal number, k a number that changes from call to call, i holds
# indexes and m is a mask. The inputs are multiples of a quarter, so that these operations hardly ever round.
EXACT = """
a + b; a - b; a * b; a * n; n - a; a + k; k * a; a / 2; -a; a.add(b, alpha=2); a**2; a.square(); a.clone()
a.double(); a.float(); a.to(b); a.sum(); a.sum(d); a.sum(d, keepdim=True); a.sum((0, -1)); a.cumsum(d)
a.sum(dtype=torch.float64); a @ b; a.mT @ b; a @ b.mT; F.linear(a, b); torch.outer(a, b)
torch.addcmul(a, b, c); torch.cat([a, b], d); torch.stack([a, b], d); torch.zeros_like(a)
torch.full_like(a, n); a.new_ones(b.shape); torch.where(m, a, b); torch.where(m, a, n); a.masked_fill(m, n)
a * m; m & ~m.flip(0); m.any(d); m.sum(d); a[i]; a[:, i]; a[i, i]; a[i[:, None], i]; a.index_select(d, i)
F.embedding(i, a); a.flip(d); a.roll(1, d); a.gather(d, torch.ones_like(a, dtype=torch.long))
a.index_add(0, i, b[i]); a.scatter_add(0, i, b[i]); a.tril(); a.triu(1); a.diag(); a.trace()
torch.linalg.cross(a, b); a.repeat(2, 1); F.pad(a, (1, 2)); torch.eye(len(a)); torch.arange(len(a))
a.nan_to_num(); a.scatter(1, i[None], 2); F.one_hot(i, 3); a.cumsum(d, dtype=torch.int32)
torch.tensor(n) * a
"""
VIEWS = """
a[0]; a[-1]; a[1:]; a[:-1]; a[::2]; a[..., 0]; a[..., 1:]; a[..., :1]; a[None]; a[..., None]; a[:0]; a.mT
a.t(); a.reshape(-1); a.flatten(1); a.contiguous(); a.expand_as(b); a.expand(2, *a.shape); a.squeeze()
a.detach(); a.movedim(0, -1); a.diagonal(); a.unbind(d)[0]; a.chunk(2, d)[-1]; a.unfold(0, 2, 1)
a.view_as(b)
"""
#: A difference in rounding would change their results, or their gradients, by much.
JUMPING = """
a > b; a == b; a <= n; a < k; a != 0; a.logical_and(b); a.long(); a.int(); a.bool(); a.floor(); a.round()
a.sign(); a.abs(); a.relu(); a.clamp(-1, n); a.clamp(min=k); a.clamp(b, c); torch.maximum(a, b)
torch.minimum(a, b); a // 2; a % 3; a.div(3, rounding_mode="trunc"); a.max(); a.amin(d); a.max(d).values
a.min(d, keepdim=True)[1]; a.argmax(d); a.argmin(); a.all(); a.isnan(); a.isfinite(); a.isclose(b)
F.hardtanh(a); F.softshrink(a); a.topk(1, d)[0]; a.sort(d)[0]; a + a.max().item(); a * bool(b.sum() > 0)
a * torch.allclose(a, b)
"""
#: They are smooth where their operands are exact.
SINGULAR = """
a / b; n / a; a / k; a.sqrt(); a.log(); a.rsqrt(); a**-1; a.abs() ** 1.5; a.norm(); a.norm(1, d); a.std()
F.normalize(a, dim=d); F.leaky_relu(a); F.layer_norm(a, a.shape[-1:]); torch.dist(a, b); torch.cdist(a, b)
torch.atan2(a, b); a.sin(); a.cos(); F.l1_loss(a, b); a.prod(d)
torch.linalg.inv(40 * torch.eye(len(a)) + a.clamp(-2, 2))
torch.linalg.solve(40 * torch.eye(len(a)) + a.clamp(-2, 2), b); a.log1p(); (a.abs() + 1) ** b.clamp(-2, 2)
"""
SMOOTH = """
a.tanh(); a.sigmoid(); a.tanh().exp(); a.erf(); F.gelu(a); F.silu(a); F.softplus(a); F.elu(a)
F.logsigmoid(a); a * 0.1; a.mean(); a.mean(d); a.var(d); a.softmax(d); a.log_softmax(d); a.logsumexp(d)
torch.lerp(a, b, 0.3); a / (b * b + 1); F.mse_loss(a, b); F.smooth_l1_loss(a, b); F.cross_entropy(a[i], i)
F.binary_cross_entropy_with_logits(a, b.sigmoid()); F.binary_cross_entropy(a.tanh().sigmoid(), b.sigmoid())
torch.logaddexp(a, b)
"""
UPDATES = """
a += b; a -= n; a *= k; a.mul_(b); a.add_(b, alpha=2); a.copy_(b); a.zero_(); a.fill_(n); a.neg_()
a.masked_fill_(m, n); a[0] = b; a[1:] = b[1:]; a[..., 0] = n; a[::2] *= 2; a[-1] += b[0]; a[m] = n; a[i] = n
a[i] += 1; a[0, 0] = k; a.index_add_(0, i, b[i]); a.addcmul_(b, c); a.diagonal().add_(1); a.mT.sub_(b.sum())
a[i[:0]] = n
"""
NUMBERS = (0, 1, 2, -3, 0.5, -1.25, 1.0, True)
SHAPES = ("rc", "rc", "rc", "cr", "cc", "c", "r1", "1c", "", "2rc", "1")
DTYPES = (*[torch.float32] * 5, *[torch.float64] * 2, torch.int64, torch.int32, torch.bool)
_NAMESPACE = {"torch": torch, "F": F}


def _listed(text):
    return [each.strip() for each in text.replace("\n", ";").split(";") if each.strip()]


class Parameter(NamedTuple):
    shape: str
    dtype: torch.dtype
    layout: str
    requires_grad: bool


class Case(NamedTuple):
    """The arguments of one call."""

    rows: int
    columns: int
    number: float
    has_special_values: bool


class Program(NamedTuple):
    source: str
    parameters: list[Parameter]
    cases: list[Case]


def _tensor(parameter, case, generator):
    shape = [{"r": case.rows, "c": case.columns}.get(axis) or int(axis) for axis in parameter.shape]
    layout = parameter.layout if shape else "dense"
    stored = {
        "transposed": shape[::-1],
        "strided": [*shape[:-1], 2 * sum(shape[-1:]) + 1],
        "expanded": [1, *shape[1:]],
    }.get(layout, shape)
    values = torch.randint(-8, 9, stored, generator=generator)
    if parameter.dtype.is_floating_point:
        values = values / 4
        for special in (torch.nan, torch.inf, -torch.inf) if case.has_special_values else ():
            values[torch.rand(stored, generator=generator) < 0.04] = special
    values = values > 0 if parameter.dtype is torch.bool else values.to(parameter.dtype)
    if layout == "transposed":
        values = values.permute(*reversed(range(len(shape))))
    values = values[..., 1::2] if layout == "strided" else values.expand(shape)
    return values.detach().requires_grad_(parameter.requires_grad)


def arguments(parameters, case):
    generator = torch.Generator().manual_seed(case.rows)
    tensors = {f"t{number}": _tensor(each, case, generator) for number, each in enumerate(parameters)}
    indexes = torch.randint(min(case.rows, case.columns, 3), (case.rows,), generator=generator)
    mask = torch.rand(case.rows, case.columns, generator=generator) < 0.5
    return tensors | {"i": indexes, "m": mask, "k": case.number}


def _memory(tensor):
    return tensor.untyped_storage()._cdata


def _statement(rng, template, names, target):
    """Recent tensors are the likeliest operands, which makes chains."""
    chosen = {key: names[-1 - min(int(rng.expovariate(0.3)), rng.randrange(len(names)))] for key in "abc"}
    chosen |= {"d": rng.choice((0, -1, 1)), "n": rng.choice(NUMBERS)}
    text = re.sub(r"(?<![.\w])[abcdn]\b", lambda match: f"{chosen[match[0]]}", template)
    operands = [chosen[key] for key in "abc" if re.search(rf"(?<![.\w]){key}\b", template)]
    return text if target is None else f"{target} = {text}", operands


def _run(lines, values):
    with warnings.catch_warnings(action="error"):
        exec("\n".join(lines), dict(_NAMESPACE), values)
    return values


def generate(seed, length=14):
    """Each statement works for the first case. For the others it may raise."""
    rng, needs_grad = random.Random(seed), seed % 2
    parameters = []
    for _ in range(4):
        dtype, layout = rng.choice(DTYPES), rng.choice(("dense",) * 4 + ("transposed", "strided", "expanded"))
        requires_grad = bool(needs_grad and dtype.is_floating_point and rng.random() < 0.7)
        parameters.append(Parameter(rng.choice(SHAPES), dtype, layout, requires_grad))
    rows, columns = rng.choice(((3, 3), (4, 5), (6, 3), (17, 9)))
    numbers = rng.choice(((0.5, -1.5, 2.0), (2, 3, -1), (2, 2.5, 3)))
    sizes = (rows, columns), (rows + 2, columns + 2), rng.choice(((1, 4), (5, 1), (8, 8), (40, 35)))
    cases = [Case(*size, numbers[n], n == 1 and rng.random() < 0.5) for n, size in enumerate(sizes)]
    lines, names, rounded = [], [f"t{number}" for number in range(4)], set()
    while len(lines) < length:
        group = rng.choices((EXACT, VIEWS, JUMPING, SINGULAR, SMOOTH, UPDATES), (7, 3, 3, 1, 2, 4))[0]
        template, target = rng.choice(_listed(group)), None if group is UPDATES else f"t{len(names)}"
        if rng.random() < 0.08 and target:
            template = rng.choice(("a + torch.rand_like(a).round()", "torch.zeros_like(a)", "a.detach() * 2"))
        for _ in range(5):
            line, operands = _statement(rng, template, names, target)
            is_rounded = not rounded.isdisjoint(operands)
            if is_rounded and group in (JUMPING, SINGULAR):
                continue
            try:
                values = _run([*lines, line], arguments(parameters, cases[0]))
            except Exception:
                continue
            if _is_defined(values, target, operands, is_rounded):
                lines.append(line)
                names += [target] if target else []
                if is_rounded or group in (SINGULAR, SMOOTH):
                    changed = _memory(values[target or operands[0]])
                    rounded |= {name for name in names if _memory(values[name]) == changed}
                break
    returned = {names[-1], *rng.sample(names[4:], min(len(names) - 4, rng.choice((1, 3, 6))))}
    body = "".join(f"    {line}\n" for line in (*lines, f"return {', '.join(sorted(returned))},"))
    return Program(f"def program(t0, t1, t2, t3, i, m, k):\n{body}", parameters, cases)


def _is_defined(values, target, operands, is_rounded):
    """PyTorch does not say what an update gives whose operands overlap, and casts to integers jump."""
    written = values[target or operands[0]]
    if is_rounded and not written.is_floating_point():
        return False
    overlaps = any(_memory(values[name]) == _memory(written) for name in operands[1:])
    return bool(target) or not (overlaps or 0 in written.stride())


def _facts(tensor, everything):
    strides = [stride for stride, length in zip(tensor.stride(), tensor.shape, strict=True) if length > 1]
    sharing = [_memory(tensor) == _memory(other) for other in everything]
    return tensor.dtype, tensor.shape, tensor.requires_grad, tensor.numel() and (strides, sharing)


def observe(function, parameters, case):
    """What must be equal, and the tensors that must be close."""
    given = arguments(parameters, case)
    inputs = [each for each in given.values() if isinstance(each, torch.Tensor)]
    torch.manual_seed(0)
    results, gradients, error = (), (), None
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            warnings.simplefilter("error", bytelift.CompilerWarning)
            results = function(*given.values())
            # Each result is weighted in its own way, in its own layout.
            roots = [each for each in results if each.requires_grad]
            weights = [torch.randint(-2, 3, each.shape).to(each) for each in roots]
            sources = [each for each in inputs if each.is_leaf and each.requires_grad]
            for _ in range(2 if roots else 0):
                gradients = torch.autograd.grad(roots, sources, weights, retain_graph=True, allow_unused=True)
    except (RuntimeError, IndexError, ValueError, TypeError) as raised:
        error = type(raised), str(raised)[:60]
    tensors = [*results, *inputs]
    facts = [_facts(each, tensors) for each in tensors], [each._version > 0 for each in inputs]
    exact = error, facts, [each is None for each in gradients], torch.rand(1).item()
    return exact, [each.detach() for each in (*tensors, *gradients) if each is not None]


def check(program):
    """Returns the jitted function."""
    namespace = dict(_NAMESPACE)
    exec(program.source, namespace)
    function = namespace["program"]
    jitted = bytelift.jit(function)
    for case in (*program.cases, program.cases[0]):
        expected, actual = (observe(each, program.parameters, case) for each in (function, jitted))
        assert actual[0] == expected[0], f"{case}\n{expected[0]}\n{actual[0]}"
        for position, (wanted, found) in enumerate(zip(expected[1], actual[1], strict=True)):
            scale = wanted.double().nan_to_num(0, 0, 0).abs().max().item() if wanted.numel() else 0
            tolerance = 1e-4 * (1 + scale) * wanted.is_floating_point()
            is_close = torch.allclose(found, wanted, rtol=0, atol=tolerance, equal_nan=True)
            assert is_close, f"{case}, tensor {position}\n{wanted}\n{found}"
    return jitted


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        program = generate(seed)
        try:
            check(program)
        except AssertionError as error:
            print(seed, program.source, *program.parameters, error, sep="\n")
