import math

import pytest

from jaxaudio.train import turns


@pytest.mark.parametrize("size", [1, 2, 3, 8])
@pytest.mark.parametrize("count", [8, 9, 15, 50])
def test_no_device_idles_before_the_last_turn_and_few_states_are_held(count, size):
    done, taken = dict.fromkeys(range(count), 0), 0
    while unfinished := [replica for replica in done if done[replica] < 12]:
        held = turns.candidates(unfinished, size)
        assert len(held) < 2 * size
        assert {replica for replica in unfinished if done[replica]} <= {*held}
        for replica in turns.turn({replica: done[replica] for replica in held}, size):
            done[replica] += 1
        taken += 1
    assert taken == math.ceil(12 * count / size)
