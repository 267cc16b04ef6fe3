"""Small seeded SPFlow models for the evidence tests, and SPFlow itself as the brute-force answer."""

import copy

import numpy as np
import torch
from spflow import measures
from spflow.meta import Scope
from spflow.modules import leaves
from spflow.modules.products import Product
from spflow.modules.sums import Sum


def normal(variables, channels=3, repetitions=1):
    shape = (len(variables), channels, repetitions)
    return leaves.Normal(Scope(list(variables)), loc=torch.randn(shape), scale=0.6 + torch.rand(shape))


def label(variable, channels=3, repetitions=1, k=3):
    return leaves.Categorical(Scope([variable]), K=k, logits=2 * torch.randn(1, channels, repetitions, k))


def mixture(*parts):
    return Sum(Product(list(parts)))


def gaussian_classes(means, scales=None, weights=None, certainty=5.0):
    """Class c has the means in column c; the label is the last variable. In float64."""
    means = torch.tensor(means, dtype=torch.float64)
    (dims, k), scales = (
        means.shape,
        torch.ones_like(means) if scales is None else torch.tensor(scales, dtype=torch.float64),
    )
    features = leaves.Normal(Scope(list(range(dims))), loc=means[..., None], scale=scales[..., None])
    model = mixture(
        features, leaves.Categorical(Scope([dims]), K=k, logits=certainty * torch.eye(k).reshape(1, k, 1, k))
    ).double()
    model.logits.data = torch.tensor([0.0] * k if weights is None else weights, dtype=torch.float64).reshape(1, k, 1, 1)
    return model


def rows_for(columns, count=20, missing=0.15):
    rows = np.random.default_rng(0).normal(size=(count, columns))
    rows[np.random.default_rng(1).random(rows.shape) < missing] = np.nan
    return rows


def spflow_leave_one_out(model, rows, **keywords):
    with torch.no_grad():
        weights = measures.weight_of_evidence_leave_one_out(
            copy.deepcopy(model).double(), x_instance=torch.tensor(rows), **keywords
        )
    return np.where(np.isnan(rows), np.nan, weights.numpy())
