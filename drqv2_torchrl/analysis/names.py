"""What people's names for columns, tasks, runs and folders say."""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from drqv2_torchrl.config.tasks import GYM_PREFIX, TIERS, canonical_task

BENCHMARK = frozenset(task for tasks in TIERS.values() for task in tasks)
UNNAMED_TASK = "an unnamed task"
PIXELS, STATES = "pixels", "states"

_OBSERVATION_WORDS = {
    **dict.fromkeys(("pixel", "pixels", "vision", "visual", "image", "images", "rgb"), PIXELS),
    **dict.fromkeys(("state", "states", "proprio", "proprioceptive"), STATES),
}
_STATISTICS = {"mean", "median", "average", "avg", "iqm", "std", "sem", "min", "max"}
_WHOLES = {"all", "overall", "total", "aggregate", "summary", "stats"}
_QUALIFIERS = {"normalized", "normalised", "human", "task", "tasks", "seeds", "score", "of", "over"}

_MORE_TASKS = (
    "dog_(?:stand|walk|trot|run|fetch)",
    "fish_(?:swim|upright)",
    "point_mass_(?:easy|hard)",
)
_KNOWN_TASKS = "|".join([*sorted(BENCHMARK, key=len)[::-1], *_MORE_TASKS])
_TASK_VARIANTS = "(?:_(?:backwards?|back|front|sparse|easy|hard))*"
_SUITE_TASK = f"(?:dmc_)?(?:ball_in_)?((?:{_KNOWN_TASKS}){_TASK_VARIANTS})".replace("_", r"[\W_]?")
_TASK_PATTERNS = (
    re.compile(r"(?<![a-z])(?:task|env)(?:_name)?(?:@_global_)?=([^,/ ]+?)(?:_tb)?(?=[,/ ]|$)"),
    re.compile(rf"(?<![a-z]){_SUITE_TASK}(?![a-z])", re.I),
    # The last id in a name, as methods such as DrQ-v2 and Simba-v2 have the same form.
    re.compile(r"(?<![A-Za-z])(?!Dr)([A-Z][a-z][A-Za-z0-9]*-v\d+)(?!.*[A-Z]\w*-v\d)"),
)
_SEED = re.compile(r"(?<![a-z])(?:seed|s|run|trial)[=_ -]?(\d+)(?![\d.])", re.I)
_DATE = r"20\d\d[-._]?(?:0[1-9]|1[0-2])[-._]?[0-3]\d(?:[T_ -][\d_:.+-]+)?"
_TIME = re.compile(rf"(?<![^\W_])(?:{_DATE}|1[5-9]\d{{8}})(?!\d)|^\d{{6}}(?=_|$)")
_SETTING_WORDS = {
    *("n", "k", "h", "v", "nstep", "steps", "lr", "batch", "size", "utd", "ratio", "horizon"),
    *("depth", "layers", "width", "repeat", "stack", "scale", "level", "version", "views"),
}
_QUANTITIES = {"return", "reward", "score", "success", "loss", "length", "entropy", "fps"}


