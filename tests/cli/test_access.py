"""Who may call what: TLS, tokens, certificates, groups, namespaces and limits."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import grpc
import numpy as np
import pytest
from conftest import BIN, eventually, field, free_address
from google.protobuf import descriptor_pb2, empty_pb2
from test_kernels import define

ROLES = ["none", "read", "tune", "submit", "admin"]
NEEDS = {
    "read": "Resolve Choose GetModule ListResidents Explain ListVerdicts Export GetActivity "
    "GetStats ListDevices JoinJob Ping Explore ListProfiles Watch Route Obtain",
    "tune": "Tune Execute ExecuteEach Keep Drop Observe MakeRoom Deposit",
    "submit": "Define",
    "admin": "Pin Unpin Forget Import Backup Stop",
}
MATMUL = "matmul m=8 n=8 k=8"
CHOOSE = """
    import sys, time, hone
    def first(): time.sleep(0.003 * (sys.argv[1] != "first"))
    def second(): time.sleep(0.003 * (sys.argv[1] != "second"))
    choice = hone.autotune(key=[], name="pick", candidates=[second])(first).choose()
    print(choice.name, choice.source)
"""


def token(name):
    return f"{name}-0123456789abcdef"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A folder of NAME.pem and NAME.key. `stranger` has signed its own."""
    folder = tmp_path_factory.mktemp("keys")
    signed = "-CA authority.pem -CAkey authority.key -addext subjectAltName=IP:127.0.0.1"
    for file, name, more in [
        ("authority", "authority", ""),
        ("daemon", "daemon", signed),
        ("carol", "carol", signed),
        ("unlisted", "unlisted", signed),
        ("stranger", "carol", ""),
    ]:
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
        command += f"-keyout {file}.key -out {file}.pem -subj /CN={name} {more}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def serve(hone, keys):
    """Starts a daemon on TCP. Returns a function that makes `hone` speak as a user."""

    def start(*settings, program="honed"):
        users = [f"{role} {role} {token(role)}" for role in ROLES]
        users += [f"bob submit {token('bob')}  # Another author.", "carol tune"]
        hone.write("users", "\n".join(users))
        address = free_address()
        settings += ("access.users=users", f"access.client_authority={keys}/authority.pem")
        settings += (f"access.certificate={keys}/daemon.pem", f"access.key={keys}/daemon.key")
        hone.serve("--listen", address, *(f"--set={s}" for s in settings), program=program)
        hone.variables |= {"HONE_SERVER": address, "HONE_AUTHORITY": f"{keys}/authority.pem"}

        def speak_as(name):
            hone.variables["HONE_TOKEN"] = name and token(name)
            return hone

        return speak_as

    return start


def channel_to(hone, keys):
    credentials = grpc.ssl_channel_credentials((keys / "authority.pem").read_bytes())
    options = [("grpc.enable_http_proxy", 0)]
    return grpc.secure_channel(hone.variables["HONE_SERVER"], credentials, options)


def begin(channel, method, bearer, message=b""):
    metadata = [("authorization", f"Bearer {bearer}")] if bearer else []
    call = channel.stream_stream(f"/hone.v1.HoneService/{method}")
    return call(iter([message]), metadata=metadata, timeout=60)


