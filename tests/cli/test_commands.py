import json
import os
import pty
import re

import pytest

PROBLEM = "matmul m=32 n=48 k=64"


def test_a_second_process_gets_the_tuned_answer_from_the_cache(hone):
    assert "tune it first" in hone(f"lookup {PROBLEM}", status=3)
    tuned = hone.json(f"tune {PROBLEM}")
    assert (tuned["problem"], tuned["source"]) == (f"{PROBLEM} dtype=f32 layout=nn", "tuned")
    assert hone.json(f"lookup {PROBLEM}") == tuned | {"source": "cache"}
    assert hone.json("list")["strategy"] == tuned["strategy"]
    assert hone.json(f"explain {PROBLEM}")["trials"][0]["time_us"] == tuned["time_us"]
    stats = hone.json("stats")
    assert [stats[name] for name in ("tunes", "hits", "misses", "verdicts")] == [1, 1, 2, 1]


def test_a_terminal_shows_a_progress_bar_and_the_leading_trials(hone):
    ours, theirs = pty.openpty()
    table, _ = hone.start("hone", "tune", PROBLEM, stderr=theirs).communicate()
    assert b"#] 4/4 screen, best " in os.read(ours, 4096)
    assert "samples" in table
    assert "(default)" in table


def test_a_workload_shows_its_place_and_the_time_left(hone):
    (hone.folder / "w.txt").write_text(f"{PROBLEM}\nmatmul m=8 n=8 k=8\n")
    ours, theirs = pty.openpty()
    hone.start("hone", "tune", "w.txt", stderr=theirs).communicate()
    assert re.search(rb"problem 2 of 2; about \d+ s left", os.read(ours, 4096))


def test_names_count_in_any_letter_case_and_a_job_may_have_any_name(hone):
    hone.variables |= {"HONE_JOB": "Übung \udcff\n" * 100, "HONE_LOG_DETAIL": "Full"}
    answer = hone.json("tune matmul m=4 n=4 k=4 dtype=BF16 --level Minimal --device CPU")
    assert answer["problem"] == "matmul m=4 n=4 k=4 dtype=bf16 layout=nn"
    assert hone.json(f"lookup {answer['problem']} --on-miss FAIL")["source"] == "cache"


@pytest.mark.parametrize(
    "problem",
    ["matmul m=64 n=64 k=64", "matmul m=64 n=64 k=64 precision=fp16", "softmax rows=9 cols=70"],
)
def test_a_budget_that_ends_before_the_reference_gives_the_default(hone, problem):
    answer = hone.json(f"tune {problem} --budget 0.001ms")
    explained = hone.json(f"explain {problem}")
    assert answer["incomplete"]
    assert answer["time_us"] > 0
    assert answer["strategy"] == explained["default"]
    assert "before the reference" in explained["why_stopped"]
    assert explained["trials"] == []
    assert not hone.json(f"tune {problem}")["incomplete"]
    assert hone.outcomes(problem)[explained["default"]] is None


def test_a_full_tune_times_what_the_cost_model_rules_out(hone):
    hone("tune matmul m=130 n=130 k=130 --level full")
    tried = [
        s
        for s in hone.outcomes("matmul m=130 n=130 k=130")
        if "isa=portable" in s and "threads=1 " in s
    ]
    assert len(tried) > 40


def test_explain_says_why_each_candidate_lost_and_how_near_the_limit_is(hone):
    hone("tune matmul m=256 n=256 k=256 --level balanced")
    explained = hone.json("explain matmul m=256 n=256 k=256")
    outcomes = [trial["outcome"] for trial in explained["trials"]]
    assert outcomes[0] == "won"
    assert "lost in screening" in outcomes
    times = [trial["time_us"] for trial in explained["trials"]]
    assert times[0] == explained["time_us"]
    assert times[1:] == sorted(times[1:])
    assert all(t >= times[0] for t, fate in zip(times, outcomes, strict=True) if "lost" in fate)
    assert explained["percent_of_limit"] == pytest.approx(
        100 * explained["limit_us"] / explained["time_us"], rel=1e-3
    )
    assert explained["why_won"]
    assert explained["why_stopped"]
    assert "% of the limit" in hone("explain matmul m=256 n=256 k=256")
    assert hone.json("devices")["ceilings"]["operations_per_second"]["f32"] > 0


