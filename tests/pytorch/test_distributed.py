"""Replicated and sharded training on two local processes."""

import copy

import pytest
import torch
import torch.distributed as dist
from torch import nn

import bytelift
from tests.pytorch.comparing import assert_close, compiled_pieces, graphs_of, sample


def train(model, rank):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(3):
        optimizer.zero_grad()
        model(sample(6, 8, seed=10 * rank + step)).square().mean().backward()
        optimizer.step()
    return [each.detach().clone() for each in model.parameters()]


def work(rank, rendezvous):
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    dist.init_process_group("gloo", init_method=f"file://{rendezvous}", rank=rank, world_size=2)
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 2))
    replicate = nn.parallel.DistributedDataParallel
    expected = train(replicate(copy.deepcopy(network)), rank)
    inside = bytelift.jit(copy.deepcopy(network))
    assert_close(expected, train(replicate(inside), rank))
    assert compiled_pieces(inside)
    assert_close(expected, train(bytelift.jit(replicate(copy.deepcopy(network))), rank))

    def loss(x, w, local):
        return (x @ w).tanh().square().sum().full_tensor() + (local * 2 + 1).exp().mean()

    def gradient(function):
        x, w = (distribute_tensor(sample(4, 4, seed=axis), mesh, [Shard(axis)]) for axis in (0, 1))
        function(x, w.requires_grad_(), sample(5)).backward()
        return w.grad.full_tensor()

    mesh, jitted = init_device_mesh("cpu", (2,)), bytelift.jit(loss)
    assert_close(gradient(loss), gradient(jitted))
    assert graphs_of(jitted)
    dist.destroy_process_group()


@pytest.mark.slow
def test_replicated_and_sharded_training(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    torch.multiprocessing.spawn(work, (tmp_path / "rendezvous",), nprocs=2)
