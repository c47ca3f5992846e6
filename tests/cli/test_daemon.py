"""Starting, sharing and configuring the daemon."""

import json
import os
from pathlib import Path

import grpc
import pytest
from conftest import eventually, field, free_address

PROBLEM = "matmul m=200 n=200 k=200"


def test_32_processes_start_one_daemon_and_share_one_tune(hone):
    # Reading a pipe to its end also shows that the daemon has kept none of them.
    clients = [hone.start("hone", "tune", PROBLEM, "--json") for _ in range(32)]
    answers = [json.loads(client.communicate(timeout=120)[0]) for client in clients]
    assert len({(answer["strategy"], answer["time_us"]) for answer in answers}) == 1
    stats = hone.json("stats")
    assert (stats["tunes"], stats["hits"] + stats["misses"]) == (1, 32)

    hone.stop()
    assert hone.json(f"tune {PROBLEM}")["source"] == "cache"
    assert hone.json("stats")["tunes"] == 0


def test_a_started_daemon_holds_none_of_its_starters_descriptors(hone):
    ours, theirs = os.pipe()
    hone.start("hone", "stats", pass_fds=[theirs]).communicate()
    os.close(theirs)
    os.set_blocking(ours, False)
    assert os.read(ours, 1) == b""


def test_a_started_daemon_leaves_when_it_is_idle(hone):
    hone.variables["HONE_IDLE_EXIT"] = "300ms"
    address = Path(hone.json("stats")["address"].removeprefix("unix:"))
    eventually(lambda: not address.exists())


def test_a_second_daemon_refuses_a_live_address_and_a_store_in_use(hone):
    hone.serve()
    owner = f"in use by honed, process {hone.daemon.pid}"
    assert owner in hone("--store other.db", status=1, program="honed")
    assert owner in hone("--listen unix:other", status=1, program="honed")
    assert hone.json("stats")["pid"] == hone.daemon.pid


def test_a_tcp_port_serves_one_daemon(hone):
    address = free_address()
    hone.variables["HONE_INSECURE"] = "true"
    hone.serve("--listen", address)
    assert "cannot listen" in hone(f"--listen {address} --store b.db", status=1, program="honed")
    assert hone.json(f"--server {address} stats")["pid"] == hone.daemon.pid


def test_a_generic_client_finds_the_services_and_their_health(hone):
    with grpc.insecure_channel(hone.json("stats")["address"]) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        assert check(field(1, b"hone.v1.HoneService")) == b"\x08\x01"  # SERVING

        ask = channel.stream_stream(
            "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
        )
        ours, health = ask(field(4, s) for s in (b"hone.v1.HoneService", b"grpc.health.v1.Health"))
        assert b"hone/v1/service.proto" in ours
        assert b"grpc/health/v1/health.proto" in health


def test_with_the_cache_disabled_a_key_is_tuned_once_in_a_daemons_life(hone):
    hone.variables["HONE_DISABLE_CACHE"] = "true"
    first, second = hone.json(f"tune {PROBLEM}"), hone.json(f"tune {PROBLEM}")
    assert (first["source"], second["source"], second["saved"]) == ("tuned", "cache", False)
    hone.stop()
    assert hone.json(f"tune {PROBLEM}")["source"] == "tuned"
    assert not hone.store.parent.exists()


@pytest.mark.parametrize(
    ("detail", "destination", "file"),
    [
        ("disabled", "stderr", "log"),
        ("minimal", "stderr", "log"),
        ("minimal", "stdout", "out"),
        ("full", "tuning.log", "tuning.log"),
    ],
)
def test_the_tuning_log_has_the_detail_and_destination_asked_for(hone, detail, destination, file):
    (hone.folder / "hone.toml").write_text(f"[log]\n{detail=}\n{destination=}\n")
    hone.serve()
    hone(f"tune {PROBLEM}")
    log = (hone.folder / file).read_text()
    assert log.count(" wins at ") == (detail != "disabled")
    assert log.count("screen trial of") == (4 if detail == "full" else 0)


def test_an_unknown_setting_stops_the_daemon_from_starting(hone):
    assert "tuning.speed" in hone("--set tuning.speed=11", status=2, program="honed")


def test_the_cpp_example_runs(hone):
    assert hone("", program="execute_example").startswith("321 654 by ")


def test_the_cpp_example_of_candidates_measures_once(daemon):
    first, second = (daemon("", program="autotune_example") for _ in range(2))
    assert first.startswith("sorted by ")
    assert second == first.replace("after 4 trials", "after 0 trials") != first
