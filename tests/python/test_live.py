"""Run-once tuning and live profiles, and on the GPU how plans follow new verdicts."""

import concurrent.futures
import contextlib
import signal
import time

import numpy as np
import pytest
from conftest import eventually

import hone as package

TIMES = {"first": 0.012, "best": 0.0005, "other": 0.006}
ONE_CALL = f"""
    import time, hone
    times = {TIMES}
    def work(strategy):
        time.sleep(times[strategy])
        return strategy
    print(hone.execute_with_tuning("blur", [(30, 40)], work, times))
"""
STEADY = """
    import os, signal, sys, time, hone
    def work(fails):
        time.sleep(0.0002)
        return 1 / (not fails)
    def call(fails=False):
        start = time.monotonic()
        hone.execute_with_tuning("blur", [1], lambda _: work(fails), ["only"])
        return time.monotonic() - start
    for _ in range(30):
        call()
    hone.profiles()
    print("warm", flush=True)
    input()
    print(max(call() for _ in range(2000)), flush=True)
    if os.fork() == 0:  # With a report on its way.
        signal.alarm(60)
        try:
            call(fails=True)
        except ZeroDivisionError:
            print(len([call() for _ in range(300)]))
        sys.exit()
    sys.exit(os.wait()[1])
"""
AGING = """
    source = "aging.cu"
    function = "aging"
    grid = "1"
    block = "1"
    arguments = [{ name = "y", type = "f32", shape = [1], access = "write" }]
    [parameters]
    STEADY = [0, 1]
"""


def sleeper(client, times):
    def work(strategy):
        time.sleep(times[strategy])
        return strategy

    return lambda: package.execute_with_tuning("blur", [(30, 40)], work, times, client=client)


def test_processes_of_one_call_explore_together_and_the_winner_is_stored(daemon):
    ran = [daemon.python(ONE_CALL)[0] for _ in range(7)]
    assert set(ran[:3]) == set(TIMES)
    assert [row["strategy"] for row in daemon.rows("list")] == ["best"]
    daemon.stop()
    assert daemon.python(ONE_CALL) == ["first"]
    daemon.serve()
    assert daemon.python(ONE_CALL) == ["best"]
    assert daemon.json("stats")["tunes"] == 0


def test_a_winner_that_turns_slow_is_replaced(client):
    times = dict(TIMES)
    call = sleeper(client, times)
    assert [call() for _ in range(400)][-1] == "best"
    times["best"] = 0.02
    ran = [call() for _ in range(200)]
    assert ran[-30:].count("other") > 25
    assert client.stats().retunes >= 1


def test_a_pin_holds_run_once_work(daemon, client):
    call = sleeper(client, TIMES)
    while not daemon.rows("list"):
        call()
    daemon("pin blur --strategy other")
    package.clear_cache(client=client)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: call(), range(40))) == {"other"}


@pytest.mark.parametrize("good_calls", [1, 60])
def test_a_strategy_that_starts_to_fail_is_left_out(daemon, client, good_calls):
    ran = []

    def work(strategy):
        ran.append(strategy)
        if strategy == "flaky" and ran.count(strategy) > good_calls:
            raise KeyError(strategy)
        time.sleep(0.005 if strategy == "sound" else 0)

    for _ in range(120):
        with contextlib.suppress(KeyError):
            package.execute_with_tuning("blur", [1], work, ["sound", "flaky"], client=client)
    assert good_calls < ran.count("flaky") <= good_calls + 4
    assert [row["strategy"] for row in daemon.rows("list")] == ["sound"]


def test_a_stopped_daemon_holds_up_neither_steady_work_nor_a_forked_child(daemon):
    process = daemon.start_python(STEADY)
    assert process.stdout.readline() == "warm\n"
    daemon.daemon.send_signal(signal.SIGSTOP)
    try:
        output, errors = process.communicate("\n", timeout=120)
    finally:
        daemon.daemon.send_signal(signal.SIGCONT)
    assert process.returncode == 0, errors
    longest, calls_of_child = map(float, output.split())
    assert longest < 2  # A report's deadline.
    assert calls_of_child == 300


def test_calls_between_turns_are_counted(client):
    def call(seconds):
        package.execute_with_tuning("nap", [1], lambda _: time.sleep(seconds), [1], client=client)

    for _ in range(2000):
        call(0)
    with pytest.raises(ValueError, match="negative"):
        call(-1)  # A failure is reported at once, and so is a long call.
    call(1.1)
    assert [profile.calls for profile in package.profiles(client=client)] == [2002]


def test_work_runs_exactly_once_even_if_it_raises(client):
    calls = []

    def work(strategy):
        calls.append(strategy)
        raise KeyError(strategy)

    for _ in range(9):
        with pytest.raises(KeyError):
            package.execute_with_tuning("sort", [np.zeros(3), 7], work, client=client)
    assert calls[:3] == ["sequential", "simd", "parallel"]
    for shapes, strategies in (([-1], None), (["wide"], None), ([1], []), ([1], [1, "1"])):
        with pytest.raises(package.InvalidArgumentError):
            package.execute_with_tuning("sort", shapes, work, strategies, client=client)
    assert len(calls) == 9
    assert package.execute_with_tuning("sort", [10**8], str, client=client) == "parallel"