def outcome(channel, method, *more):
    try:
        list(itertools.islice(begin(channel, method, *more), 1 if method == "Watch" else None))
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def methods_of(channel):
    ask = channel.stream_stream("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
    reply = empty_pb2.Empty.FromString(next(ask(iter([field(4, b"hone.v1.HoneService")]))))
    files = next(part.data for part in reply.UnknownFields() if part.field_number == 4)
    first = next(iter(empty_pb2.Empty.FromString(files).UnknownFields())).data
    return [m.name for m in descriptor_pb2.FileDescriptorProto.FromString(first).service[0].method]


def test_every_call_is_refused_with_no_token_a_wrong_one_and_too_low_a_role(serve, hone, keys):
    serve()
    needs = {method: role for role, methods in NEEDS.items() for method in methods.split()}
    with channel_to(hone, keys) as channel:
        methods = methods_of(channel)
        assert sorted(methods) == sorted(needs)
        for method in sorted(methods, key="Stop".__eq__):
            assert outcome(channel, method, None) == "UNAUTHENTICATED", method
            assert outcome(channel, method, token("nobody")) == "UNAUTHENTICATED", method
            for role in ROLES[: ROLES.index(needs[method])]:
                assert outcome(channel, method, token(role)) == "PERMISSION_DENIED", method
            allowed = outcome(channel, method, token(needs[method]))
            assert allowed in ("OK", "INVALID_ARGUMENT", "NOT_FOUND"), method
    assert hone.daemon.wait() == 0
    assert token("") not in hone.log


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("", "or pass --insecure"),
        ("users=users", "or pass --insecure"),
        ("certificate={0}/daemon.pem key={0}/daemon.key", "or pass --insecure"),
        ("insecure=true certificate={0}/daemon.pem", "go together"),
        ("insecure=true certificate=users key=users", "is not a PEM file"),
        ("insecure=true users=missing", "access.users"),
        ("insecure=true users=short", "line 2: a token is 16 or more"),
        ("insecure=true group=no-such-group", "there is no group"),
    ],
)
def test_a_daemon_does_not_start_with_unsafe_or_wrong_access(hone, keys, settings, complaint):
    hone.write("users", f"ann read {token('ann')}")
    hone.write("short", "# Users\rann read sesame")
    flags = " ".join(f"--set access.{setting}" for setting in settings.format(keys).split())
    errors = hone(f"--listen {free_address()} {flags}", status=2, program="honed")
    assert complaint in errors
    assert "sesame" not in errors


def test_a_client_needs_tls_and_a_token_or_a_listed_certificate(serve, hone, keys):
    user = serve()
    assert "needs a token or a certificate" in user("")("stats", status=1)
    hone.variables["HONE_TOKEN_FILE"] = str(hone.write("token", token("read") + "\n"))
    assert hone.json("stats")["refusals"] == 1
    del hone.variables["HONE_TOKEN_FILE"]

    def holding(name):
        hone.variables["HONE_CLIENT_CERTIFICATE"] = f"{keys}/{name}.pem"
        hone.variables["HONE_CLIENT_KEY"] = f"{keys}/{name}.key"
        return hone

    assert holding("carol").json(f"tune {MATMUL}")["source"] == "tuned"
    assert hone.json(f"explain {MATMUL}")["requested_by"].startswith("carol at ")
    assert "needs the role admin" in hone("stop", status=1)
    assert "not among the daemon's users" in holding("unlisted")("stats", status=1)
    holding("stranger")("stats", status=4)

    holding("carol").variables["HONE_AUTHORITY"] = f"{keys}/stranger.pem"
    hone("stats", status=4)
    del hone.variables["HONE_AUTHORITY"]
    user("admin")("--insecure stats", status=4)
    del hone.variables["HONE_SERVER"]  # Its own user finds it by the store.
    assert hone.json("stats")["pid"] == hone.daemon.pid


def test_a_change_to_the_users_holds_at_once_unless_it_is_wrong(serve, hone):
    user = serve()
    hone.write("users", f"read sovereign {token('read')}")
    eventually(lambda: "the users stay as they were" in hone.log)
    user("bob")("ping")
    hone.write("users", f"read admin {token('read')}")
    eventually(lambda: hone.start("hone", "ping").wait() == 1)
    user("read").stop()


def test_a_reader_gets_what_is_stored_and_starts_no_tune(serve):
    user = serve()
    assert "only the role read" in user("read")(f"lookup {MATMUL} --on-miss wait", status=1)
    assert user("read").json(f"lookup {MATMUL} --on-miss background")["source"] == "predicted"
    assert [user("read").json("stats")[count] for count in ("tunes", "queued")] == [0, 0]
    user("tune")(f"tune {MATMUL}")
    assert user("read").json(f"lookup {MATMUL} --on-miss wait")["source"] == "cache"
    assert user("read").python(CHOOSE, "second") == ["second tuned"]  # In its own process.
    assert len(user("admin").rows("list")) == 1


def test_code_and_client_measured_verdicts_are_each_users_own(serve, hone):
    user = serve("source.allow_host_code=true")
    define(hone)
    ours = user("submit").json("tune k.toml")
    assert user("submit").python(CHOOSE, "first") == ["first tuned"]
    assert user("bob").rows("list") == []
    user("bob")("lookup k.toml", status=3)
    assert "no verdict has the key" in user("bob")(f"export --key {ours['key']} b", status=3)
    assert user("bob").json("tune k.toml --force")["key"] != ours["key"]
    assert user("bob").python(CHOOSE, "second") == ["second tuned"]

    assert user("submit").json("lookup k.toml")["revision"] == 1
    assert user("submit").python(CHOOSE, "second") == ["first cache"]
    assert sorted(row["owner"] for row in user("admin").rows("list")) == 2 * ["bob"] + 2 * [
        "submit"
    ]


