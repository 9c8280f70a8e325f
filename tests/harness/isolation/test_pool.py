import itertools
import os
import time

import psutil
import pytest
from driving import is_gone, noted_pids

from knapbench.harness.isolation.child import Child
from knapbench.harness.isolation.environment import users_tuning
from knapbench.harness.isolation.failure import ChildError
from knapbench.harness.isolation.pool import run_each


def test_each_call_has_a_fresh_process_and_a_failure_spoils_no_other():
    calls = [
        ("os:getpid", ()),
        ("os:getpid", ()),
        ("os:abort", ()),
        ("builtins:int", ("x",)),
        ("knapbench.instances.quantities:parse_count", ("x",)),
        ("builtins:exec", ("import time; held = b'1' * 10**8; time.sleep(60)",)),
        ("builtins:len", ("abc",)),
    ]
    answers = dict(run_each(calls, timeout_s=50, memory_limit_bytes=5 * 10**7))
    assert len({answers[0], answers[1], os.getpid()}) == 3
    assert "SIGABRT" in str(answers[2])
    assert [answers[place].failure.is_input_error for place in (3, 4)] == [False, True]
    assert (answers[5].failure.status, answers[6]) == ("oom", 3)


def test_a_call_that_takes_too_long_is_stopped():
    ((_, error),) = run_each([("time:sleep", (1000,))], timeout_s=0.2)
    assert error.failure.status == "timeout"


def test_leaving_early_ends_the_calls_and_what_they_spawned(tmp_path):
    note = tmp_path / "pid"
    hang = ["sh", "-c", 'echo $$ > "$0"; exec sleep 1000', str(note)]
    answers = run_each([("subprocess:run", (hang,)), ("os:getpid", ())], jobs=2, timeout_s=1000)
    assert next(answers)[0] == 1
    (pid,) = noted_pids(note)
    answers.close()
    assert is_gone(pid)


def test_a_bug_in_a_child_keeps_its_traceback():
    with Child() as child, pytest.raises(ChildError) as raised:
        child.call(os.path.join, 1, timeout_s=60)
    assert "in join" in raised.value.__notes__[0]


def test_a_child_gets_the_users_tuning_and_not_its_hosts(monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    token = users_tuning.set({"MKL_NUM_THREADS": "2"})
    try:
        with Child() as child:
            names = ("MALLOC_TRIM_THRESHOLD_", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
            assert [child.call(os.getenv, name, timeout_s=60) for name in names] == [
                None,
                None,
                "2",
            ]
    finally:
        users_tuning.reset(token)


def test_watching_a_fork_does_not_walk_its_pages_at_every_look(monkeypatch):
    walks, walk = [], psutil.Process.memory_full_info
    monkeypatch.setattr(psutil.Process, "memory_full_info", lambda p: walks.append(p) or walk(p))
    monkeypatch.setattr(time, "thread_time", itertools.count().__next__)  # a walk takes a second
    assert dict(run_each([("os:system", ("sleep 0.5",))], timeout_s=50)) == {0: 0}
    assert len(walks) == len(set(walks)) > 0


STALLED_SPAWN = """
import os, subprocess
opener = subprocess.Popen(["sh", "-c", "sleep 1; : > " + pipe])
held = b"x" * 300_000_000
waits_for_opener = [(os.POSIX_SPAWN_OPEN, 0, pipe, os.O_RDONLY, 0)]
os.waitpid(os.posix_spawnp("true", ["true"], os.environ, file_actions=waits_for_opener), 0)
opener.wait()
"""


def test_a_child_that_has_yet_to_start_its_program_does_not_double_the_memory(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    calls = [("builtins:exec", (STALLED_SPAWN, {"pipe": str(pipe)}))]
    assert dict(run_each(calls, timeout_s=50, memory_limit_bytes=450_000_000)) == {0: None}
