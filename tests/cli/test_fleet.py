"""Several daemons that share verdicts, through a real PostgreSQL or through a folder."""

import contextlib
import fcntl
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import BIN, eventually, lines_of
from test_kernels import define

RACE = "twice n=8 candidates=slow,quick"
PASSWORD = "open-sesame"


class Postgres:
    """A server of its own, on a Unix socket."""

    def __init__(self, programs, folder):
        self.programs, self.folder = programs, folder
        self.target = f"host={folder} user=hone dbname=postgres password={PASSWORD}"
        self.user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self.user:
            shutil.chown(folder, self.user)
        self.run("initdb", "--no-sync", "--auth=trust", "--username=hone", "data")

    def run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        return subprocess.check_output(command, cwd=self.folder, user=self.user, text=True)

    def start(self):
        options = f"-k {self.folder} -h '' -F"
        self.run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self.run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def ask(self, query):
        return self.run("psql", self.target, "-Atc", query).strip()


@pytest.fixture
def postgres():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        server = Postgres(found[-1].parent, Path(folder))
        server.start()
        yield server
        with contextlib.suppress(subprocess.CalledProcessError):
            server.stop()


@pytest.fixture
def member(node):
    """Makes a node whose clients start its daemon, and start it again if it dies."""

    def make(**variables):
        variables = {"HONE_PROGRAM": BIN / "faulty_honed", "HONE_FLEET_POLL": "200ms"} | variables
        programs = node(**variables)
        programs("stats")
        return programs

    return make


@pytest.fixture(params=["postgres", "folder"])
def tier(request, tmp_path):
    if request.param == "folder":
        return {"HONE_FLEET_FOLDER": tmp_path / "shared"}
    return {"HONE_POSTGRES": request.getfixturevalue("postgres").target}


def measurements(programs):
    return {row["key"]: (row["fingerprint"], row["strategy"]) for row in programs.rows("list")}


def converge(nodes, count):
    def agreed():
        first, *others = map(measurements, nodes)
        return len(first) == count and all(other == first for other in others)

    eventually(agreed)


def history(programs):
    with contextlib.closing(sqlite3.connect(programs.store)) as database:
        return [time for (time,) in database.execute("SELECT time_us FROM verdicts")]


def total(nodes, count):
    return sum(programs.json("stats")[count] for programs in nodes)


def crowd(nodes, meanwhile=lambda: None):
    """24 processes each ask for 50 cold keys, in an order of their own. Returns their answers."""
    problems = [f"twice n={n} candidates=slow,quick" for n in range(1, 51)]
    clients = []
    for i in range(24):
        programs = nodes[i % len(nodes)]
        programs.write(f"{i}.txt", "\n".join(random.Random(i).sample(problems, 50)))
        clients.append(programs.start("hone", "tune", "--json", f"{i}.txt"))
    meanwhile()
    answers = [[json.loads(line) for line in lines_of(client)] for client in clients]
    assert all(len(own) == 50 and all(answer["saved"] for answer in own) for own in answers)
    converge(nodes, 50)
    return {(a["key"], a["strategy"], a["time_us"]) for own in answers for a in own}


def check_none_is_lost(nodes, answers):
    stored = {round(time, 3) for programs in nodes for time in history(programs)}
    assert all(any(abs(time - kept) < 0.002 for kept in stored) for _, _, time in answers)


def test_three_daemons_tune_each_cold_key_once_and_agree(member, tier):
    nodes = [member(**tier) for _ in range(3)]
    assert len(crowd(nodes)) == 50
    assert total(nodes, "tunes") == 50


def test_every_request_is_answered_when_a_daemon_is_killed_in_mid_tune(member, postgres):
    nodes = [member(HONE_POSTGRES=postgres.target) for _ in range(3)]

    def kill():
        eventually(lambda: nodes[0].json("stats")["tunes"] >= 3)
        os.kill(nodes[0].json("stats")["pid"], signal.SIGKILL)

    check_none_is_lost(nodes, crowd(nodes, kill))
    assert postgres.ask("SELECT count(DISTINCT key) FROM hone_verdicts") == "50"


