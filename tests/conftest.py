"""The real programs, in a folder of their own."""

import functools
import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("TESTED_BUILD", ROOT / "build"))
BIN = ROOT if (ROOT / "honed").exists() else BUILD / "bin"  # The first in scripts/dist's.
PACKAGES = (ROOT if BIN == ROOT else BUILD) / "python"
PYTHON_PREFIX = os.environ.get("TESTED_PYTHON_PREFIX", "").split()
EXAMPLES = ROOT / "examples" / "kernels"
SHARED = ROOT.parent / "shared" / "data"
DEVICE_LOCK = Path("/tmp/hone-device-cpu.lock")
sys.path.insert(0, str(PACKAGES))
# Otherwise Inductor spends 25 s on trying instruction sets, and more on their headers.
os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "0"


def eventually(happened):
    """Waits for something that gives no signal."""
    end = time.monotonic() + 60
    while not happened():
        assert time.monotonic() < end
        time.sleep(0.01)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def with_lock_file(stand_in):
    """A daemon's prefix, which gives it a device lock that holds up no other daemon."""
    unshare = ("unshare", "--map-root-user", "--mount")
    if subprocess.run([*unshare, "true"], check=False).returncode != 0:
        pytest.skip("there are no user namespaces")
    if not DEVICE_LOCK.exists():
        DEVICE_LOCK.touch()
    return (*unshare, "sh", "-c", f'mount --bind {stand_in} {DEVICE_LOCK} && exec "$@"', "sh")


def field(number, content):
    """A Protobuf field of fewer than 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def lines_of(process, status=0):
    output, errors = process.communicate(timeout=300)
    assert process.returncode == status, errors
    return output.splitlines()


class Hone:
    """`hone` and `honed` with a private store. Calling it runs `hone`."""

    def __init__(self, folder):
        self.folder = folder
        self.store = folder / "cache" / "hone.db"
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith("HONE_")}
        self.variables |= {"HONE_CACHE_LOCATION": str(self.store), "HONE_LEVEL": "minimal"}
        self.variables |= {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(PACKAGES)}
        self.variables["PATH"] = f"{BIN}:{os.environ['PATH']}"
        self.daemon = None

    def start(self, program, *arguments, prefix=(), **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        command = [*prefix, BIN / program, *arguments]
        return subprocess.Popen(command, cwd=self.folder, env=self.variables, text=True, **streams)

    def __call__(self, line, status=0, program="hone"):
        """Returns the output, or the errors if a failure is expected."""
        process = self.start(program, *line.split())
        output, errors = process.communicate(timeout=600)
        assert process.returncode == status, errors
        return errors if status else output

    def start_python(self, script, *arguments):
        """`script` is a path, or the text of one."""
        if isinstance(script, str):
            text, script = script, self.folder / f"script{abs(hash(script))}.py"
            if not script.exists():
                script.write_text(textwrap.dedent(text))
        command = (sys.executable, script, *map(str, arguments))
        return self.start(*command, prefix=PYTHON_PREFIX, stdin=subprocess.PIPE)

    def python(self, script, *arguments, status=0):
        """Returns the lines that it prints."""
        return lines_of(self.start_python(script, *arguments), status)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def outcomes(self, problem):
        """Each strategy's failure and its cause, or None if it passed."""
        output, _ = self.start("hone", "explain", "--json", *problem.split()).communicate()
        trials = json.loads(output)["trials"]
        return {
            t["strategy"]: f"{t['failure']}: {t['cause']}" if "cause" in t else None for t in trials
        }

    def json(self, line):
        return json.loads(self(line + " --json"))

    def rows(self, line):
        return [json.loads(row) for row in self(line + " --json").splitlines()]

    def running(self):
        """How many tunes are."""
        return sum(tune["state"] == "running" for tune in self.json("top")["queue"])

    def serve(self, *arguments, prefix=(), program="honed"):
        """Starts a daemon in the foreground, and makes it the one that `hone` asks."""
        self.variables["HONE_SERVER"] = f"unix:{self.folder}/socket"
        with (self.folder / "log").open("w") as log, (self.folder / "out").open("w") as out:
            self.daemon = self.start(program, *arguments, prefix=prefix, stdout=out, stderr=log)
        eventually(lambda: "listening" in self.log or self.daemon.poll() is not None)
        assert self.daemon.poll() is None, self.log

    def stop(self):
        self("stop")
        assert self.daemon is None or self.daemon.wait() == 0
        self.daemon = None

    @property
    def log(self):
        return (self.folder / "log").read_text()


@pytest.fixture(scope="session")
def leaving():
    """Programs whose `hone stop` has begun. The next test need not wait for its 0.1 s."""
    stops = []
    yield stops
    see_off(stops)


def see_off(stops):
    while stops:
        programs, stop = stops.pop()
        stop.communicate()
        if programs.daemon:
            programs.daemon.kill()
            programs.daemon.wait()


@pytest.fixture
def node(tmp_path_factory, leaving):
    """Makes programs with a store of their own, and these variables."""
    made = []

    def make(**variables):
        made.append(Hone(tmp_path_factory.mktemp("h")))  # A socket's path must be short.
        made[-1].variables |= {name: str(value) for name, value in variables.items()}
        return made[-1]

    yield make
    see_off(leaving)
    leaving += [(programs, programs.start("hone", "stop")) for programs in made]


@pytest.fixture
def hone(node):
    return node()


@pytest.fixture
def daemon(hone):
    """The same, with a daemon running. In the package's tests, `hone` is the package."""
    hone.serve("--level", "balanced", "--set", "tuning.lease_timeout=2s")
    del hone.variables["HONE_LEVEL"]
    return hone


@pytest.fixture
def client(daemon):
    from hone import Client

    return Client(daemon.variables["HONE_SERVER"])


@pytest.fixture
def gpu(hone):
    """The programs, where they see the GPU."""
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
    del hone.variables["CUDA_VISIBLE_DEVICES"]
    return hone


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.param


@pytest.fixture
def execute(request, device):
    """Runs an operation's default strategy: in the daemon on the CPU, and here on the GPU."""
    import hone as package

    programs = request.getfixturevalue("gpu" if device == "cuda" else "hone")
    programs.serve()
    client = package.Client(programs.variables["HONE_SERVER"])
    return functools.partial(package.execute, client=client, on_miss="background")


@pytest.fixture
def ht(request, device, monkeypatch):
    """`hone.torch`, which has met no call yet, on a daemon of its own and without tf32."""
    torch = pytest.importorskip("torch")
    import hone.torch as package
    from hone.client import shared
    from hone.torch._process import router

    programs = request.getfixturevalue("gpu" if device == "cuda" else "hone")
    programs.serve()
    for name in ("HONE_SERVER", "HONE_LEVEL"):
        monkeypatch.setenv(name, programs.variables[name])
    shared.cache_clear()
    router.cache_clear()
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield package
    package.unroute()
    router().close()
    router.cache_clear()
    shared.cache_clear()


@pytest.fixture
def run(execute, device):
    """The same, from and to NumPy's arrays."""
    if device == "cpu":
        return execute
    import torch

    def on_gpu(operation, *arrays, **attributes):
        results = execute(operation, *(torch.from_numpy(a).cuda() for a in arrays), **attributes)
        return (
            [r.cpu().numpy() for r in results]
            if isinstance(results, tuple)
            else results.cpu().numpy()
        )

    return on_gpu
