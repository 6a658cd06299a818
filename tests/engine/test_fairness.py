import pytest

from tests.engine.simulation import CPU, GPU, SLOW, Simulation

pytestmark = pytest.mark.computing


@pytest.mark.parametrize(("model", "live"), [(GPU, True), (CPU, True), (CPU | {"slots": 16}, False), (SLOW, True)])
def test_a_key_that_asks_for_everything_leaves_room_for_another(model, live):
    def first_packet_s(keys):
        simulation = Simulation(model, keys=keys)
        for at_s in [0] * 120 + list(range(1, 30)) * 3:
            simulation.speak(at_s, 600, live=live, owner="busy")
        late = simulation.speak(10.5, 4, live=live, owner="quiet" if keys > 1 else "busy")
        simulation.run(30)
        return late.first_packet_s

    assert first_packet_s(keys=1) is None
    assert first_packet_s(keys=2) < 3


def test_keys_that_both_ask_for_too_much_get_alike():
    simulation, speeches = Simulation(CPU, keys=2), {"loud": [], "louder": []}
    for owner, per_s in (("loud", 5), ("louder", 25)):
        speeches[owner] = [simulation.speak(index / per_s, 4, owner=owner) for index in range(40 * per_s)]
    simulation.run()
    loud, louder = (sum(speech.audio_s for speech in theirs) for theirs in speeches.values())
    assert 0.7 < loud / louder < 1.3
    assert not any(speech.underruns for theirs in speeches.values() for speech in theirs)
