"""Waits for a daemon that is stopped or busy, and a client's threads and forks."""

import contextlib
import fcntl
import os
import signal
import socket

import pytest
from conftest import eventually, free_address, lines_of, with_lock_file

CALLS = """
    import signal, sys, threading, numpy as np, hone

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.

    @hone.autotune(key=["n"], space={"b": [1, 2]})
    def same(n, *, b): return n

    calls = {
        "stats": hone.stats,
        "lookup": lambda: hone.lookup("softmax rows=2 cols=4"),
        "tune": lambda: hone.tune("softmax rows=2 cols=4"),
        "execute": lambda: hone.matmul(*np.ones((2, 1024, 1024), "f4")),
        "autotune": lambda: same(2),
        "once": lambda: hone.execute_with_tuning("nothing", [3], print, [1, 2]),
    }
    if sys.argv[1] == "connected":
        hone.stats()
    print("ready", flush=True)
    input()
    for name, call in calls.items():
        try:
            threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
            call()
        except KeyboardInterrupt:
            print(name)
"""
EVERY_CALL = ["stats", "lookup", "tune", "execute", "autotune", "once"]


@contextlib.contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("state", ["connected", "new"])
def test_ctrl_c_ends_every_call_to_a_stopped_daemon(daemon, state):
    daemon.variables["HONE_JOB"] = "training"
    process = daemon.start_python(CALLS, state)
    assert process.stdout.readline() == "ready\n"
    with stopped(daemon.daemon):
        output, errors = process.communicate("\n", timeout=60)
    assert (output.split(), errors) == (EVERY_CALL, "")


def test_ctrl_c_ends_the_wait_for_a_daemon_to_start(hone):
    program = hone.write("slow", '#!/bin/sh\nwhile [ -e "$0" ]; do sleep 0.1; done\n')
    program.chmod(0o755)
    hone.variables["HONE_PROGRAM"] = str(program)
    output, errors = hone.start_python(CALLS, "new").communicate("\n", timeout=60)
    program.unlink()
    assert (output.split(), errors) == (["ready", *EVERY_CALL], "")


@pytest.mark.beside
@pytest.mark.parametrize("transport", ["unix", "tcp"])
def test_a_silent_daemon_is_given_up_on_and_found_again(hone, transport):
    script = """
        import threading, time, warnings, hone

        @hone.autotune(key=["n"], space={"b": [1, 2]})
        def same(n, *, b): return n

        print(same(1), flush=True)
        input()
        for _ in range(20):  # Were each to wait as the first does, this would take minutes.
            try:
                hone.stats()
            except hone.UnavailableError as error:
                cause = error
        print(cause)
        print(same(2), hone.execute_with_tuning("pick", [3], str, ["first", "other"]), flush=True)
        input()
        print(hone.stats().tunes, flush=True)
        input()
        threading.Thread(target=hone.stats, daemon=True).start()
        time.sleep(0.2)
    """
    if transport == "tcp":
        address = free_address()
        hone.serve("--listen", address, "--insecure")
        hone.variables |= {"HONE_SERVER": address, "HONE_INSECURE": "true"}
    else:
        hone.serve()
    process = hone.start_python(script)

    def reply():
        print(file=process.stdin, flush=True)
        return process.stdout.readline()

    assert process.stdout.readline() == "1\n"
    with stopped(hone.daemon):
        assert f"{hone.variables['HONE_SERVER']} has been silent" in reply()
        assert process.stdout.readline() == "2 first\n"
    hone("ping")
    assert reply() == "1\n"
    with stopped(hone.daemon):
        _, errors = process.communicate("\n", timeout=60)
    assert process.returncode == 0, errors
    assert "Hone is waiting for the daemon" in errors
    assert "tuning in this process" in errors


