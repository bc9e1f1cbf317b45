"""Random ops, of which the op database can check only the types, against PyTorch's distributions."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import irc
from tests.support.pytorch.programs import export, results_of

COUNT = 40_000
DRAWS = {
    "rand": torch.rand_like,
    "randn": torch.randn_like,
    "randint": lambda x: torch.randint(-3, 4, x.shape),
    "randperm": lambda x: torch.randperm(COUNT),
    "uniform": lambda x: x.clone().uniform_(-2, 5),
    "normal": lambda x: torch.normal(x, 3.0),
    "log_normal": lambda x: x.clone().log_normal_(0.5, 0.7),
    "exponential": lambda x: x.clone().exponential_(3),
    "geometric": lambda x: x.clone().geometric_(0.2),
    "cauchy": lambda x: x.clone().cauchy_(1, 2),
    "bernoulli": torch.bernoulli,
    "bernoulli fill": lambda x: x.clone().bernoulli_(),
    "multinomial": lambda x: torch.multinomial(x[:3].cumsum(0), COUNT, True),
    "multinomial once": lambda x: torch.multinomial(x[:3].cumsum(0).expand(COUNT, 3), 2)[:, 1],
    "dropout": lambda x: functional.dropout(x, 0.3),
    "alpha_dropout": lambda x: functional.alpha_dropout(x, 0.3, True),
    "rrelu": lambda x: functional.rrelu(-x, training=True),
}


@pytest.mark.filterwarnings("ignore:.*training mode")
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_the_distribution_is_pytorchs(draw):
    """Kolmogorov and Smirnov's test. Two samples of one distribution lie this far apart once in 10**15 times."""
    x = torch.full((COUNT,), 0.3)
    ours = results_of(irc.load(export(draw, x)), x)["output_0"]
    ours, theirs = (np.sort(sample.astype(np.float64).round(4)) for sample in (ours, draw(x).numpy()))
    shares = [np.searchsorted(sample, np.concatenate([ours, theirs]), "right") / COUNT for sample in (ours, theirs)]
    assert np.abs(shares[0] - shares[1]).max() < 0.03
