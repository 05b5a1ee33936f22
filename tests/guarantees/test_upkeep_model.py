"""Generated edits, accidents and commands. A run gives the right rows, or stops and names the command that does."""

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.cli.conftest import account, cli  # noqa: F401
from tests.guarantees.upkeep import World

FEEDS = CHOICES = st.integers(0, 1)
FILES = st.sampled_from([False, False, False, True])
MODES = st.sampled_from(["append", "upsert", "append", "hash_diff_upsert", "overwrite"])
SETTINGS = {
    "mode": MODES,
    "key": st.sampled_from(["ID", "K"]),
    "watermark": st.sampled_from(["ID", "TS"]),
    "region": st.sampled_from(["EU", "US", None]),
    "extra": st.just(True),
    "strict": st.booleans(),
    "unique": st.booleans(),
    "lookback": st.integers(0, 3),
}
TAMPERING = st.sampled_from(["clone", "truncate", "rename", "swap", "time travel", "replace", "drop"])
CHANGES = st.tuples(
    st.sampled_from([None, 0, -1]), st.sampled_from(["EU", "US"]), st.sampled_from([None, "v"]), st.integers(0, 1)
)


def step(name, *arguments):
    return st.tuples(st.just(name), *arguments)


ARRIVALS = step("arrive", FEEDS, st.lists(CHANGES, min_size=1, max_size=3))
RUNS = step("run", FEEDS, CHOICES)
UPSETS = st.one_of(
    st.sampled_from(list(SETTINGS)).flatmap(lambda name: step("edit", FEEDS, st.just(name), SETTINGS[name])),
    step("tamper", TAMPERING, st.integers(-2, 1)),
    step("add_feed", FILES, MODES),
)
COMMANDS = st.one_of(
    step("refresh", FEEDS, CHOICES),
    step("restate", FEEDS, st.integers(0, 3), st.integers(1, 4), CHOICES),
    step("replay", FEEDS, CHOICES),
    step("state", FEEDS, st.sampled_from(["set", "reset", "adopt"]), st.integers(0, 3)),
    step("discard", FEEDS),
    step("undo", st.integers(0, 2)),
)
FIRST_FEEDS = st.tuples(FILES, MODES, st.booleans(), st.sampled_from(["stop", "continue", "refresh", "stop"]))
DAYS = st.tuples(ARRIVALS, UPSETS, UPSETS | COMMANDS, RUNS | COMMANDS)


# Shrinking would take many minutes, and the steps are few enough to read.
@settings(
    derandomize=True, max_examples=10, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
@given(first=FIRST_FEEDS, days=st.lists(DAYS, min_size=3, max_size=4), choice=CHOICES)
def test_a_run_gives_the_right_rows_or_names_its_repair(sf, cli, account, tmp_path, first, days, choice):  # noqa: F811
    world = World(sf, cli, account, tmp_path, *first)
    world.run(0, choice)
    for name, *arguments in (one for day in days for one in day):
        getattr(world, name)(*arguments)
    world.finish(choice)
