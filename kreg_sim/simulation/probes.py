"""Whether saved work is what the code does now: each block's first replicate is made again and compared.

That catches a change in anything at all, be it a user's function, this package or a library.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from kreg_sim.cores import one_thread
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.preflight import processes_for
from kreg_sim.simulation.stores import Store
from kreg_sim.simulation.tally import Tally
from kreg_sim.simulation.workers import Workers
from kreg_sim.study import Study

# Fits are exact to 1e-9 of the responses, and another processor may round them otherwise.
_RELATIVE, _OF_THE_RESPONSES, _ABSOLUTE = 1e-6, 1e-8, 1e-13


def changed_block(study: Study, blocks: Sequence[Block], store: Store, workers: Workers) -> Block | None:
    """The first of these saved blocks that would now come out otherwise."""
    if not blocks:
        return None
    processes = processes_for(study, sum(2 * block.seconds for block in blocks), at_most=True)
    with one_thread, closing(workers.execute([(block, 0, 1) for block in blocks], processes)) as results:
        # Every result is taken, since to stop early would leave tasks running.
        changed = [block for block, now in zip(blocks, results, strict=True) if not _agree(store.get(block), now)]
    return changed[0] if changed else None


def _agree(saved: Tally | None, now: Tally) -> bool:
    assert saved is not None
    if saved.probe.keys() != now.probe.keys() or saved.x.shape != now.x.shape:
        return False
    scale = max(np.abs(saved.truth).max(), np.sqrt(np.nan_to_num(saved.probe["square"]).min()))
    return all(
        np.allclose(old, new, rtol=_RELATIVE, atol=_OF_THE_RESPONSES * scale + _ABSOLUTE, equal_nan=True)
        for old, new in zip(_compared(saved), _compared(now), strict=True)
    )


def _compared(tally: Tally) -> Iterator[np.ndarray]:
    """On the scale of the responses, as far as they have it."""
    yield from (tally.x, tally.truth, tally.floor)
    for name, values in sorted(tally.probe.items()):
        yield np.sqrt(values) if name in ("square", "noise", "test") else values
