"""What the replay hands out equals a naive oracle's windows."""

from collections import Counter
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numbered_episodes import GAMMA, Played, everything, scripts, seeded
from scipy.stats import chisquare
from torchrl.collectors import Collector

from drqv2_torchrl.augmentations import RandomShift
from drqv2_torchrl.config.compose import load_config
from drqv2_torchrl.envs import make_env
from drqv2_torchrl.replay import WindowStorage, make_replay_buffer
from tests.reference.drqv2 import shift

each_n = pytest.mark.parametrize("nstep", [1, 3, 5])


def extend_in_pieces(buffer, transitions, cuts):
    length = transitions.shape[1]
    edges = sorted({0, length, *(cut for cut in cuts if cut < length)})
    for start, end in pairwise(edges):
        piece = transitions[:, start:end]
        buffer.extend(piece[0] if len(piece) == 1 else piece)
        yield


@each_n
@seeded
@given(script=scripts(), frame_stack=st.sampled_from([1, 3, 4]), cuts=st.sets(st.integers(1, 30)))
def test_it_holds_each_window_of_the_oracle_once(nstep, script, frame_stack, cuts):
    played = Played(script, nstep, frame_stack)
    buffer = played.make_buffer(max(played.frames, 1))  # not a row to spare
    list(extend_in_pieces(buffer, played.transitions, cuts))
    assert sorted(played.check(everything(buffer))) == sorted(played.windows)


@each_n
@seeded
@given(script=scripts(), capacity=st.integers(4, 40), cuts=st.sets(st.integers(1, 30)))
def test_wrapping_around_drops_only_the_oldest_windows(nstep, script, capacity, cuts):
    played = Played(script, nstep)
    buffer = played.make_buffer(capacity)
    for _ in extend_in_pieces(buffer, played.transitions, cuts):
        held = played.check(everything(buffer))
        assert len(set(held)) == len(held) == buffer.storage.count
        if held:
            assert set(played.check(buffer.sample(16))) <= set(held)

    def since(oldest):
        return {key for key, window in played.windows.items() if window.stack[0] >= oldest}

    # Windows that end together leave together: a termination's, and the other environments'.
    oldest, envs = played.frames - capacity, len(script)
    slack = 2 * envs * (nstep + 3) if envs > 1 else (nstep - 1) * ("terminated" in script[0])
    assert since(oldest + slack) <= set(held) <= since(oldest)


def test_a_worked_example():
    played = Played([[None, None, None, "terminated", "truncated"]], nstep=3)
    buffer = played.make_buffer(10)
    for step in played.transitions[0]:
        buffer.add(step)
    batch = everything(buffer)
    # The rewards are 2, 5, 10 and 17, then 37.
    rewards = [2 + 0.9 * 5 + 0.81 * 10, 5 + 0.9 * 10 + 0.81 * 17, 10 + 0.9 * 17, 17, 37]
    assert batch["next", "reward"][:, 0].tolist() == pytest.approx(rewards)
    assert batch["next", "discount"][:, 0].tolist() == pytest.approx([0.729, 0, 0, 0, 0.9])
    stacks = batch["pixels"][:, ::3, 0, 1] // 3
    assert stacks.tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3], [5, 5, 5]]


@pytest.mark.parametrize("capacity", [200, 70])
def test_sampling_is_uniform_over_windows_whatever_the_episodes_lengths(capacity):
    torch.manual_seed(0)
    played = Played([[None] * 79 + ["truncated"] + [None, None, None, "truncated"] * 3], nstep=3)
    buffer = played.make_buffer(capacity)
    buffer.extend(played.transitions)
    counts = Counter(buffer.sample(20_000)["action"][:, 0].long().tolist())
    assert counts.keys() == set(played.check(everything(buffer)))
    assert chisquare(list(counts.values())).pvalue > 1e-3


def test_an_abandoned_episode_is_not_continued():
    played = Played([[None, None, "diverged", None, None, None]], nstep=2)
    buffer = played.make_buffer(20)
    buffer.extend(played.transitions[:, :2])
    buffer.writer.abandon_episode(0)
    buffer.extend(played.transitions[:, 3:])
    assert played.check(everything(buffer)) == list(played.windows)


def test_sampling_before_the_first_window_or_after_emptying_is_refused():
    played = Played([[None] * 4], nstep=3)
    buffer = played.make_buffer(20)
    for _ in range(2):
        buffer.extend(played.transitions[:, :2])
        with pytest.raises(RuntimeError, match="no complete window"):
            buffer.sample(1)
        buffer.extend(played.transitions[:, 2:])
        assert played.check(everything(buffer)) == list(played.windows)
        buffer.empty()


def test_a_step_of_the_largest_task_takes_at_most_22_kb():
    storage = WindowStorage(torch.empty(501, 3, 84, 84, dtype=torch.uint8), action_dim=21)
    assert 3 * 84 * 84 < storage.nbytes / 500 <= 22_000


def test_it_works_with_a_stock_collector_and_a_shift_transform():
    torch.manual_seed(0)
    env = make_env(load_config(["image_size=24", "render=plain", "episode_frames=14"]))
    storage = WindowStorage(torch.empty(50, 3, 24, 24, dtype=torch.uint8), 1, discount=GAMMA)
    buffer = make_replay_buffer(storage, batch_size=8, transform=RandomShift())
    collector, batches = Collector(env, None, frames_per_batch=5, total_frames=20), []
    for batch in collector:
        buffer.extend(batch)
        batches.append(batch.clone())
    collector.shutdown()

    steps, stored = torch.cat(batches), everything(buffer)
    starts = torch.tensor([time for time in range(18) if time % 7 < 5])
    assert torch.equal(stored["pixels"], steps["pixels"][starts])
    assert torch.equal(stored["action"], steps["action"][starts])
    assert torch.equal(stored["next", "pixels"], steps["next", "pixels"][starts + 2])

    sample, offsets = buffer.sample(), torch.cartesian_prod(torch.arange(9), torch.arange(9))
    for key in ("pixels", ("next", "pixels")):
        originals = stored[key][sample["index"]]
        assert not torch.equal(sample[key], originals)
        for image, original in zip(sample[key], originals, strict=True):
            shifted = shift(original.expand(81, -1, -1, -1), offsets).round()
            assert (shifted == image).flatten(1).all(1).any()
