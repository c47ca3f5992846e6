"""Statistics, top, doctor, metrics, logs and the dashboard."""

import csv
import http.client
import json
import re
import shutil
import subprocess
from unittest.mock import ANY

import grpc
import pytest
from conftest import eventually, field, free_address

MATMUL = "matmul m=64 n=64 k=64"
HOSTILE = "=cmd|<img src=x onerror=document.write('OWNED')>\"&"
CHOOSE = """
    import sys, hone
    def only(): pass
    hone.autotune(key=lambda: {"customer": "acme"}, name=sys.argv[1])(only).choose()
"""
LONG = "twice n=8 candidates=slow many=5000"


def get(address, path, method="GET", **headers):
    connection = http.client.HTTPConnection(address)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


@pytest.fixture
def watched(hone):
    """A daemon that has been used, with its two web servers."""
    hone.metrics, hone.dashboard = free_address(), free_address()
    flags = ["--metrics", hone.metrics, "--dashboard", hone.dashboard.split(":")[1]]
    hone.serve(*flags, program="faulty_honed")
    hone.token = hone.json("stats")["dashboard"].partition("?")[2]
    hone.tuned = hone.json(f"tune {MATMUL} --level balanced")
    for _ in range(3):
        hone(f"lookup {MATMUL}")
    hone.python(CHOOSE, HOSTILE)
    return hone


@pytest.fixture
def busy(watched):
    running = watched.start("hone", "tune", LONG, "--level=full")
    eventually(lambda: any(tune["tried"] for tune in watched.json("top")["queue"]))
    yield watched
    running.kill()
    running.communicate()