def test_a_look_up_is_served_from_the_bucket_and_explain_says_so(hone):
    tuned = hone.json(f"tune {PROBLEM}")
    near = hone.json("lookup matmul m=30 n=48 k=64")
    assert (near["source"], near["measured_on"]) == ("bucket", tuned["problem"])
    assert f"gets the verdict of {PROBLEM}" in hone("explain matmul m=30 n=48 k=64", status=3)
    assert "the nearest is" in hone("explain matmul m=300 n=48 k=64", status=3)
    assert "timing mode: cold, now warm" in hone(f"explain {PROBLEM} --warm", status=3)
    hone("lookup matmul m=30 n=48 k=64 --level full", status=3)


@pytest.mark.parametrize("search", ["guided", "random", "exhaustive"])
def test_a_budget_of_evaluations_limits_any_search(hone, search):
    assert hone.json(f"tune {PROBLEM} --level full --search {search} --evaluations 3")["incomplete"]
    assert len(hone.json(f"explain {PROBLEM}")["trials"]) == 3


def test_a_hundred_problems_are_not_measured_again_after_a_restart(hone):
    (hone.folder / "w.txt").write_text("".join(f"matmul m={m} n=8 k=8\n" for m in range(1, 101)))
    hone("tune w.txt")
    hone.stop()
    assert hone("tune w.txt").count("(cache)") == 100
    stats = hone.json("stats")
    assert (stats["trials"], stats["compiles"]) == (0, 0)


def test_types_have_separate_verdicts(hone):
    assert hone.json(f"tune {PROBLEM} dtype=f16")["key"] != hone.json(f"tune {PROBLEM}")["key"]
    assert hone.json("stats")["verdicts"] == 2


def test_a_workload_is_tuned_line_by_line_unless_one_line_is_bad(hone):
    workload = hone.folder / "w.txt"
    workload.write_text(f"{PROBLEM}\nmatmul m=8 n=8 k=-8\n")
    assert "w.txt:2" in hone("tune w.txt", status=2)
    assert hone.json("stats")["verdicts"] == 0

    workload.write_text(f"{PROBLEM}\nmatmul m=8 n=8 k=8\n{PROBLEM}\n")
    sources = [json.loads(line)["source"] for line in hone("tune w.txt --json").splitlines()]
    assert sources == ["tuned", "tuned", "cache"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tune gemm m=1 n=1 k=1", "unknown operation 'gemm'"),
        ("tune matmul m=-1 n=1 k=1", "negative"),
        ("tune matmul m=9223372036854775807 n=2 k=2", "overflows"),
        (f"tune {PROBLEM} --level most", "tuning.level"),
        (f"tune {PROBLEM} --budget soon", "--budget"),
        (f"tune {PROBLEM} --device tpu", "the device 'tpu' is not"),
        (f"tune {PROBLEM} --device gpu", "there is no gpu:0"),
        (f"lookup {PROBLEM} --on-miss cry", "--on-miss"),
        ("tune missing.txt", "missing.txt"),
        ("frobnicate", "subcommand"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(hone, line, cause):
    pid = hone.json("stats")["pid"]
    assert cause in hone(line, status=2)
    stats = hone.json("stats")
    assert (stats["pid"], stats["tunes"], stats["verdicts"]) == (pid, 0, 0)


def test_the_cpu_is_always_the_last_device(hone):
    assert json.loads(hone("devices --json").splitlines()[-1])["device"] == "cpu"


def test_a_named_server_that_is_away_is_not_started(hone):
    assert "no daemon answers" in hone("--server unix:nobody stats", status=4)
    assert "no daemon answers" in hone("stop", status=4)