def test_an_artifact_reaches_only_the_user_who_deposited_it(serve, hone):
    script = """
        import sys, hone
        session = hone.Client()._session
        print(session.obtain("key", 0, False)[0])
        session.deposit("key", "label", sys.argv[1].encode(), 1)
    """
    user = serve()
    for name in "tune", "bob", "admin":
        assert user(name).python(script, f"{name}'s code") == ["None"]
    assert user("tune").python(script, "tune's code") == [repr(b"tune's code")]
    user("bob")("export b.hone")
    bundle = (hone.folder / "b.hone").read_bytes()
    assert (b"bob's code" in bundle, b"tune's code" in bundle) == (True, False)


def test_a_resident_is_its_keepers_unless_it_is_shared(serve, hone):
    user = serve()
    np.save(hone.folder / "a.npy", np.ones((2, 2), np.float32))
    user("tune")("keep weights a.npy")
    user("tune")("run matmul a.npy @weights -o c.npy")
    assert "has not shared it" in user("bob")("run matmul a.npy @weights -o c.npy", status=1)
    assert user("bob").rows("residents") == []

    user("tune")("keep weights a.npy --shared")
    assert user("bob").json("residents")["shared"]
    assert "another user keeps" in user("bob")("keep weights a.npy", status=1)
    assert "another user keeps" in user("bob")("drop weights", status=1)
    user("bob")("run matmul a.npy @weights -o c.npy")
    assert user("bob").json("keep other a.npy")["name"] == "other"
    assert user("admin").json("drop weights") == {"name": "weights", "dropped": True}
    assert user("admin").json("residents")["name"] == "other"


def test_only_an_administrator_is_told_the_dashboards_token(serve):
    user = serve(f"observe.dashboard={free_address().split(':')[1]}")
    assert "dashboard" not in user("submit").json("stats")
    assert "?token=" in user("admin").json("stats")["dashboard"]


def test_one_users_calls_and_messages_are_limited(serve, hone, keys):
    user = serve("access.max_user_calls=2")
    job = field(1, b"job")
    with channel_to(hone, keys) as channel:
        members = [begin(channel, "JoinJob", token("read"), job) for _ in range(2)]
        assert [next(member) for member in members] == [b"", b""]
        assert "access.max_user_calls" in user("read")("ping", status=1)
        user("bob")("ping")
        members[0].cancel()
        eventually(lambda: outcome(channel, "Ping", token("read")) == "OK")
        assert outcome(channel, "Tune", token("bob"), bytes(5 << 20)) == "RESOURCE_EXHAUSTED"


def test_one_users_queued_tunes_are_limited(serve, hone):
    user = serve("access.max_user_tunes=1", program="faulty_honed")
    long = "twice n=8 candidates=slow many=5000 --level full"
    running = user("bob").start("hone", "tune", *long.split())
    eventually(lambda: user("bob").json("stats")["queued"] == 1)
    assert "access.max_user_tunes" in user("bob")(f"tune {MATMUL}", status=1)
    user("tune")(f"tune {MATMUL}")
    running.kill()
    running.communicate()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run as other users")
def test_the_socket_opens_to_a_group_in_a_role(hone):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copy(BIN / "hone", folder)
        address = f"unix:{folder}/socket"
        hone.serve("--listen", address, "--set=access.group=4242", "--set=access.group_role=tune")

        def call(line, **identity):
            command = [folder / "hone", "--server", address, *line.split()]
            identity = {"user": 4001, "group": 4001, "extra_groups": []} | identity
            return subprocess.run(command, cwd=folder, env={}, capture_output=True, **identity)

        assert call(f"tune {MATMUL}", group=4242).returncode == 0
        assert b"uid:4001 has the role tune" in call("stop", extra_groups=[7, 4242]).stderr
        assert call("ping").returncode == 4
        (folder / "socket").chmod(0o666)  # The daemon checks for itself.
        assert call("ping").returncode == 4
