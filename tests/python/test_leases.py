"""@hone.autotune, between processes."""

import multiprocessing
import signal
import time
import warnings

import numpy as np
import pytest
from conftest import eventually, lines_of

import hone

# Its argument says what the quick candidate does in this process.
SCRIPT = """
    import ctypes, os, signal, sys, time, hone

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.

    @hone.autotune(key=[], wait=sys.argv[1] != "hurried")
    def slow():
        time.sleep(0.005)

    @slow.candidate()
    def quick():
        role = sys.argv[1]
        if role == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        if role == "aborts":
            os.abort()
        if role == "faults":
            ctypes.string_at(0)
        if role == "holds" and not os.path.exists("open"):
            os.write(1, b"holding\\n")
            while not os.path.exists("open"):
                time.sleep(0.01)

    choice = slow.choose()
    print(choice.name, choice.source, len(choice.trials))
"""


def start_holder(daemon):
    holder = daemon.start_python(SCRIPT, "holds")
    assert holder.stdout.readline() == "holding\n"
    return holder


def start_waiters(daemon, client, count=1):
    misses = client.stats().misses
    waiters = [daemon.start_python(SCRIPT, "waits") for _ in range(count)]
    eventually(lambda: client.stats().misses == misses + count)
    return waiters


def test_one_process_measures_for_all_and_for_a_restart(daemon, client):
    holder = start_holder(daemon)
    waiters = start_waiters(daemon, client, 3)
    assert daemon.python(SCRIPT, "hurried") == ["slow default 0"]
    (daemon.folder / "open").touch()
    assert lines_of(holder) == ["quick tuned 2"]
    assert [lines_of(waiter) for waiter in waiters] == [["quick tuned 0"]] * 3
    assert client.stats().tunes == 1
    daemon.stop()
    daemon.serve()
    assert daemon.python(SCRIPT, "dies") == ["quick cache 0"]


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP, signal.SIGINT])
def test_a_waiter_takes_over_from_a_holder_that_is_gone(daemon, client, fate):
    holder = start_holder(daemon)
    [waiter] = start_waiters(daemon, client)
    holder.send_signal(fate)
    try:
        assert lines_of(waiter)[0].startswith("quick tuned")
        if fate == signal.SIGSTOP:
            (daemon.folder / "open").touch()
            holder.send_signal(signal.SIGCONT)
            assert lines_of(holder)[0].startswith("quick cache")
    finally:
        holder.kill()
        holder.wait()


def test_ctrl_c_ends_a_wait(daemon, client):
    holder = start_holder(daemon)
    [waiter] = start_waiters(daemon, client)
    waiter.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in waiter.communicate(timeout=60)[1]
    (daemon.folder / "open").touch()
    assert lines_of(holder) == ["quick tuned 2"]


def test_a_holder_finishes_alone_if_the_daemon_dies(daemon):
    holder = start_holder(daemon)
    daemon.daemon.kill()
    daemon.daemon.wait()
    (daemon.folder / "open").touch()
    assert lines_of(holder) == ["quick tuned 2"]


@pytest.mark.parametrize(
    ("role", "fate", "deaths", "winner"),
    [
        ("faults", signal.SIGSEGV, 1, "quick"),
        ("faults", signal.SIGSEGV, 2, "slow"),
        ("aborts", signal.SIGABRT, 2, "slow"),
        ("dies", signal.SIGKILL, 4, "quick"),
        ("dies", signal.SIGKILL, 5, "slow"),
    ],
)
def test_a_candidate_that_keeps_killing_its_process_is_skipped_until_forgotten(
    daemon, role, fate, deaths, winner
):
    for _ in range(deaths):
        daemon.python(SCRIPT, role, status=-fate)
        eventually(lambda: daemon.json("stats")["queued"] == 0)
    daemon.stop()
    daemon.serve()
    assert daemon.python(SCRIPT, "lives")[0].startswith(f"{winner} tuned")
    assert (f"quick: {deaths} times in a row" in daemon("explain slow")) == (winner == "slow")
    daemon("forget slow")
    assert daemon.python(SCRIPT, "lives")[0].startswith("quick tuned")


def test_ranks_of_a_job_get_one_answer_across_a_retune(daemon):
    script = """
        import sys, time, hone

        def allowed(parameters, key):
            return str(parameters["way"]) in sys.argv[1]

        @hone.autotune(key=[], space={"way": [0, 1]}, condition=allowed)
        def work(*, way):
            time.sleep(0.005 * way)

        print(work.choose().parameters["way"], flush=True)
        sys.stdin.read()
    """
    daemon.variables["HONE_JOB"] = "training"
    early = daemon.start_python(script, "01")
    assert early.stdout.readline() == "0\n"
    del daemon.variables["HONE_JOB"]
    assert daemon.python(script, "1") == ["1"]  # It may not run the stored winner, so it retunes.
    assert daemon.python(script, "01") == ["1"]
    daemon.variables["HONE_JOB"] = "training"
    assert daemon.python(script, "01") == ["0"]
    lines_of(early)


