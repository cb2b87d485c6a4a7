"""Attention and its gradients in float64, with the whole matrix of scores, and random problems."""

from typing import NamedTuple

import numpy as np

rng = np.random.default_rng(25)


class Sizes(NamedTuple):
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    dim: int
    value_dim: int

    def draw(self, dtype):
        """Return random `q`, `k` and `v`."""
        batch, heads, key_heads, queries, keys, dim, value_dim = self
        shapes = (heads, queries, dim), (key_heads, keys, dim), (key_heads, keys, value_dim)
        return [rng.standard_normal((batch, *shape)).astype(dtype) for shape in shapes]


def window(batch, head, query, key):
    return (query - key < 70) & (key <= query)


def capped(score, batch, head, query, key):
    return 3 * np.tanh(score / 3) - 0.01 * head * abs(query - key)


def seen_keys(shape, causal=False, mask=None, lengths=None, query_lengths=None, **_):
    batch, _, query, key = place = np.ix_(*map(range, shape))
    key_count = shape[3] if lengths is None else lengths[batch]
    query_count = shape[2] if query_lengths is None else query_lengths[batch]
    seen = np.ones(shape, bool) & (key < key_count) & (query < query_count)
    if causal:
        seen &= key <= query + (key_count - query_count if causal == "end" else 0)
    return seen if mask is None else seen & (mask(*place) if callable(mask) else mask)


class Reference:
    """`out` and `lse` are the results for the keywords of `tn.ops.attention`."""

    def __init__(self, q, k, v, scale=None, score=None, **options):
        self._group, self._scale = q.shape[1] // k.shape[1], scale or q.shape[3] ** -0.5
        self._q = q.astype(float)
        self._k, self._v = (x.astype(float).repeat(self._group, axis=1) for x in (k, v))
        scores, self._slopes = self._q @ self._k.mT * self._scale, 1
        if score:
            place = np.ix_(*map(range, scores.shape))
            self._slopes = (score(scores + 1e-5, *place) - score(scores - 1e-5, *place)) / 2e-5
            scores = score(scores, *place)
        scores = np.where(seen_keys(scores.shape, **options), scores, -np.inf)
        top = np.nan_to_num(scores.max(axis=3, keepdims=True), neginf=0)
        mass = np.exp(scores - top).sum(axis=3, keepdims=True)
        self._weights = np.exp(scores - top) / np.maximum(mass, 1)
        with np.errstate(divide="ignore"):
            self.out, self.lse = self._weights @ self._v, (top + np.log(mass))[..., 0]

    def gradients(self, d_out, d_lse=0):
        deltas = (self.out * d_out).sum(axis=3) - d_lse
        d_scores = self._weights * (d_out @ self._v.mT - deltas[..., None]) * self._slopes
        d_products = d_scores * self._scale
        dk, dv = (
            x.reshape(len(x), -1, self._group, *x.shape[2:]).sum(axis=2)
            for x in (d_products.mT @ self._q, self._weights.mT @ d_out)
        )
        return d_products @ self._k, dk, dv


def spoil_unseen_keys(q, k, v, **options):
    """Fill the rows of `k` and `v` that no query sees with NaN and infinities."""
    seen = seen_keys((*q.shape[:3], k.shape[2]), **options)
    unseen = ~seen.reshape(len(q), k.shape[1], -1, k.shape[2]).any(axis=2)
    for array in k, v:
        array[unseen] = np.resize([np.nan, np.inf, -np.inf], array.shape[3])


def assert_agrees(actual, expected, dtype):
    """Allow an error of a few roundings of the largest element."""
    actual, step = np.asarray(actual, float), 2.0 ** (-10 if dtype is np.float16 else -7)
    np.testing.assert_allclose(actual, expected, 0, 3 * step * max(np.abs(expected).max(), 0.1))
