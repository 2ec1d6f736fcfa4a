import os
import signal
from itertools import count

import pytest
from faults import Campaign

import stylecore
from stylecore.methods.cyclegan import CycleGan


def test_a_quick_part_of_the_campaign(tmp_path):
    tally = Campaign(tmp_path).run(kills=8, others=2)
    assert sum(tally.values()) == 18
    assert sum(count for fault, count in tally.items() if fault.startswith("kill -9 in")) >= 4


def test_ctrl_c_finishes_the_step_saves_it_and_leaves(pairs, monkeypatch):
    update, steps = CycleGan.update, count()

    def interrupted(self, draw):
        if next(steps) == 2:
            os.kill(os.getpid(), signal.SIGINT)
        return update(self, draw)

    monkeypatch.setattr(CycleGan, "update", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    with pytest.raises(KeyboardInterrupt):
        stylecore.train("cyclegan", dataset="pairs", domains="warm,cold", name="run", preset="tiny")
    signal.signal(signal.SIGINT, before)
    assert [(run.step, run.status) for run in stylecore.contents().runs] == [(3, "unfinished")]
