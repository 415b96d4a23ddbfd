import threading

import pytest

from jaxaudio import parallel


def test_maps_within_a_map_keep_their_order():
    def squares(count):
        return [*parallel.each(lambda number: number**2, range(count))]

    counts = [0, 1, 40, 3, 200, 7]
    assert [*parallel.each(squares, counts)] == [[n**2 for n in range(own)] for own in counts]


def test_an_error_does_not_wait_for_the_other_items():
    may_end, ended = threading.Event(), []

    def work(number):
        if not number:
            raise KeyError
        may_end.wait(60)
        ended.append(number)

    with pytest.raises(KeyError):
        list(parallel.each(work, range(100)))
    assert not ended
    may_end.set()