def test_executions_are_profiled_while_the_client_wants_that(daemon, client):
    x = np.ones((64, 1000), np.float32)
    for on in (True, False, True):
        package.set_profiling(on, client=client)
        package.execute("softmax", x, client=client)
    (profile,) = package.profiles("softmax", history=True, client=client)
    assert (profile.runner, profile.calls, len(profile.history)) == ("daemon", 2, 2)
    first, second = profile.history
    assert profile.average.duration_us == pytest.approx(
        0.9 * first.duration_us + 0.1 * second.duration_us
    )
    assert first.bytes_per_second == pytest.approx(2e6 * x.nbytes / first.duration_us)
    assert first.cpu_utilization >= 0
    assert ("threads" in profile.features) == profile.strategy.startswith("parallel")
    assert daemon.json("profile softmax --history")["history"][0]["duration_us"] > 0
    assert "softmax rows=64 cols=1000" in daemon("profile")
    assert not package.profiles("matmul", client=client)


@pytest.fixture
def launching(gpu, monkeypatch):
    """A client that samples and reports often."""
    gpu.serve("--set", "tuning.background_share=1")
    monkeypatch.setenv("HONE_LIVE_SAMPLE_EVERY", "5")
    monkeypatch.setenv("HONE_LIVE_REPORT_EVERY", "50ms")
    return package.Client(gpu.variables["HONE_SERVER"])


def test_on_the_gpu_a_hot_plan_is_sampled_tuned_and_replaced(gpu, launching):
    import torch

    x = torch.randn(100, 512, device="cuda")
    problem = "softmax rows=100 cols=512"
    launching.tune("softmax rows=99 cols=512")
    plan = launching.resolve(problem)
    assert plan.answer.source == "bucket"
    y = torch.empty_like(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(20):
            plan.launch(
                [x.data_ptr(), y.data_ptr()], stream=torch.cuda.current_stream().cuda_stream
            )
    graph.replay()
    torch.testing.assert_close(y, x.softmax(-1))
    for _ in range(1000):
        plan.launch([x.data_ptr(), y.data_ptr()])
        torch.cuda.synchronize()
    (profile,) = package.profiles(client=launching)
    assert (profile.runner, profile.calls) == ("client", 1020)
    assert profile.samples > 50
    assert profile.average.cpu_utilization is None
    eventually(lambda: plan.superseded)
    plan = launching.resolve(problem)
    assert (plan.answer.source, plan.superseded) == ("cache", False)

    package.set_profiling(False, client=launching)
    plan.launch([x.data_ptr(), y.data_ptr()])
    assert sum(profile.calls for profile in package.profiles(client=launching)) == 1020
    package.clear_cache(client=launching)
    assert plan.superseded


@pytest.mark.parametrize("level", ["debug", "balanced"])
def test_on_the_gpu_the_debug_level_waits_for_each_launch(gpu, level):
    import torch

    gpu.serve("--set", f"gpu.optimization_level={level}")
    client = package.Client(gpu.variables["HONE_SERVER"])
    x = torch.randn(100, 512, device="cuda")
    package.execute("softmax", x, client=client)
    torch.cuda._sleep(500_000_000)
    package.execute("softmax", x, client=client)
    assert torch.cuda.current_stream().query() == (level == "debug")


def test_on_the_gpu_a_kernel_that_turns_slow_is_replaced(gpu, launching):
    import torch

    cupy = pytest.importorskip("cupy")
    clock = """
        __device__ long long Now() {
          long long now;
          asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
          return now;
        }"""
    now = cupy.zeros(1, "int64")
    tell = 'extern "C" __global__ void tell(long long* to) { *to = Now(); }'
    cupy.RawKernel(clock + tell, "tell")((1,), (1,), (now,))
    turning, turns_at = int(now[0]) + 25 * 10**9, time.monotonic() + 25
    gpu.write(
        "aging.cu",
        f"""{clock}
        __global__ void aging(float* y) {{
          const long long start = Now();
          while (Now() - start < (STEADY ? 200000 : start < {turning}LL ? 20000 : 900000)) {{}}
          *y = 1;
        }}""",
    )
    file = gpu.write("aging.toml", AGING)
    kernel = package.define(file, client=launching)
    y = torch.zeros(1, device="cuda")

    def strategies_after(calls):
        for _ in range(calls):
            kernel(y)
            torch.cuda.synchronize()
        return [profile.strategy for profile in package.profiles(client=launching)]

    assert strategies_after(300) == ["aging STEADY=0"]
    time.sleep(max(turns_at - time.monotonic(), 0))
    strategies_after(5 * 200)
    eventually(lambda: strategies_after(1)[0] == "aging STEADY=1")


def test_on_the_gpu_adaptive_precision_is_chosen_on_the_first_calls_data(launching):
    import torch

    a, b = (torch.randn(2048, 2048, device="cuda") for _ in range(2))
    exact = a.double() @ b.double()
    for bound, scale, least in ((1e-9, 1, 0), (1e-3, 1, 1e-4), (2e-3, 1e6, 0)):
        for _ in range(2):
            c = package.execute(
                "matmul", a * scale, b, client=launching, precision="adaptive", max_error=bound
            )
            assert least < (c / scale - exact).norm() / exact.norm() < (bound if least else 1e-5)
