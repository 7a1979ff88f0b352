from fastat.training.pacing import Pacer


def waited(pacer, seconds):
    pacer.last -= seconds
    return pacer.due(epoch_ended=True), pacer.due(epoch_ended=False)


def test_saves_are_spaced_by_what_they_cost():
    pacer = Pacer(None)
    pacer.start(state_bytes=0)
    assert [waited(pacer, 1), waited(pacer, 60)] == [(True, False), (True, True)]
    pacer.saved(seconds=2)
    assert [waited(pacer, 150), waited(pacer, 50)] == [(False, False), (True, True)]


def test_a_large_state_is_not_saved_in_a_short_run():
    pacer = Pacer(None)
    pacer.start(state_bytes=1_200_000_000)
    assert [waited(pacer, 200), waited(pacer, 101)] == [(False, False), (True, True)]