def test_python_exits_cleanly_while_a_daemon_thread_makes_calls(daemon):
    script = """
        import threading, time, hone

        class Slow:
            def __del__(self, sleep=time.sleep): sleep(0.3)  # While the interpreter is ending.

        def ask(call=hone.stats):
            while True: call()

        hone.stats()
        hone.slow = Slow()
        threading.Thread(target=ask, daemon=True).start()
        time.sleep(0.1)
        print("done")
    """
    assert daemon.python(script) == ["done"]


@pytest.mark.beside
def test_a_command_gives_up_on_a_peer_that_never_greets(hone):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        errors = hone(f"--server 127.0.0.1:{mute.getsockname()[1]} --insecure stats", status=4)
    assert "waiting for the daemon" in errors
    assert "has been silent" in errors


@pytest.mark.beside
def test_a_long_wait_for_a_live_daemon_says_why_and_goes_on(hone):
    apart = with_lock_file(hone.write("lock", ""))
    hone.serve("--set", "tuning.trial_timeout=10m", prefix=apart, program="faulty_honed")
    gate = hone.write("gate", "")
    problem = f"twice n=8 candidates=gated file={gate}"
    with gate.open() as closed:
        fcntl.flock(closed, fcntl.LOCK_EX)
        waiter = hone.start("hone", "lookup", "--on-miss=wait", problem)
        assert "which tunes twice" in waiter.stderr.readline()
        # By now a server that takes offence at pings would have hung up, and the tune begun anew.
        eventually(lambda: hone.json("top")["queue"][0]["seconds"] > 30)
    assert "gated" in " ".join(lines_of(waiter))
    assert hone.json("stats")["misses"] == 1


def test_a_child_that_is_forked_beside_busy_threads_tunes_alone(daemon):
    script = """
        import itertools, os, signal, threading, warnings, hone

        @hone.autotune(key=["n"], space={"b": [1, 2]})
        def same(n, *, b): return n

        def work(n):
            hone.execute_with_tuning("once", [3], lambda _: 0, [1, 2])
            same(n)

        def keep_busy():
            for n in itertools.count():
                for _ in range(50):
                    hone.execute_with_tuning("once", [3], lambda _: 0, [1, 2])
                work(n)
                if done: return

        warnings.simplefilter("ignore")
        work(0)
        done = False
        threads = [threading.Thread(target=keep_busy) for _ in range(3)]
        for thread in threads: thread.start()
        statuses = set()
        for _ in range(200):
            if os.fork() == 0:
                signal.alarm(30)
                work(-1)
                os._exit(0)
            statuses.add(os.wait()[1])
        done = True
        print(statuses)
    """
    assert daemon.python(script) == ["{0}"]


@pytest.mark.parametrize("call", ["hone.matmul(x, x)[0, 0]", "inner(4.0)"])
def test_a_candidate_can_call_hone_from_a_pool_of_threads(hone, call):
    script = f"""
        import numpy as np, hone
        from concurrent.futures import ThreadPoolExecutor

        @hone.autotune(key=[], space={{"b": [1, 2]}})
        def inner(value, *, b): return value

        @hone.autotune(key=["x"], space={{"threads": [1, 2]}})
        def outer(x, *, threads):
            with ThreadPoolExecutor(threads) as pool:
                return sum(pool.map(lambda _: {call}, range(2)))

        print(outer(np.ones((4, 4), "f4")))
    """
    hone.serve("--set", "tuning.trial_timeout=1h", "--set", "tuning.compile_timeout=1h")
    assert hone.python(script) == ["8.0"]


def test_threads_that_tune_slow_candidates_both_share_their_verdicts(daemon):
    script = """
        import time, warnings, hone
        from concurrent.futures import ThreadPoolExecutor

        @hone.autotune(key=["n"], space={"b": [1]}, level="minimal")
        def nap(n, *, b): time.sleep(1.4)

        def call(n):
            time.sleep(0.5 * n)
            nap(n)

        warnings.simplefilter("error")
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(call, range(2)))
        print(hone.stats().verdicts)
    """
    assert daemon.python(script) == ["2"]
