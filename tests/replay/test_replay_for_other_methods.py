"""Sequences, several observations, further fields and priorities."""

from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numbered_episodes import GAMMA, Played, everything, images, reward_of, scripts, seeded
from scipy.stats import chisquare

from drqv2_torchrl.augmentations import RandomShift
from drqv2_torchrl.replay import (
    FadingWindowSampler,
    PriorityWindowSampler,
    WindowStorage,
    make_replay_buffer,
    make_sequence_buffer,
)


def actions_of(batch):
    return batch["action"].flatten(1)[:, 0].long().tolist()


@seeded
@given(script=scripts(), capacity=st.integers(8, 100), nstep=st.integers(1, 5))
def test_sequences_and_shorter_transitions_start_at_the_same_windows(script, capacity, nstep):
    played = Played(script, nstep=5)
    buffer = played.make_buffer(capacity, nstep)
    buffer.extend(played.transitions)
    sequences, transitions = make_sequence_buffer(buffer)[:], everything(buffer)
    assert actions_of(sequences) == actions_of(transitions)
    if capacity >= played.frames:
        assert sorted(actions_of(sequences)) == sorted(played.windows)
    for start, sequence, transition in zip(
        actions_of(sequences), sequences, transitions, strict=True
    ):
        window = played.windows[start]
        length, rewards = len(window.actions), [reward_of(each) for each in window.actions]
        padding, is_terminal = [0] * (5 - length), window.discount == 0
        stacks = images(torch.tensor(window.stacks + window.stacks[-1:] * len(padding)))
        assert torch.equal(sequence["pixels"], stacks)
        assert sequence["action"][:, 0].tolist() == window.actions + padding
        assert sequence["reward"][:, 0].tolist() == rewards + padding
        assert sequence["played"][:, 0].tolist() == [1] * length + padding
        assert sequence["terminated"][:, 0].tolist() == [0] * (length - 1) + [is_terminal] + padding

        steps = min(nstep, length)
        total = sum(GAMMA**i * reward for i, reward in enumerate(rewards[:steps]))
        discount = 0 if is_terminal and steps == length else GAMMA**steps
        assert torch.equal(transition["pixels"], stacks[0])
        assert torch.equal(transition["next", "pixels"], stacks[steps])
        assert transition["next", "reward"].item() == pytest.approx(total)
        assert transition["next", "discount"].item() == pytest.approx(discount)


def test_each_stack_of_a_sequence_is_shifted_on_its_own():
    torch.manual_seed(0)
    transitions = Played([[None] * 8], nstep=5).transitions
    still = torch.arange(144).byte().view(12, 12).expand(1, 8, 9, 12, 12)
    storage = WindowStorage(torch.zeros(9, 3, 12, 12).byte(), 2, horizon=5)
    buffer = make_replay_buffer(storage, transform=RandomShift(), batch_size=4)
    buffer.extend(transitions.update({"pixels": still, ("next", "pixels"): still}))
    pixels = make_sequence_buffer(buffer).sample()["pixels"]
    assert pixels.shape == (4, 6, 9, 12, 12) and (pixels == pixels[:, :, :1]).all()
    assert all(len(stacks.unique(dim=0)) > 3 for stacks in pixels)


@settings(seeded, max_examples=15)
@given(script=scripts(), capacity=st.integers(8, 60))
def test_further_observations_and_fields_stay_with_their_steps(script, capacity, tmp_path_factory):
    played = Played(script, nstep=3)
    steps = played.transitions
    for level in (steps, steps["next"]):
        level["joints"] = level["pixels"][:, :, -1, 0].float()
        level["wrist"] = 255 - level["pixels"][:, :, 3:]
    steps["log_prob"], steps["next", "success"] = -steps["action"], steps["action"][..., 0] % 2 == 0

    def make_buffer():
        renders = {key: torch.zeros(capacity, 3, 1, 2).byte() for key in ("pixels", "wrist")}
        renders["joints"] = torch.zeros(capacity, 2)
        fields = {"log_prob": torch.zeros(2), ("next", "success"): torch.tensor(False)}
        stacks = {"pixels": 3, "wrist": 2, "joints": 1}
        return make_replay_buffer(WindowStorage(renders, 2, stacks, 3, GAMMA, fields=fields))

    written, buffer, folder = make_buffer(), make_buffer(), tmp_path_factory.mktemp("replay")
    written.extend(steps)
    written.dumps(folder)
    buffer.loads(folder)
    batch, sequences = everything(buffer), make_sequence_buffer(buffer)[:]
    assert played.check(batch) == played.check(everything(written))
    for level in (batch, batch["next"], sequences):
        assert torch.equal(level["joints"], level["pixels"][..., -1, 0, :].float())
        assert torch.equal(level["wrist"], 255 - level["pixels"][..., 3:, :, :])
    for level in (batch, sequences):
        action = level["action"][..., 0]
        assert torch.equal(level["log_prob"], -level["action"])
        assert torch.equal(level["next", "success"], (action % 2 == 0) & (action != 0))