def test_stats_follow_from_the_verdicts_that_answered(watched):
    verdict = watched.json(f"explain {MATMUL}")
    (row,) = watched.json("stats matmul")["operations"]
    assert (row["calls"], row["hit_rate"], row["tunes"]) == (4, 0.75, 1)
    time_us = verdict["time_us"]
    expected = {
        "mean_time_us": time_us,
        "gb_per_s": 3 * 4 * 64**2 / time_us / 1e3,
        "tflop_per_s": 2 * 64**3 / time_us / 1e6,
        "percent_of_limit": verdict["percent_of_limit"],
        "gain": verdict["default_time_us"] / time_us,
        "tune_s": verdict["tune_s"],
        "saved_s": 3 * verdict["tune_s"],
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    assert re.search(r"matmul .* 4 +75%", watched("stats"))

    assert len(watched.json("stats --device cpu")["operations"]) == 2
    _, cells = csv.reader(watched("stats --family client --csv").splitlines())
    assert cells[0] == "'" + HOSTILE


def test_top_shows_the_devices_and_the_queue(busy):
    waiting = busy.start("hone", "tune", "twice n=9 candidates=quick")
    eventually(lambda: len(busy.json("top")["queue"]) == 2)
    waiting.kill()
    waiting.communicate()
    # The long tune may have given way to the other.
    eventually(lambda: [tune["state"] for tune in busy.json("top")["queue"]] == ["running"])
    views = busy("top -n 2 --interval 10ms")
    assert len(re.findall(r"running +cpu +\d+/5001 .*many=5000", views)) == 2
    assert [device["id"] for device in busy.json("top")["devices"]][-1] == "cpu"


def test_doctor_tries_each_device_and_gives_a_remedy_for_each_failure(hone):
    def findings(status):
        process = hone.start("hone", "doctor", "--json")
        rows = [json.loads(line) for line in process.communicate()[0].splitlines()]
        assert process.returncode == status
        assert all(bool(row["remedy"]) == (row["result"] != "ok") for row in rows)
        return {row["check"]: row["result"] for row in rows}

    sound = {"socket": "ok", "store": "ok", "confinement": ANY, "driver": "note", "cpu": "ok"}
    assert findings(0) == sound
    assert hone.json("stats")["trials"] > 0
    assert hone.rows("list") == []
    hone("stop")

    hone.variables["FAULTY_FOLDER"] = str(hone.folder)
    hone.write("card", "exclusive")
    hone.serve("--store", "card/hone.db", program="faulty_honed")
    assert findings(1) == sound | {"store": "failed", "cpu": "failed"}
    hone.stop()
    assert findings(4) == {"socket": "failed"}


def test_metrics_have_no_label_that_a_client_chose(watched):
    watched.python(CHOOSE, "another")
    status, text = get(watched.metrics, "/metrics")
    assert status == 200
    tunes = dict(re.findall(r'hone_tunes_total{.*operation="(.*?)".*} (\S+)', text))
    assert tunes == {"matmul": "1", "client": "2"}
    assert re.search(r'hone_hits_total{.*"matmul".*} 3\n', text)
    assert "acme" in watched("list")
    assert not re.search("acme|another|OWNED", text)
    assert "hone_verdicts 3\n" in text
    assert get(watched.metrics, "/healthz") == (200, "ok\n")
    assert get(watched.metrics, "/api/status")[0] == 404
    taken = f"--listen unix:other --store other.db --metrics {watched.metrics}"
    assert "observe.metrics: cannot listen" in watched(taken, status=1, program="honed")


@pytest.mark.parametrize("form", ["text", "json"])
def test_names_stay_text_in_logs_and_on_the_terminal(hone, form):
    hone.serve(f"--set=log.format={form}", program="faulty_honed")
    name = "\x1b[2J\n2026-01-01 honed info: forged"

    attributes = {b"n": b"8", b"candidates": b"quick", b"note": name.encode()}
    entries = (field(4, field(1, key) + field(2, value)) for key, value in attributes.items())
    problem = field(1, b"twice") + b"".join(entries)
    with grpc.insecure_channel(hone.variables["HONE_SERVER"]) as channel:
        list(channel.unary_stream("/hone.v1.HoneService/Tune")(field(1, field(1, problem))))
    for shown in (hone.log, hone("list"), hone("list --json")):
        assert "forged" in shown
        assert "\x1b" not in shown
        assert "\n2026-01-01" not in shown
    if form == "json":
        last = [json.loads(line) for line in hone.log.splitlines()][-1]
        assert (last["log"], last["level"]) == ("tuning", "info")
        assert name in last["message"]


def test_the_dashboard_only_reads_and_only_under_a_loopback_name(watched):
    found = json.loads(get(watched.dashboard, f"/api/verdicts?q=K%3D64+matmul&{watched.token}")[1])
    assert [verdict["key"]["id"] for verdict in found["verdicts"]] == [watched.tuned["key"]]
    assert get(watched.dashboard, f"/api/verdict?key=none&{watched.token}")[0] == 404
    assert get(watched.dashboard, "/", Host="localhost.example:80")[0] == 403
    assert get(watched.dashboard, f"/api/status?{watched.token}", method="DELETE")[0] == 404


def test_the_dashboard_shows_nothing_without_its_token(watched):
    for path in ("status?", "verdicts?", f"verdict?key={watched.tuned['key']}&"):
        for wrong in ("", "token=", watched.token[:-1]):
            assert get(watched.dashboard, f"/api/{path}{wrong}") == (401, "")
        assert get(watched.dashboard, f"/api/{path}{watched.token}")[0] == 200
    assert watched.token.partition("=")[2] not in watched.log


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_dashboard_draws_in_a_browser(busy, tmp_path):
    def page(fragment, token=busy.token):
        flags = "--headless --no-sandbox --disable-gpu --no-proxy-server --dump-dom"
        flags += f" --virtual-time-budget=1500 --user-data-dir={tmp_path}"
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        address = f"http://{busy.dashboard}/?{token}{fragment}"
        command = ["chromium", *flags.split(), offline, address]
        return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout

    assert "this needs the daemon's token" in page("", token="")
    overview = page("")
    assert re.search(r"many=5000.*running.*\d+ of 5001", overview)
    assert f'href="#{busy.tuned["key"]}"' in overview
    assert overview.count("=cmd|&lt;img src=x") == 2
    assert "<img" not in overview

    verdict = page("#" + busy.tuned["key"])
    plots = re.findall(r"<svg.*?</svg>", verdict)
    assert len(plots) == 3
    assert plots[0].count("<circle") == len(busy.outcomes(MATMUL))
    assert all("<polyline" in plot for plot in plots[1:])
    assert "NaN" not in verdict


def test_totals_are_right_from_the_start_and_are_the_sums_of_their_rows(hone):
    hone.serve(program="faulty_honed")
    hone("tune twice n=8 candidates=quick")
    hone("tune twice n=9 candidates=half_work", status=1)
    stats = hone.json("stats")
    assert stats["tunes"] == sum(row["tunes"] for row in stats["operations"]) == 1
    hone.stop()
    hone.serve(program="faulty_honed")
    assert hone.json("stats")["store_bytes"] > 0
