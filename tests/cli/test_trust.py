"""Whose settings a daemon takes, and where a user's processes meet."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import BIN, Hone, eventually, lines_of

TUNE = "tune softmax rows=2 cols=4"
STRANGER = 4001
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")

# Uses the daemon, and again for each line of its input.
TENANT = """
    import sys, hone
    client = hone.Client()
    print(client.lookup("softmax rows=2 cols=4", on_miss="wait").source, flush=True)
    for line in sys.stdin:
        print(client.lookup(line.strip(), on_miss="wait").source, flush=True)
"""


@pytest.fixture
def usual(hone):
    """Programs that name no store, in a home of their own."""
    for name in ("HONE_CACHE_LOCATION", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        hone.variables.pop(name, None)
    hone.variables["HOME"] = str(hone.folder / "home")
    return hone


@contextlib.contextmanager
def setting(programs, **variables):
    before = programs.variables
    programs.variables = before | {name: str(value) for name, value in variables.items()}
    try:
        yield programs
    finally:
        programs.variables = before


def start_tenant(programs):
    tenant = programs.start_python(TENANT)
    assert tenant.stdout.readline() == "tuned\n"
    return tenant


def pid(programs):
    return programs.json("stats")["pid"]


def socket_of(programs):
    return Path(programs.json("stats")["address"].removeprefix("unix:"))


def has_ended(process):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return ") Z " in Path(f"/proc/{process}/stat").read_text()
    return True


def printed(programs, name):
    lines = programs("--print-config", program="honed").splitlines()
    return next(line for line in lines if line.startswith(name)).split()[2].strip('"')


@pytest.mark.parametrize(
    "line",
    [
        *("server.program = 'tool'", "server.address = 'unix:s'", "client.bundle = 'b'"),
        *("client.token_file = 't'", "access.insecure = true", "access.group = 'users'"),
        *("fleet.folder = 'f'", "fleet.postgres = 'dbname=x'", "observe.dashboard = 7000"),
        *("source.confine = 'off'", "source.readable = '/'", "tuning.compiler_options = '-G'"),
        *("cache.node_folder = 'n'", "cache.location = '../x.db'", "log.destination = '../log'"),
        "log.destination = '.git/config'",
    ],
)
def test_a_found_file_sets_only_what_is_harmless(usual, line):
    file = usual.write("hone.toml", line)
    for command, program in (("stats", "hone"), ("", "honed")):
        assert line.split()[0] in usual(command, status=2, program=program)
    assert f"{file}:1" in usual("--print-config --config hone.toml", program="honed")


@pytest.mark.parametrize(
    ("line", "link", "target"),
    [
        ("cache.location = 'local'", ".hone", "."),
        ("cache.location = 'local'", ".hone", "missing"),
        ("cache.location = 'x.db'", "x.db", "missing.db"),
        ("log.destination = 'log'", "log", "missing"),
    ],
)
def test_no_link_leads_a_found_files_path_out_of_its_project(usual, tmp_path, line, link, target):
    usual.write("hone.toml", line)
    (usual.folder / link).symlink_to(tmp_path / target)
    assert "leads out of the project" in usual("stats", status=2)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("owner", "group", "mode"),
    [
        (-1, -1, 0o666),
        pytest.param(-1, STRANGER, 0o664, marks=as_root),
        pytest.param(STRANGER, -1, 0o644, marks=as_root),
    ],
)
def test_a_file_that_others_can_write_is_passed_over_with_a_word(usual, owner, group, mode):
    usual.write("hone.toml", "cache.location = 'local'")
    file = usual.write("inner/hone.toml", "tuning.objective = 'energy'\nnot even TOML")
    os.chown(file, owner, group)
    file.chmod(mode)
    project, usual.folder = usual.folder, file.parent
    _, errors = usual.start("hone", *TUNE.split()).communicate()
    assert f"{file} is not read" in errors
    assert usual.json("stats")["store"] == f"{project}/.hone/hone.db"
    assert usual.json("stats")["verdicts"] == 1


def test_a_projects_file_adds_to_the_users(usual):
    usual.write("home/.config/hone/hone.toml", "job.name = 'mine'\nsource.confine = 'required'")
    usual.write("hone.toml", "job.name = 'ours'")
    assert [printed(usual, name) for name in ("job.name", "source.confine")] == ["ours", "required"]


@pytest.mark.parametrize("first", [True, False])
def test_the_usual_daemon_takes_no_clients_settings(usual, first):
    if not first:
        usual("stats")
    for variable, value, name in (
        ("HONE_FLEET_FOLDER", "shared", "fleet.folder"),
        ("HONE_CONFIG", usual.write("fast", "gpu.optimization_level = 'extreme'"), "optimization"),
    ):
        with setting(usual, **{variable: value}):
            assert name in usual(TUNE, status=1)
    with setting(usual, HONE_FROZEN="false"):
        assert usual.json(TUNE)["source"] == "tuned"
    assert not (usual.folder / "shared").exists()


@pytest.mark.parametrize("first", [True, False])
def test_a_frozen_client_measures_nothing_and_freezes_nobody_else(usual, first):
    if not first:
        usual("stats")
    with setting(usual, HONE_FROZEN="true"):
        assert "this client has set tuning.frozen" in usual(TUNE, status=3)
    daemon = pid(usual)
    assert usual.json(TUNE)["source"] == "tuned"
    with setting(usual, HONE_FROZEN="true"):
        assert usual.json(TUNE)["source"] == "cache"
        assert "frozen" in usual(f"{TUNE} --force", status=1)
        usual("lookup softmax rows=640 cols=640 --on-miss background")
    stats = usual.json("stats")
    assert (stats["pid"], stats["tunes"], stats["queued"]) == (daemon, 1, 0)


def test_another_shells_own_file_is_neither_imposed_nor_ignored(usual):
    other = usual.write("other/hone/hone.toml", "tuning.frozen = true").parents[1]
    for _ in range(2):
        with setting(usual, XDG_CONFIG_HOME=other):
            assert "the daemon is frozen" in usual("tune softmax rows=640 cols=640", status=3)
        usual(TUNE)
    tenant = usual.start_python(TENANT)
    tenant.stdout.readline()
    with setting(usual, XDG_CONFIG_HOME=other):
        assert "XDG_CONFIG_HOME" in usual(TUNE, status=1)
    with setting(usual, XDG_CONFIG_HOME=usual.folder / "empty"):
        usual(TUNE)
    usual.write("home/.config/hone/hone.toml", "log.detail = 'full'")  # It waits for `hone stop`.
    usual(TUNE)
    lines_of(tenant)


def test_a_clients_compiler_is_its_own_and_matters_only_to_host_code(usual):
    usual.write("k.c", "void one(float* y) { *y = 1; }")
    argument = '{ name = "y", type = "f32", shape = [1], access = "write" }'
    usual.write("k.toml", f'source = "k.c"\nfunction = "one"\narguments = [{argument}]')
    with setting(usual, CC="/missing/cc"):
        usual("stats")
    usual("tune k.toml")
    tenant = start_tenant(usual)
    with setting(usual, CC="/missing/cc"):
        usual(TUNE)
        assert "differ in CC or CXX" in usual("tune k.toml", status=1)
    lines_of(tenant)


def test_work_that_runs_once_does_not_ignore_a_refusal(usual):
    script = """
        import hone
        try: hone.execute_with_tuning("pick", [3], str, ["first", "other"])
        except hone.HoneError as error: print(error)
    """
    with setting(usual, HONE_LIVE_WEIGHT="0.5"):
        assert "differ in live.weight" in usual.python(script)[0]


def test_a_path_from_the_home_is_not_taken_for_a_folder_named_tilde(usual):
    usual.write("home/.config/hone/hone.toml", "cache.location = '~/stores'")
    assert "only a shell expands ~" in usual("stats", status=2)


def test_the_usual_daemon_takes_the_users_file(usual):
    usual.write("home/.config/hone/hone.toml", "tuning.frozen = true")
    assert "frozen" in usual(TUNE, status=3)


def test_a_project_shapes_only_a_daemon_of_its_own(usual, tmp_path):
    usual.write("hone.toml", "log.detail = 'full'")
    for location in ("global", tmp_path):
        with setting(usual, HONE_CACHE_LOCATION=location):
            assert "log.detail" in usual(TUNE, status=1)
            usual("stop")
            assert "would apply to all" in usual("", status=2, program="honed")
    usual.write("hone.toml", "tuning.frozen = true\ncache.location = 'local'")
    assert "the daemon is frozen" in usual(TUNE, status=3)


def test_a_daemon_started_in_a_project_leaves_its_level_to_its_requests(hone):
    del hone.variables["HONE_LEVEL"]
    file = hone.write("hone.toml", "tuning.level = 'minimal'")
    hone.serve()
    hone(TUNE)
    file.unlink()
    hone("tune softmax rows=64 cols=64")
    assert sorted(row["level"] for row in hone.rows("list")) == ["balanced", "minimal"]


def test_a_daemon_started_by_hand_refuses_a_client_that_expects_other_settings(hone):
    hone("--background --frozen", program="honed")
    started = pid(hone)
    assert "frozen" in hone(TUNE, status=3)
    for where in ({}, {"HONE_SERVER": f"unix:{socket_of(hone)}"}):
        with setting(hone, HONE_FROZEN="false", **where):
            assert "differ in tuning.frozen" in hone(TUNE, status=1)
            hone("ping")
    assert pid(hone) == started


def test_an_unused_private_daemon_makes_way_for_other_settings(hone):
    with setting(hone, HONE_FROZEN="true"):
        assert "frozen" in hone(TUNE, status=3)
        frozen = pid(hone)
    assert pid(hone) == frozen  # Looking replaces nothing.
    clients = [hone.start("hone", *TUNE.split()) for _ in range(8)]
    assert all(lines_of(client) for client in clients)
    assert hone.json("stats")["tunes"] == 1
    with setting(hone, HONE_FROZEN="true"):
        assert hone.json(TUNE)["source"] == "cache"
        assert "frozen" in hone("tune softmax rows=64 cols=64", status=3)


def test_a_private_daemon_in_use_refuses_other_settings(hone):
    with setting(hone, HONE_TRIAL_TIMEOUT="90s"):
        tenant = start_tenant(hone)
        hone(TUNE)
    assert "differ in tuning.trial_timeout" in hone(TUNE, status=1)
    lines_of(tenant)
    hone(TUNE)


def test_a_running_client_is_not_served_by_a_successor_with_other_settings(hone):
    tenant = start_tenant(hone)
    hone("stop")
    with setting(hone, HONE_FROZEN="true"):
        hone("stats")
    assert tenant.communicate("softmax rows=64 cols=64\n")[0] == "tuned\n"


def test_every_kind_of_value_reaches_a_private_daemon(hone):
    hone.variables |= {"HONE_READABLE": "a b:c", "HONE_JOB_LINGER": "1234567us"}
    hone.variables |= {"HONE_GPU_PRESET": "memory_optimized", "HONE_LIVE_WEIGHT": "0.123456789"}
    hone.variables |= {"HONE_COMPILER_OPTIONS": '-DA="b"', "HONE_LOG_DESTINATION": "tuning.log"}
    hone.variables["HONE_POSTGRES"] = f"host={hone.folder} password=sesame"
    hone(TUNE)
    assert " wins at " in (hone.folder / "tuning.log").read_text()
    assert "sesame" not in Path(f"/proc/{pid(hone)}/cmdline").read_text()


def test_a_started_daemon_takes_only_where_software_is_from_its_starter(hone):
    own = ("CUDA_LAUNCH_BLOCKING", "NVIDIA_TF32_OVERRIDE", "OMP_NUM_THREADS", "TMPDIR", "SECRET")
    kept = {"LD_LIBRARY_PATH": "/opt/cuda", "CUDA_HOME": "/opt", "NVIDIA_VISIBLE_DEVICES": "all"}
    core = str(min(os.sched_getaffinity(0)))
    prefix = ("taskset", "-c", core, "prlimit", "--fsize=100000000:", "--stack=1048576:")
    with setting(hone, **dict.fromkeys(own, "1"), **kept):
        lines_of(hone.start("hone", "stats", prefix=prefix))
    process = Path(f"/proc/{pid(hone)}")
    variables = dict(v.split("=", 1) for v in (process / "environ").read_text().split("\0")[:-1])
    assert variables.items() >= kept.items()
    assert variables.keys().isdisjoint({*own, "CUDA_VISIBLE_DEVICES", "HONE_LEVEL"})
    assert os.sched_getaffinity(pid(hone)) >= os.sched_getaffinity(0)
    assert {"100000000", "1048576"}.isdisjoint((process / "limits").read_text().split())


def test_a_daemon_under_hard_limits_makes_way_for_a_freer_client(hone):
    lines_of(hone.start("hone", "stats", prefix=("prlimit", "--fsize=100000000")))
    assert "100000000" not in Path(f"/proc/{pid(hone)}/limits").read_text()


@pytest.mark.parametrize("pattern", ["", ".lock", "*"])
def test_a_daemon_makes_its_removed_socket_again(hone, pattern):
    socket, started = socket_of(hone), pid(hone)
    for file in socket.parent.glob(socket.name + pattern):
        file.unlink()
    assert pid(hone) == started
    eventually(lambda: "made again" in Path(f"{socket}.log").read_text())
    assert "in use by honed" in hone(f"--listen unix:{socket} --store b.db", 1, program="honed")


def test_a_daemon_leaves_if_it_cannot_make_its_socket_again(hone):
    folder = hone.folder / "run"
    folder.mkdir()
    folder.chmod(0o755)
    hone.serve("--listen", "unix:run/socket")
    shutil.rmtree(folder)
    assert hone.daemon.wait(60) == 1
    assert "the socket was removed" in hone.log


def test_a_daemon_whose_store_was_removed_leaves_for_one_that_saves(hone):
    started = pid(hone)
    shutil.rmtree(hone.store.parent)
    assert hone.json(TUNE)["saved"]
    assert pid(hone) != started
    assert hone.store.exists()


class Newcomer(Hone):
    """The programs as a user who has nothing in /tmp yet."""

    uid = 2_000_000 + os.getpid()
    usual_folder = Path(f"/tmp/hone-{uid}")

    def start(self, program, *arguments, **more):
        identity = {"user": self.uid, "group": self.uid, "extra_groups": []}
        return super().start(self.folder / program, *arguments, **identity, **more)


@pytest.fixture
def newcomer():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        programs = Newcomer(Path(name))
        programs.variables["HOME"] = name
        os.chown(name, programs.uid, programs.uid)
        for program in ("hone", "honed"):
            shutil.copy(BIN / program, name)
        yield programs
        programs.start("hone", "stop").communicate()
    names = [programs.usual_folder, *Path("/tmp").glob(f"{programs.usual_folder.name}.*")]
    subprocess.run(["rm", "-rf", *names], check=True)


def take(name, how=Path.mkdir):
    how(name)
    os.lchown(name, STRANGER, STRANGER)


@as_root
@pytest.mark.parametrize("how", [Path.mkdir, Path.touch, lambda name: name.symlink_to("/tmp")])
def test_taken_names_in_tmp_lock_nobody_out(newcomer, how):
    names = [newcomer.usual_folder, Path(f"{newcomer.usual_folder}.1")]
    for name in names:
        take(name, how)
    newcomer.variables["HONE_CACHE_ON_NETWORK"] = "true"
    stats = newcomer.json("stats")
    assert Path(stats["store"]).parent == socket_of(newcomer).parent == names[1].with_suffix(".2")
    subprocess.run(["rm", "-r", *names], check=True)
    assert pid(newcomer) == stats["pid"]


@as_root
def test_a_daemon_outlives_its_folder_unless_a_stranger_takes_the_name(newcomer):
    started = pid(newcomer)
    newcomer.usual_folder.rename(newcomer.folder / "gone")
    assert pid(newcomer) == started

    take(theirs := newcomer.folder / "theirs")
    newcomer.usual_folder.rename(newcomer.folder / "gone again")
    theirs.rename(newcomer.usual_folder)
    assert pid(newcomer) != started
    eventually(lambda: has_ended(started))
    assert list(newcomer.usual_folder.iterdir()) == []