def test_a_field_of_another_shape_is_refused_and_nothing_is_stored():
    steps = Played([[None] * 4], nstep=3).transitions
    storage = WindowStorage(torch.zeros(9, 3, 1, 2).byte(), 2, fields={"x": torch.zeros(3)})
    with pytest.raises(ValueError, match=r"x .*\[3\], not \[1\]"):
        make_replay_buffer(storage).extend(steps.set("x", torch.zeros(1, 4, 1)))
    assert storage.next_row == 0


def assert_drawn_in_proportion(buffer, priorities):
    counts = Counter(actions_of(buffer.sample(30_000)))
    assert counts.keys() == priorities.keys()
    expected = [30_000 * priorities[key] / sum(priorities.values()) for key in counts]
    assert chisquare(list(counts.values()), expected).pvalue > 1e-4


@pytest.mark.parametrize("branches", [4, 128])
@pytest.mark.parametrize("capacity", [15, 16, 64, 300])
def test_sampling_follows_the_priorities_as_the_ring_turns(capacity, branches, monkeypatch):
    monkeypatch.setattr("drqv2_torchrl.replay.samplers._BRANCHES", branches)
    torch.manual_seed(0)
    played = Played([([None] * 20 + ["terminated"]) * 20], nstep=3)
    buffer = played.make_buffer(capacity, sampler=PriorityWindowSampler)
    priorities, largest, earlier = {}, 1.0, None
    for piece in played.transitions.split([9, 1, 2, 150, 3, 250, 5], dim=1):
        buffer.extend(piece)
        priorities = {key: priorities.get(key, largest) for key in played.check(everything(buffer))}
        if earlier is not None:  # Some of its windows have since moved, and some are gone.
            new = 0.5 + earlier["action"][:, 0] % 4
            buffer.update_priority(earlier["index"], new)
            written = dict(zip(actions_of(earlier), new.tolist(), strict=True))
            priorities = {key: written.get(key, old) for key, old in priorities.items()}
            largest = max(largest, *written.values())
        assert_drawn_in_proportion(buffer, priorities)
        earlier = buffer.sample(12)
    assert_drawn_in_proportion(make_sequence_buffer(buffer), priorities)


@pytest.mark.parametrize("capacity", [12, 30, 90])
def test_priorities_are_saved_and_load_into_any_capacity(capacity, tmp_path):
    torch.manual_seed(0)
    played = Played([[None] * 60], nstep=3)
    old, new = (played.make_buffer(size, sampler=PriorityWindowSampler) for size in (30, capacity))
    old.extend(played.transitions[:, :50])
    old.update_priority(torch.arange(len(old)), everything(old)["action"][:, 0])
    old.dumps(tmp_path)
    new.loads(tmp_path)
    new.extend(played.transitions[:, 50:53])
    assert_drawn_in_proportion(new, {key: min(key, 48) for key in played.check(everything(new))})


@pytest.mark.parametrize("capacity", [15, 64, 300])
@pytest.mark.parametrize(("fading", "floor"), [(0.9, 0.1), (0.99, 0.1), (1, 0.1), (0.9, 1)])
def test_priorities_fade_with_age_as_the_ring_turns(capacity, fading, floor):
    torch.manual_seed(0)
    played = Played([([None] * 20 + ["terminated"]) * 20], nstep=3)
    buffer = played.make_buffer(capacity, sampler=lambda s: FadingWindowSampler(s, fading, floor))
    for piece in played.transitions.split([9, 153, 258], dim=1):
        buffer.extend(piece)
        newest_first = actions_of(everything(buffer))[::-1]
        buffer.update_priority(
            torch.arange(len(buffer)), 1 + everything(buffer)["action"][:, 0] % 4
        )
        weights = {k: (1 + k % 4) * max(floor, fading**age) for age, k in enumerate(newest_first)}
        assert_drawn_in_proportion(buffer, weights)
    assert_drawn_in_proportion(make_sequence_buffer(buffer), weights)
