import numpy as np

from stream_ad.engine.settling import MAX_WAITING
from tests.engine.helpers import Probe, engine_for, events, run


def naive_settled(evidence, spans):
    evidence = evidence.astype(float)
    return np.array(
        [sum(evidence[t : t + span, v].mean() for v, span in enumerate(row)) for t, row in enumerate(spans)]
    )


def test_settled_scores_follow_the_definition_and_nothing_else_changes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000) + rng.choice([0, 500, np.nan], 2000, p=[0.97, 0.005, 0.025])
    frame = events(np.arange(2000) - 9 * (rng.random(2000) < 0.05), x)
    causal, settled = run(frame), run(frame, 33, settled=True)
    assert settled.scores.drop("score").equals(causal.scores.drop("score"))
    assert settled.incidents.equals(causal.incidents)
    assert len(causal.incidents)

    learned = (causal.scores["status"] != "late").to_numpy()
    wanted = np.zeros(2000)
    windows = Probe.windows(causal.scores["score"].to_numpy()[learned], np.arange(1, learned.sum() + 1))
    wanted[learned] = naive_settled(*windows)
    np.testing.assert_allclose(
        settled.scores["score"], wanted * (causal.scores["status"] == "ok").to_numpy(), atol=1e-9
    )


def test_a_row_comes_out_with_its_last_window():
    frame = events(x=np.ones(30))
    assert len(engine_for(frame, settled=True).process(frame).scores) == 30 - 3


def test_late_events_cannot_pile_up_behind_a_waiting_row():
    frame = events([*range(30), *[0] * (2 * MAX_WAITING)])
    assert len(engine_for(frame, settled=True).process(frame).scores) == len(frame)


def test_running_totals_may_wrap_round():
    class Loud(Probe):
        def windows(self, score, seen):
            return np.full((len(seen), 2), 1e4), np.full((len(seen), 2), 100)

    scores = run(events(x=np.ones(300_000)), detector=Loud(), settled=True).scores
    assert scores["score"][3:].unique().to_list() == [2e4]
