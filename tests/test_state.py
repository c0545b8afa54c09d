import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gate import state as state_module
from gate.state import State
from gate.store.sqlite import SqliteStore


class Entry(msgspec.Struct):
    number: int


KEYS = st.sampled_from("abcdefg")
STEPS = st.one_of(
    st.tuples(st.just("put"), KEYS, st.none() | st.sampled_from([0, 1, 5, 59, 60, 61, 500])),
    st.tuples(st.just("delete"), KEYS, st.none()),
    st.tuples(st.just("wait"), st.none(), st.sampled_from([0, 1, 30, 60, 400])),
    st.tuples(st.sampled_from(["drain", "restart"]), st.none(), st.none()),
)


@settings(derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(STEPS, min_size=10, max_size=60))
def test_entries_and_timers_match_a_plain_dictionary_whenever_they_are_drained(steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(state_module, "_TIMERS_PER_WINDOW", 2)
        patch.setattr(state_module, "_MOST_CACHED", 2)
        store = SqliteStore(None)
        state, model, now = State(store), {}, 0.0
        for number, (step, key, seconds) in enumerate([*steps, ("wait", None, 1_000)]):
            if step == "put":
                model[key] = (number, None if seconds is None else now + seconds)
                state.put(key, Entry(number), model[key][1])
            elif step == "delete":
                model.pop(key, None)
                state.delete(key)
            elif step == "wait":
                now += seconds
                for timer in sorted(
                    (due, key) for key, (_, due) in model.items() if due is not None and due <= now
                ):
                    assert state.pop_due(now) == timer
                    state.delete(timer[1])
                    del model[timer[1]]
                assert state.pop_due(now) is None
            else:
                store.write(state.drain())
                state = State(store) if step == "restart" else state
        assert {key: state.get(key, Entry) for key in "abcdefg" if state.get(key, Entry)} == {
            key: Entry(number) for key, (number, _) in model.items()
        }
        store.close()
