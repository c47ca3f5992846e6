"""`hone exec` as a command: what reaches the program, and what it leaves alone."""

import os
import signal
import sys
from pathlib import Path

import pytest
from conftest import lines_of

NOTHING = "hone: nothing was compiled, tuned or reused\n"


def start(hone, script, *flags):
    return hone.start("hone", "exec", *flags, "--", sys.executable, hone.write("job.py", script))


def test_the_status_is_the_commands_and_the_summary_comes_last(hone):
    process = start(hone, "import sys; print('out'); print('err', file=sys.stderr); sys.exit(7)")
    assert (*process.communicate(), process.returncode) == ("out\n", "err\n" + NOTHING, 7)
    assert "cannot run missing" in hone("exec -- missing", status=127)
    assert hone("exec echo --json -h") == "--json -h\n"
    assert not hone.store.exists()


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_reaches_the_command_and_ends_both_alike(hone, sent):
    script = """
        import signal, time
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup it starts ignored.
        print("ready", flush=True)
        time.sleep(60)
    """
    process = start(hone, script)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(sent)
    assert process.communicate(timeout=30)[0] == ""  # The command has closed its end too.
    assert process.returncode == -sent


def test_a_command_that_handles_a_signal_goes_on(hone):
    script = """
        import signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        print("ready", flush=True)
        print(signal.sigwait([signal.SIGTERM]).name)
    """
    process = start(hone, script)
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert lines_of(process) == ["SIGTERM"]


def test_a_signal_to_the_whole_group_arrives_once(hone):
    script = """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        print("ready", flush=True)
        while signal.sigwait([signal.SIGINT, signal.SIGTERM]) == signal.SIGINT:
            print("interrupted", flush=True)
    """
    command = "exec", "--", sys.executable, hone.write("job.py", script)
    process = hone.start("hone", *command, start_new_session=True)
    assert process.stdout.readline() == "ready\n"
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == "interrupted\n"
    process.terminate()  # It is passed on after anything that came before.
    assert (process.stdout.read(), process.wait()) == ("", 0)


def test_another_sitecustomize_still_runs_and_nothing_heavy_is_loaded(hone):
    hone.write("site/sitecustomize.py", "import sys; sys.path.append('added'); THEIRS = 1")
    hone.variables["PYTHONPATH"] = str(hone.folder / "site")
    script = """
        import sys, sitecustomize
        print(sitecustomize.THEIRS, sys.path.count("added"))
        print([m for m in sys.modules if m.split(".")[0] in ("hone", "torch", "triton")])
    """
    assert lines_of(start(hone, script)) == ["1 1", "[]"]


def test_flags_become_the_commands_settings_and_bad_settings_do_not_stop_it(hone):
    hone.variables["HONE_LEVEL"] = "no level"
    said = hone("--server unix:/none --bundle b.hone exec -- printenv HONE_SERVER HONE_BUNDLE")
    assert said.split() == ["unix:/none", str(hone.folder / "b.hone")]


@pytest.mark.parametrize("first", ["torch", "hone.torch"])
def test_route_reaches_a_program_that_never_names_hone(hone, first):
    pytest.importorskip("torch")
    script = f"""
        import {first}, sys, torch
        print((torch.ones(64, 64) @ torch.ones(64, 64))[0, 0].item())
        print(len(sys.modules["hone.torch._routing"]._routed))
    """
    assert lines_of(start(hone, script, "--route")) == ["64.0", "1"]


def test_the_ledger_is_removed(hone):
    folder = Path(hone("exec -- printenv _HONE_LEDGER").strip())
    assert folder.name.startswith("hone-exec-")
    assert not folder.exists()