def test_every_request_is_answered_when_postgres_stops_and_starts(member, postgres):
    nodes = [member(HONE_POSTGRES=postgres.target) for _ in range(3)]

    def interrupt():
        eventually(lambda: total(nodes, "tunes") >= 6)
        postgres.stop()
        before = total(nodes, "tunes")
        eventually(lambda: total(nodes, "tunes") >= before + 12)
        assert "PostgreSQL" in nodes[0].json("stats")["fleet_error"]
        postgres.start()

    check_none_is_lost(nodes, crowd(nodes, interrupt))
    assert postgres.ask("SELECT count(DISTINCT key) FROM hone_verdicts") == "50"


def test_a_node_waits_for_the_lease_and_takes_over_from_a_dead_holder(member, postgres):
    holder, waiter = (member(HONE_POSTGRES=postgres.target) for _ in range(2))
    stats = holder.json("stats")
    problem = f"twice n=8 candidates=slow,gated file={holder.folder}/gate"
    with (holder.folder / "gate").open("w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        doomed = holder.start("hone", "--server", stats["address"], "tune", problem)
        eventually(lambda: holder.running() == 1)
        waiting = waiter.start("hone", "tune", "--json", problem)
        eventually(
            lambda: [t["state"] for t in waiter.json("top")["queue"]] == ["in another daemon"]
        )
        assert waiter.json("stats")["trials"] == 0
        os.kill(stats["pid"], signal.SIGKILL)
        lines_of(doomed, status=4)
    assert json.loads(lines_of(waiting)[0])["source"] == "tuned"
    assert holder.json(f"lookup {problem}")["source"] == "cache"


def test_nodes_that_tuned_one_key_apart_converge_and_jobs_keep_their_answers(member, postgres):
    postgres.stop()
    nodes = [member(HONE_POSTGRES=postgres.target, HONE_JOB="training") for _ in range(2)]
    held = [programs.json(f"tune {RACE}")["time_us"] for programs in nodes]
    assert measurements(nodes[0]) != measurements(nodes[1])
    diagnosis = nodes[0].start("hone", "doctor").communicate()[0]
    assert "failed  fleet" in diagnosis
    log = Path(nodes[0].json("stats")["address"].removeprefix("unix:") + ".log").read_text()
    assert "on its own" in log
    assert PASSWORD not in log + diagnosis

    postgres.start()
    converge(nodes, 1)
    eventually(lambda: postgres.ask("SELECT count(*) FROM hone_verdicts") == "2")
    assert sorted(len(history(programs)) for programs in nodes) == [1, 2]
    assert [programs.json(f"lookup {RACE}")["time_us"] for programs in nodes] == held
    for programs in nodes:
        programs.variables["HONE_JOB"] = "next"
    assert len({programs.json(f"lookup {RACE}")["time_us"] for programs in nodes}) == 1


def test_a_miss_reads_through_with_its_modules(member, tier):
    first, second = (member(**tier, HONE_FLEET_POLL="1h") for _ in range(2))
    for programs in (first, second):
        define(programs)
    tuned = first.json("tune k.toml")
    eventually(lambda: first.json("stats")["published"] == 1)
    assert second.json("lookup k.toml")["time_us"] == tuned["time_us"]
    assert [second.json("stats")[count] for count in ("received", "compiles")] == [1, 0]


def test_retunes_and_imports_spread_but_marked_verdicts_and_pins_do_not(member, tier):
    nodes = first, second, pinning = [member(**tier) for _ in range(3)]
    assert first.json("tune twice n=9 candidates=slow many=50 --evaluations 2")["incomplete"]
    first(f"tune {RACE}")
    converge([second, pinning], 1)
    pinning(f"pin {RACE} --strategy slow")
    pinned = measurements(pinning)

    second(f"tune {RACE} --force")
    eventually(lambda: measurements(second).items() <= measurements(first).items())
    assert measurements(pinning) == pinned != measurements(second)

    outsider = member()
    outsider("tune twice n=10 candidates=quick")
    outsider("export one.hone")
    first(f"import {outsider.folder}/one.hone")
    eventually(lambda: [len(measurements(programs)) for programs in nodes] == [3, 2, 2])

    pinning(f"unpin {RACE}")
    converge([second, pinning], 2)


def test_a_damaged_shared_verdict_is_set_aside_and_tuned_again(member, tier, request):
    first = member(**tier)
    first(f"tune {RACE}")
    first("stop")
    if "HONE_POSTGRES" in tier:
        request.getfixturevalue("postgres").ask("UPDATE hone_verdicts SET entry = 'damaged'")
    else:
        next(tier["HONE_FLEET_FOLDER"].glob("*.hone")).write_text("damaged")
    assert member(**tier).json(f"tune {RACE}")["source"] == "tuned"
    assert member(**tier).json(f"tune {RACE}")["source"] == "cache"


def test_a_home_on_the_network_holds_only_bundles_that_never_change(member, tmp_path):
    home = tmp_path / "home"
    shared = {"HONE_CACHE_LOCATION": home / "hone.db", "HONE_CACHE_ON_NETWORK": "true"}
    nodes = first, second = [member(**shared, HONE_NODE_FOLDER=tmp_path / n) for n in "ab"]
    assert [Path(n.json("stats")["store"]).parent.name for n in nodes] == ["a", "b"]
    first(f"tune {RACE}")
    assert second.json(f"tune {RACE}")["time_us"] == first.json(f"lookup {RACE}")["time_us"]
    assert total(nodes, "tunes") == 1

    def files():
        return {p: (p.stat().st_ino, p.read_bytes()) for p in home.rglob("*") if p.is_file()}

    first("stop")
    before = files()
    second(f"tune {RACE} --force")
    second("stop")
    assert before.items() < files().items()
    assert [path.suffix for path in files()] == [".hone", ".hone"]
    shutil.rmtree(tmp_path / "a")  # As after a job's end.
    converge(nodes, 1)


def test_a_node_that_was_wiped_gets_its_pins_back_from_the_home(node, tmp_path):
    home = {"HONE_CACHE_LOCATION": tmp_path / "hone.db", "HONE_CACHE_ON_NETWORK": "true"}
    hone, problem = node(**home, HONE_NODE_FOLDER=tmp_path / "node"), "matmul m=8 n=8 k=8"
    hone(f"tune {problem}")
    for command, source in (("pin", "pinned"), ("unpin", "cache")):
        hone(f"{command} {problem}")
        hone("stop")
        shutil.rmtree(tmp_path / "node")
        assert hone.json(f"lookup {problem}")["source"] == source


def test_a_store_that_is_now_known_to_be_on_a_network_keeps_its_verdicts_and_pins(node, tmp_path):
    hone, problem = node(HONE_CACHE_LOCATION=tmp_path / "hone.db"), "matmul m=8 n=8 k=8"
    hone(f"tune {problem}")
    hone(f"pin {problem}")
    hone("stop")
    hone.variables |= {"HONE_CACHE_ON_NETWORK": "true", "HONE_NODE_FOLDER": str(tmp_path / "node")}
    assert Path(hone.json("stats")["store"]).parent.name == "node"
    assert hone.json(f"lookup {problem}")["source"] == "pinned"
    hone(f"unpin {problem}")
    hone("stop")
    shutil.rmtree(tmp_path / "node")
    assert hone.json(f"lookup {problem}")["source"] == "cache"


def test_the_ranks_of_a_job_get_one_verdict_on_all_nodes(member, tier):
    first, second = member(**tier), member(**tier)
    held = first.json(f"tune {RACE}")["time_us"]
    first.variables["HONE_JOB"] = "train"
    assert first.json(f"lookup {RACE}")["time_us"] == held

    for _ in range(5):  # Two tunes can measure the very same time.
        second(f"tune {RACE} --force")
        if (latest := second.json(f"lookup {RACE}")["time_us"]) != held:
            break
    assert latest != held
    for job, time_us in (("train", held), ("another", latest)):
        second.variables["HONE_JOB"] = job
        assert second.json(f"lookup {RACE}")["time_us"] == time_us
        assert second.json(f"tune {RACE}")["time_us"] == time_us


def test_a_jobs_verdict_reaches_its_other_nodes_though_it_is_not_published(member, tier):
    first, second = [member(**tier, HONE_JOB="train") for _ in range(2)]
    problem = "twice n=8 candidates=slow many=500"
    hurried = first.json(f"tune {problem} --budget 300ms --level full")
    assert hurried["incomplete"]
    assert second.json(f"lookup {problem}")["time_us"] == hurried["time_us"]
    assert second.json("stats")["verdicts"] == 0


def test_a_jobs_agreements_end_when_no_node_has_kept_it(member, tier, request):
    first = member(**tier, HONE_JOB="train")
    first(f"tune {RACE}")
    first("stop")
    if "HONE_POSTGRES" in tier:
        request.getfixturevalue("postgres").ask("UPDATE hone_jobs SET kept = kept - interval '1m'")
    else:
        (run,) = tier["HONE_FLEET_FOLDER"].glob("jobs/*/*")
        os.utime(run, (run.stat().st_mtime - 60,) * 2)
    second = member(**tier)
    latest = second.json(f"tune {RACE} --force")["time_us"]
    second.variables["HONE_JOB"] = "train"
    assert second.json(f"lookup {RACE}")["time_us"] == latest


def test_a_wrong_connection_string_stops_the_daemon_and_is_not_repeated(hone):
    errors = hone(f"--set fleet.postgres=postgresql://u:{PASSWORD}@[", status=2, program="honed")
    assert "fleet.postgres" in errors
    assert PASSWORD not in errors


def test_one_node_makes_an_artifact_and_the_others_wait_or_take_over(member, tier):
    script = """
        import hone
        session = hone.Client()._session
        for key in "kept", "dropped":
            data, _, claim = session.obtain(key, 600, False)
            print(data, flush=True)
            if data is None and input() == "make":
                session.deposit(key, "label", b"made", 1)
            del claim
    """
    first, second = member(**tier), member(**tier)
    maker = first.start_python(script)
    assert maker.stdout.readline() == "None\n"
    waiter = second.start_python(script.replace('"kept", "dropped"', '["kept"]'))
    impatient = "import hone; print(hone.Client()._session.obtain('kept', 1, False)[0])"
    assert second.python(impatient) == ["None"]
    assert waiter.poll() is None
    print("make", file=maker.stdin, flush=True)
    assert lines_of(waiter) == ["b'made'"]

    assert maker.stdout.readline() == "None\n"
    heir = second.start_python(script)
    assert heir.stdout.readline() == "b'made'\n"
    maker.kill()
    maker.communicate()
    assert heir.communicate("make\n", timeout=60)[0] == "None\n"


def test_artifacts_reach_other_nodes_also_those_from_before_the_fleet(node, member, tier):
    start = "import hone; s = hone.Client()._session; data = bytes(range(251)) * 13000\n"
    first = node(HONE_FLEET_POLL="200ms")
    first.python(start + "s.deposit('a', 'label', data, 1)")
    first("stop")
    first.variables |= {name: str(value) for name, value in tier.items()}
    first.python(start + "s.deposit('b', 'label', data[1:], 1)")
    second = member(**tier)
    ask = "print([s.obtain(key, 0, False)[0] for key in 'abc'] == [data, data[1:], None])"
    eventually(lambda: second.python(start + ask) == ["True"])
    assert second.json("stats")["artifacts"] == 2
