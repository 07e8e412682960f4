"""Run Markov chains in parallel until they converge."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from carecurve.core.progress import announce_compilation, show_progress_bar
from carecurve.models.two_part.model import TwoPartModel
from carecurve.models.two_part.state import (
    State,
    allocate_workspace,
    count_recorded_parameters,
    count_rows,
    draw_initial_parameters,
    unpack_state,
)
from carecurve.models.two_part.sweep import run_sweeps
from carecurve.models.two_part.variates import INITIAL_ADAPTATION_RATE, TRANSIENT_ADAPTATION_RATE
from carecurve.numerics.arrays import Floats

MAX_RHAT = 1.01
MIN_ESS = 400
WARMUP_SWEEPS = 150
FIRST_ROUND_DRAWS = 500
MAX_SWEEPS = 100_000
MIN_SWEEPS_BEFORE_ABORT = 5_000
# Beyond this many draws a chain is thinned, which bounds memory and the cost of the diagnostics.
MAX_RETAINED_DRAWS = 2_500
# A block of sweeps cannot be interrupted, so it processes at most about this many rows.
ROWS_PER_BLOCK = 20_000_000
MAX_BLOCK_SWEEPS = 500
# On the largest data the diagnostics cost far less than a round, so rounds after the first process
# at most about this many rows.
ROWS_PER_ROUND = 1_500_000_000
MIN_ROUND_DRAWS = 50
# The factor by which a round lengthens a chain: it discards 10% and doubles the remainder.
ROUND_GROWTH = 1.8

Quantities = dict[str, Floats]


@dataclass(frozen=True)
class Convergence:
    """The largest R-hat and smallest bulk effective sample size of the monitored quantities."""

    max_rhat: float
    min_ess: float
    min_ess_parameter: str

    @property
    def is_converged(self) -> bool:
        return self.max_rhat < MAX_RHAT and self.min_ess > MIN_ESS


@dataclass(frozen=True)
class PosteriorSample:
    draws: Quantities
    """Arrays whose first two axes are chain and draw."""
    convergence: Convergence
    sweep_count: int
    """Per chain, including warm-up."""


class WarmupPhase(NamedTuple):
    sweep_count: int
    adaptation_rate: float


def build_warmup_schedule(sweep_count: int) -> list[WarmupPhase]:
    """Return phases that adapt quickly until the chain reaches the posterior, and then slowly."""
    return [
        WarmupPhase(sweep_count // 6, INITIAL_ADAPTATION_RATE),
        WarmupPhase(sweep_count // 6, TRANSIENT_ADAPTATION_RATE),
        WarmupPhase(sweep_count // 3, 0.15),
        WarmupPhase(sweep_count // 3, 0.05),
    ]


class Chain:
    """One Markov chain, with its own random generator."""

    def __init__(self, model: TwoPartModel, seed: np.random.SeedSequence | int) -> None:
        self.model = model
        self.rng = np.random.default_rng(seed)
        self.parameters = draw_initial_parameters(model, self.rng)
        self.state = unpack_state(self.parameters, model)
        self.workspace = allocate_workspace(model)
        self.sweep_count = 0

    def draw_samples(
        self, draw_count: int, thinning: int = 1, adaptation_rate: float = 0.0
    ) -> Floats:
        """Return the next `draw_count` parameter vectors, `thinning` sweeps apart."""
        model = self.model
        draws = np.empty((draw_count, count_recorded_parameters(model)))
        run_sweeps(
            self.rng,
            model.use,
            model.amount,
            model.layout,
            model.structure,
            model.priors,
            self.parameters,
            self.state,
            self.workspace,
            adaptation_rate,
            self.sweep_count,
            thinning,
            draws,
        )
        self.sweep_count += draw_count * thinning
        return draws

    def run_warmup(self, sweep_count: int) -> None:
        for phase in build_warmup_schedule(sweep_count):
            self.draw_samples(phase.sweep_count, adaptation_rate=phase.adaptation_rate)


@dataclass(frozen=True)
class _ParallelChains:
    """Chains that run concurrently, in blocks that allow progress updates and interrupts."""

    chains: Sequence[Chain]
    executor: Executor
    update_progress: Callable[..., None]

    @property
    def row_count(self) -> int:
        return count_rows(self.chains[0].model)

    def draw_samples(
        self, draw_count: int, thinning: int = 1, adaptation_rate: float = 0.0
    ) -> list[Floats]:
        """Return the next `draw_count` parameter vectors of each chain."""
        block_sweeps = min(MAX_BLOCK_SWEEPS, ROWS_PER_BLOCK // self.row_count)
        max_block_draws = max(1, block_sweeps // thinning)
        blocks = []
        for offset in range(0, draw_count, max_block_draws):
            block_draws = min(max_block_draws, draw_count - offset)
            futures = [
                self.executor.submit(chain.draw_samples, block_draws, thinning, adaptation_rate)
                for chain in self.chains
            ]
            blocks.append([future.result() for future in futures])
            self.update_progress(advance=block_draws * thinning)
        return [np.concatenate(chain_blocks) for chain_blocks in zip(*blocks)]


def diagnose_convergence(quantities: Mapping[str, Floats]) -> Convergence:
    """Return the rank-normalized R-hat and bulk ESS (Vehtari and others 2021).

    The first two axes of each of `quantities` are chain and draw.
    """
    from arviz_stats.base import array_stats

    names = [name for name, draws in quantities.items() for _ in range(draws[0, 0].size)]
    values = np.concatenate(
        [draws.reshape(*draws.shape[:2], -1) for draws in quantities.values()], axis=2
    )
    is_finite = np.isfinite(values).all(axis=(0, 1))
    if not is_finite.all():
        return Convergence(math.inf, 0.0, names[is_finite.argmin()])
    values = np.ascontiguousarray(np.moveaxis(values, 2, 0))
    with np.errstate(all="ignore"):  # A constant chain gives NaN, which counts as nonconvergence.
        ess = array_stats.ess(values, chain_axis=1, draw_axis=2, method="bulk")
        if values.shape[1] == 1:  # R-hat needs two chains, so a single chain is split.
            values = values[:, :, : values.shape[2] // 2 * 2].reshape(len(values), 2, -1)
        rhat = array_stats.rhat(values, chain_axis=1, draw_axis=2)
    ess = np.nan_to_num(ess)
    rhat = np.where(np.isnan(rhat), np.inf, rhat)
    return Convergence(float(rhat.max()), float(ess.min()), names[ess.argmin()])


def sample_posterior(
    model: TwoPartModel,
    derive_quantities: Callable[[State], Quantities],
    select_monitored: Callable[[Quantities], Quantities],
    chain_count: int,
    draw_count: int | None,
    seed: int,
    worker_count: int | None,
) -> PosteriorSample:
    """Sample in rounds until convergence, or until another round would exceed `MAX_SWEEPS`.

    `derive_quantities` maps one chain's parameters to the quantities to retain. `select_monitored`
    maps all chains' quantities to those that must converge. If `draw_count` is given, each chain
    retains that many draws, and their thinning doubles in each round.
    """
    chains = [Chain(model, child) for child in np.random.SeedSequence(seed).spawn(chain_count)]
    with announce_compilation("the sampler"), show_progress_bar("Loading the sampler"):
        chains[0].draw_samples(0)
    expected_sweeps = WARMUP_SWEEPS + (draw_count or FIRST_ROUND_DRAWS)
    with (
        ThreadPoolExecutor(min(chain_count, worker_count or os.cpu_count() or 1)) as executor,
        show_progress_bar("Sampling", expected_sweeps) as update_progress,
    ):
        sampler = _ParallelChains(chains, executor, update_progress)
        for phase in build_warmup_schedule(WARMUP_SWEEPS):
            sampler.draw_samples(phase.sweep_count, adaptation_rate=phase.adaptation_rate)
        return _run_rounds(
            sampler,
            lambda draws: derive_quantities(unpack_state(draws, model)),
            select_monitored,
            draw_count,
        )


def _run_rounds(
    sampler: _ParallelChains,
    derive_quantities: Callable[[Floats], Quantities],
    select_monitored: Callable[[Quantities], Quantities],
    fixed_draw_count: int | None,
) -> PosteriorSample:
    max_round_draws = max(MIN_ROUND_DRAWS, ROWS_PER_ROUND // sampler.row_count)
    can_reach_min_ess = not fixed_draw_count or fixed_draw_count * len(sampler.chains) > MIN_ESS
    round_draws = fixed_draw_count or FIRST_ROUND_DRAWS
    retained: Quantities = {}
    sweep_count = WARMUP_SWEEPS
    thinning = 1
    while True:
        vectors = sampler.draw_samples(round_draws, thinning)
        _append_draws(retained, list(sampler.executor.map(derive_quantities, vectors)))
        sweep_count += round_draws * thinning
        convergence = diagnose_convergence(select_monitored(retained))
        if (
            convergence.is_converged
            or not can_reach_min_ess
            or _should_abort(convergence, sweep_count)
        ):
            return PosteriorSample(retained, convergence, sweep_count)
        # Discard the oldest draws in case warm-up was too short, but fewer than the round will add.
        draw_count = next(iter(retained.values())).shape[1]
        stride = 2 if fixed_draw_count or ROUND_GROWTH * draw_count > MAX_RETAINED_DRAWS else 1
        discard_count = min(draw_count, max_round_draws) // 10
        retained = {name: draws[:, discard_count::stride] for name, draws in retained.items()}
        retained_count = len(range(discard_count, draw_count, stride))
        thinning *= stride
        if fixed_draw_count:
            round_draws = fixed_draw_count - retained_count
        else:
            round_draws = min(retained_count, max_round_draws)
        sampler.update_progress(total=sweep_count + round_draws * thinning)


def _append_draws(retained: Quantities, chain_quantities: Sequence[Quantities]) -> None:
    for name in chain_quantities[0]:
        draws = np.stack([quantities[name] for quantities in chain_quantities])
        retained[name] = np.concatenate([retained[name], draws], 1) if name in retained else draws


def _should_abort(convergence: Convergence, sweep_count: int) -> bool:
    if not convergence.min_ess or ROUND_GROWTH * sweep_count > MAX_SWEEPS:
        return True
    # At the observed ESS per sweep, `MAX_SWEEPS` would give less than a third of `MIN_ESS`.
    is_mixing_slowly = 3 * convergence.min_ess * MAX_SWEEPS < MIN_ESS * sweep_count
    return sweep_count > MIN_SWEEPS_BEFORE_ABORT and is_mixing_slowly