def plain_name(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


@dataclass(frozen=True)
class Metric:
    """The quantity that is compared, as `--metric` names it."""

    name: str = "return"

    @property
    def is_return(self) -> bool:
        return plain_name(self.name) in ("return", "episodereturn")

    @property
    def is_success(self) -> bool:
        return plain_name(self.name) in ("success", "successrate")

    @property
    def label(self) -> str:
        usual = {self.is_return: "Episode return", self.is_success: "Success rate"}
        return usual.get(True, self.name)

    @property
    def best(self) -> float | None:
        """On the benchmark's tasks."""
        return 1000.0 if self.is_return else 1.0 if self.is_success else None

    def limits(self, tasks: Iterable[str]) -> tuple[float, float]:
        """What no score on these tasks, and so no interval, can leave."""
        if self.best and (self.is_success or BENCHMARK.issuperset(tasks)):
            return 0.0, self.best
        return -float("inf"), float("inf")

    def find(self, headings: Sequence[str]) -> str | None:
        return next(iter(self.candidates(headings)), None)

    def candidates(self, headings: Sequence[str]) -> list[str]:
        """The headings that may stand for it, best first: evaluations before training episodes."""
        known = (heading for heading in headings if plain_name(heading) in self._ranks)
        return sorted(known, key=lambda heading: self._ranks[plain_name(heading)])

    def is_belied_by(self, name: str) -> bool:
        """Whether a file of this name holds another quantity."""
        own = {"return", "reward", "score"} if self.is_return else set(_words(self.name))
        named = _QUANTITIES.intersection(_words(name))
        return bool(named) and not named & own

    @functools.cached_property
    def _ranks(self) -> dict[str, int]:
        own = plain_name(self.name)
        names, words = [own], [["success", "issuccess"] if self.is_success else [own]]
        if self.is_return:
            words = [["return", "reward", "rew"], ["score"]]  # A score is often something else.
        if self.is_return or self.is_success:
            names = []
        for alike in words:
            spellings = itertools.product(
                ("eval", "evaluation", "", "test", "charts", "rollout"),
                ("episode", "episodic", "ep", "mean", "avg", "average", "meanepisode", ""),
                alike,
                ("", "s", "rate", "mean", "avg"),
            )
            names += map("".join, spellings)
        return {name: rank for rank, name in enumerate(dict.fromkeys(names))}


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def observation_in(text: str) -> str | None:
    """Pixels or states, if the text names one of the two."""
    kinds = {_OBSERVATION_WORDS[word] for word in _words(text) if word in _OBSERVATION_WORDS}
    return kinds.pop() if len(kinds) == 1 else None


@functools.cache
def read_task(spelling: str) -> tuple[str, str | None]:
    """A task, and what it was learned from if the name says so, as `visual_walker_run` does."""
    task, words = canonical_task(spelling), _words(spelling)
    for word in words[:1] + words[-1:]:
        bare = canonical_task(task.removeprefix(f"{word}_").removesuffix(f"_{word}"))
        # Elsewhere such a word may be part of the task's own name, as in `image_sorting`.
        if word in _OBSERVATION_WORDS and (bare in BENCHMARK or word in ("visual", "proprio")):
            return bare, _OBSERVATION_WORDS[word]
    return task, None


def task_key(task: str) -> str:
    """Equal for `gym:HalfCheetah-v5` and `half_cheetah_v5`."""
    return plain_name(task.rpartition(":")[2] if task.startswith(GYM_PREFIX) else task)


@functools.cache
def is_summary(label: str) -> bool:
    """Whether a task or a seed is really a statistic over the others, like `stats_mean`."""
    words = _words(label)
    if words[:1] == ["stats"]:
        return True
    return set(words) - _QUALIFIERS <= _STATISTICS | _WHOLES and not set(words) <= _QUALIFIERS


def task_in(texts: Iterable[str]) -> str | None:
    found = (pattern.search(text) for text in texts for pattern in _TASK_PATTERNS)
    return next((match[1] for match in found if match), None)


def seed_in(texts: Iterable[str]) -> str | None:
    found = (_SEED.search(_without_task(text)) for text in texts)
    return next((str(int(match[1])) for match in found if match), None)


def counted_name(name: str) -> tuple[str, int] | None:
    """`("sac", 2)` for `sac_2`, unless the number is plainly a setting's, as in `nstep_2`."""
    match = re.fullmatch(r"(?:(.*[^\d_ -])[_ -]+)?(\d+)", _experiment_part(name))
    stem = (match[1] or "") if match else ""
    return (stem, int(match[2])) if match and not _SETTING_WORDS & {*_words(stem)[-1:]} else None


def experiment_of(path: Path) -> Path:
    """The path less the tasks, seeds and times in it, which differ within one experiment."""
    return Path(*filter(None, map(_experiment_part, path.parts)))


@functools.cache
def _experiment_part(part: str) -> str:
    rest = _SEED.sub("", _TIME.sub("", _without_task(part)))
    return re.sub(r"([-_,. ])[-_, ]+", r"\1", rest).strip("-_,. ")


def _without_task(text: str) -> str:
    pattern = next((pattern for pattern in _TASK_PATTERNS if pattern.search(text)), None)
    return pattern.sub("", text) if pattern else text
