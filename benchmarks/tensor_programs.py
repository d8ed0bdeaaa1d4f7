"""PyTorch programs for benchmarks/tensors.py. Each maker gives a function and its arguments."""

import io

import torch
import torch.nn.functional as F
from torch import nn

LOOPS, MODELS = {}, {}


def listed(table):
    return lambda maker: table.setdefault(maker.__name__, maker)


@listed(LOOPS)
def conjugate_gradient(size=96):
    def solve(a, b, tolerance):
        x, r = torch.zeros_like(b), b.clone()
        p, rs = r.clone(), r @ r
        while rs.sqrt() > tolerance:
            ap = a @ p
            alpha = rs / (p @ ap)
            x = x + alpha * p
            r = r - alpha * ap
            rs_next = r @ r
            p = r + rs_next / rs * p
            rs = rs_next
        return x

    m = torch.randn(size, size, dtype=torch.float64)
    return solve, (m @ m.T / size + 0.05 * torch.eye(size), torch.randn(size, dtype=torch.float64), 1e-10)


@listed(LOOPS)
def sinkhorn(size=64):
    def transport(cost, mu, nu, epsilon):
        f, g = torch.zeros_like(mu), torch.zeros_like(nu)
        for _ in range(2000):
            previous = f
            f = epsilon * (mu.log() - torch.logsumexp((g[None, :] - cost) / epsilon, dim=1))
            g = epsilon * (nu.log() - torch.logsumexp((f[:, None] - cost) / epsilon, dim=0))
            if (f - previous).abs().max() < 1e-6:
                break
        return torch.exp((f[:, None] + g[None, :] - cost) / epsilon)

    cost = torch.cdist(torch.rand(size, 2), torch.rand(size, 2)) ** 2
    return transport, (cost, torch.full((size,), 1 / size), torch.full((size,), 1 / size), 0.02)


class Decoder(nn.Module):
    def __init__(self, words, width):
        super().__init__()
        self.embed, self.cell = nn.Embedding(words, width), nn.GRUCell(width, width)
        self.out = nn.Linear(width, words)

    def forward(self, token, state):
        state = self.cell(self.embed(token), state)
        return self.out(state), state


@listed(LOOPS)
def greedy_decoding(words=200, width=64):
    model = Decoder(words, width)

    @torch.no_grad()
    def decode(state, stop):
        token, tokens = torch.ones(1, dtype=torch.long), []
        while len(tokens) < 200:
            logits, state = model(token, state)
            token = logits.argmax(-1)
            if token.item() == stop:
                break
            tokens.append(token.item())
        return tokens, state

    return decode, (torch.randn(1, width), 0)


@listed(LOOPS)
def beam_search(words=200, width=64, beams=4):
    model = Decoder(words, width)

    def search(state, stop):
        with torch.no_grad():
            state = state.expand(beams, -1)
            sequences = torch.ones(beams, 1, dtype=torch.long)
            scores = torch.tensor([0.0] + [-1e9] * (beams - 1))
            for _ in range(40):
                logits, state = model(sequences[:, -1], state)
                totals = scores[:, None] + F.log_softmax(logits, dim=-1)
                scores, best = totals.view(-1).topk(beams)
                parents, tokens = best // words, best % words
                sequences = torch.cat([sequences[parents], tokens[:, None]], dim=1)
                state = state[parents]
                if (tokens == stop).all():
                    break
        return sequences, scores

    return search, (torch.randn(1, width), 0)


@listed(LOOPS)
def adaptive_ode(size=256):
    """Bogacki and Shampine's pair, on many Van der Pol oscillators."""

    def slope(y):
        x, v = y[0], y[1]
        return torch.stack([v, 1.5 * (1 - x * x) * v - x])

    def integrate(y, end, tolerance):
        t, h, k1 = 0.0, 0.01, slope(y)
        while t < end:
            h = min(h, end - t)
            k2 = slope(y + 0.5 * h * k1)
            k3 = slope(y + 0.75 * h * k2)
            proposal = y + h * (2 / 9 * k1 + 1 / 3 * k2 + 4 / 9 * k3)
            k4 = slope(proposal)
            error = (h * (-5 / 72 * k1 + 1 / 12 * k2 + 1 / 9 * k3 - 1 / 8 * k4)).abs().max().item()
            if error <= tolerance:
                t, y, k1 = t + h, proposal, k4
            h *= min(2.0, max(0.2, 0.9 * (tolerance / (error + 1e-30)) ** (1 / 3)))
        return y

    return integrate, (torch.randn(2, size, dtype=torch.float64), 3.0, 1e-5)


@listed(LOOPS)
def logged_training(rows=128):
    def train(x, y, first, second, target):
        first, second = first.clone().requires_grad_(), second.clone().requires_grad_()
        log = io.StringIO()
        for step in range(150):
            error = torch.tanh(x @ first) @ second - y
            loss = (error**2).mean() + 1e-4 * (first.square().sum() + second.square().sum())
            loss.backward()
            with torch.no_grad():
                first -= 0.1 * first.grad
                second -= 0.1 * second.grad
            first.grad = second.grad = None
            if step % 25 == 0:
                print(f"step {step}: loss {loss.item():.2f}", file=log)
            if loss.item() < target:
                break
        return first.detach(), second.detach(), log.getvalue()

    x = torch.randn(rows, 8)
    return train, (x, x[:, :1].sin(), torch.randn(8, 16) / 3, torch.randn(16, 1) / 4, 1e-4)


@listed(LOOPS)
def k_means(points=2000, clusters=8):
    def cluster(x, centres):
        labels = torch.arange(len(centres))
        while True:
            nearest = ((x[:, None, :] - centres[None, :, :]) ** 2).sum(-1).argmin(1)
            members = (nearest[:, None] == labels).to(x.dtype)
            moved = members.T @ x / members.sum(0).clamp(min=1)[:, None]
            if (moved - centres).abs().max() < 1e-9:
                return moved
            centres = moved

    x = torch.randn(points, 8, dtype=torch.float64)
    return cluster, (x, x[:clusters].clone())


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.norm2 = nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)

    def forward(self, x):
        y = F.relu(self.norm1(self.conv1(x)))
        return F.relu(self.norm2(self.conv2(y)) + x)


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.norm1, self.norm2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = self.qkv(self.norm1(x)).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        weights = torch.softmax(q @ k.transpose(-2, -1) / q.size(-1) ** 0.5, dim=-1)
        x = x + self.out((weights @ v).transpose(1, 2).reshape(batch, length, width))
        return x + self.mlp(self.norm2(x))


@listed(MODELS)
def mlp():
    layers = nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
    return nn.Sequential(*layers), torch.randn(64, 128)


@listed(MODELS)
def resnet():
    stem = nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)
    return nn.Sequential(*stem, Residual(16), Residual(16), Residual(16), *head), torch.randn(8, 3, 32, 32)


@listed(MODELS)
def transformer():
    return Block(128, 4), torch.randn(8, 64, 128)