def rank(number, partner, server, results):
    def exchange(mine):
        partner.send(mine)
        return partner.recv()

    @hone.autotune(
        key=[],
        space={"way": [0, 1, 2]},
        agree=lambda numbers: list(map(max, numbers, exchange(numbers))),
        client=hone.Client(server),
    )
    def collective(*, way):
        assert exchange(way) == way
        time.sleep(0.004 if way == 2 else 0.012 * (way == number))  # Each favours its own.

    choice = collective.choose()
    results.put((choice.parameters["way"], [trial.failure for trial in choice.trials]))


def test_candidates_that_communicate_run_in_step_on_all_ranks(daemon):
    spawn = multiprocessing.get_context("spawn")
    results, server = spawn.Queue(), daemon.variables["HONE_SERVER"]
    for number, partner in enumerate(spawn.Pipe()):
        spawn.Process(target=rank, args=(number, partner, server, results), daemon=True).start()
    assert [results.get(timeout=60) for _ in range(2)] == [(2, ["", "", ""])] * 2


def rank_after_warm_up(real, same_sizes, partner, server, results):
    def exchange(mine):
        partner.send(mine)
        return partner.recv()

    def agree(numbers):
        return list(map(max, numbers, exchange(numbers)))

    options = {"agree": agree, "same_sizes": same_sizes, "client": hone.Client(server)}

    @hone.autotune(key=[], space={"careful": [1, 0]}, writes=[], **options)
    def magnitude(x, *, careful):
        assert exchange(careful) == careful
        time.sleep(0.01 * careful)
        return abs(x) if careful else +x

    warnings.simplefilter("ignore")
    warm_ups = [np.zeros(3) if min(real) < 0 else np.array(real)] * 3
    calls = [*warm_ups, np.array(real), np.array(real)]
    results.put([magnitude.choose(x).parameters["careful"] for x in calls])


@pytest.mark.parametrize("same_sizes", [False, True])
def test_ranks_check_a_winner_together_when_any_ends_its_warm_up(daemon, same_sizes):
    spawn = multiprocessing.get_context("spawn")
    results, server = spawn.Queue(), daemon.variables["HONE_SERVER"]
    for real, partner in zip([[1.0, 2, 3], [1.0, -2, 3]], spawn.Pipe(), strict=True):
        arguments = real, same_sizes, partner, server, results
        spawn.Process(target=rank_after_warm_up, args=arguments, daemon=True).start()
    assert [results.get(timeout=60) for _ in range(2)] == [[0, 0, 0, 1, 1]] * 2


def rank_with_sizes(lengths, same_sizes, partner, server, results):
    questions = []

    def exchange(mine):
        partner.send(mine)
        return partner.recv()

    def agree(numbers):
        questions.append(numbers)
        return list(map(max, numbers, exchange(numbers)))

    options = {"agree": agree, "same_sizes": same_sizes, "client": hone.Client(server)}

    @hone.autotune(key=[], space={"block": [1, 4]}, writes=[], **options)
    def total(x, *, block):
        assert exchange(block) == block
        time.sleep(0.01 * (block == 1))
        return x[: len(x) // block * block].sum()

    warnings.simplefilter("ignore")
    seen = []
    for length in lengths:
        x = np.arange(1.0, length + 1) ** 2
        assert total(x) == x.sum()
        questions.clear()
        seen.append((total.choose(x).parameters["block"], len(questions)))
    results.put(seen)


@pytest.mark.parametrize(
    ("lengths", "same_sizes", "blocks"),
    [
        ([[8, 12, 10, 8], [8, 12, 10, 8]], True, [4, 4, 1, 4]),
        ([[8, 8, 8, 8, 16], [8, 12, 10, 12, 10]], False, [4, 4, 1, 4, 1]),
    ],
)
def test_ranks_check_a_winner_together_when_any_meets_new_sizes(
    daemon, lengths, same_sizes, blocks
):
    spawn = multiprocessing.get_context("spawn")
    results, server = spawn.Queue(), daemon.variables["HONE_SERVER"]
    for own, partner in zip(lengths, spawn.Pipe(), strict=True):
        arguments = own, same_sizes, partner, server, results
        spawn.Process(target=rank_with_sizes, args=arguments, daemon=True).start()
    expected = [(block, 0 if same_sizes else 1) for block in blocks]
    assert [results.get(timeout=60) for _ in range(2)] == [expected] * 2
