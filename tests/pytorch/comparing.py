"""Comparison of jitted tensor code with eager PyTorch."""

import copy

import torch
from torch.utils import _pytree as pytree

import bytelift
from tests.oracle import differences


def comparable(observed):
    """With each tensor as its flags and a NumPy array, which has its shape and memory order."""

    def convert(value):
        if not isinstance(value, torch.Tensor):
            return value
        plain = value.detach().resolve_conj().cpu()
        array = (plain.float() if plain.dtype is torch.bfloat16 else plain).numpy()
        return type(value).__name__, str(value.dtype), value.requires_grad, array

    return pytree.tree_map(convert, observed)


def assert_close(expected, actual):
    difference = next(differences(comparable(expected), comparable(actual), approximate=True), None)
    assert difference is None, difference


def graphs_of(function):
    return bytelift.explain(function).graphs


def compiled_pieces(function):
    """How often machine code has been made for the function's tensor operations."""
    counts = {graph.code: graph.meta["compiled"] for graph in graphs_of(function) if graph.meta["compiled"]}
    return sum(counts.values())


def declined(function):
    return [reason for graph in graphs_of(function) for reason in graph.meta["declined"]]


def breaks_of(function):
    return [each.reason for each in bytelift.explain(function).breaks if each.taken]


def with_gradients(function, args, parameters=()):
    """The results, and the gradients of a fixed mixture of them."""
    args = copy.deepcopy(args)
    torch.manual_seed(0)
    results = function(*args)
    roots = [each for each in pytree.tree_leaves(results) if getattr(each, "requires_grad", False)]
    sources = [
        each for each in (*pytree.tree_leaves(args), *parameters) if getattr(each, "requires_grad", False)
    ]
    weights = [torch.randn_like(root) for root in roots]
    gradients = torch.autograd.grad(roots, sources, weights, allow_unused=True) if roots else ()
    # The layout of a gradient is not promised.
    return results, [each if each is None else each.contiguous() for each in gradients], args, torch.rand(1)


def check(function, *args, **options):
    """Compare two calls, with gradients, and return the jitted function."""
    jitted = bytelift.jit(function, **options)
    expected = with_gradients(function, args)
    for _ in range(2):
        assert_close(expected, with_gradients(jitted, args))
    assert graphs_of(jitted), bytelift.explain(jitted)
    return jitted


def sample(*shape, grad=False, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed + len(shape))
    return torch.randn(shape, generator=generator, dtype=dtype).requires_grad_(grad)
