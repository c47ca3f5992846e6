"""Records what this version promises to keep: python tests/released/record.py VERSION"""

import enum
import inspect
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
sys.path += [str(HERE.parent), str(HERE.parent / "cli")]

import answers  # noqa: E402
from conftest import ROOT, Hone  # noqa: E402
from test_access import CHOOSE  # noqa: E402
from test_kernels import define  # noqa: E402

CONSTRUCTORS = ("hone.Client.__init__", "hone.Resident.__init__")  # Hone calls the others itself.


def command_names(programs):
    usage = programs("--help")
    commands = re.findall(r"^  (\w+)", usage.partition("Subcommands:")[2], re.MULTILINE)
    helps = {f"hone {command}": programs(f"{command} --help") for command in commands}
    helps |= {"hone": usage, "honed": programs("--help", program="honed")}
    for command, text in helps.items():
        for flags in re.findall(r"^  (-[\w,-]+)", text, re.MULTILINE):
            yield from (f"{command} {flag}" for flag in flags.split(","))
    settings = programs("--print-config", program="honed")
    yield from (f"setting {name}" for name in re.findall(r"^\w+\.\w+", settings, re.MULTILINE))
    table = (ROOT / "config" / "settings.cc").read_text()
    yield from (f"variable {name}" for name in re.findall(r'"(HONE_\w+)"', table))


def python_names(name, thing):
    """A parameter is given with its position, or as a keyword; and again with any default."""
    yield name
    if inspect.isfunction(thing):
        for position, p in enumerate(inspect.signature(thing).parameters.values()):
            place = "*" if p.kind >= p.KEYWORD_ONLY else position
            plain = isinstance(p.default, str | int | float | None)
            yield f"{name}({place}: {p.name})"
            if plain:
                yield f"{name}({place}: {p.name}={p.default!r})"
    elif inspect.isclass(thing) and not issubclass(thing, enum.Enum):
        yield from (f"{name}.{f}" for f in inspect.get_annotations(thing) if f[0] != "_")
        for member, value in vars(thing).items():
            if member[0] != "_" or member == "__call__" or f"{name}.{member}" in CONSTRUCTORS:
                yield from python_names(f"{name}.{member}", value)
    elif inspect.ismodule(thing):
        for member in getattr(thing, "__all__", ()):
            yield from python_names(f"{name}.{member}", getattr(thing, member))


def names(programs):
    import hone
    import hone.torch
    import hone.triton
    from hone.operations import ConvOptions, Terms

    modules = (hone, hone.torch, hone.triton)
    keywords = (
        f"keyword {k.__name__}.{n}" for k in (ConvOptions, Terms) for n in k.__optional_keys__
    )
    return {
        *command_names(programs),
        *keywords,
        *(n for m in modules for n in python_names(m.__name__, m)),
    }


def record(folder, programs):
    folder.mkdir()
    (folder / "names.txt").write_text("\n".join(sorted(names(programs))) + "\n")
    buf = ROOT / "build" / "buf" / "bin" / "buf"
    image = ["--exclude-source-info", "--exclude-path", "hone/worker", "-o", folder / "api.binpb"]
    subprocess.run([buf, "build", *image], cwd=ROOT / "proto", check=True)

    define(programs)
    programs("tune k.toml")
    programs.python(CHOOSE, "second")
    programs("tune softmax rows=4 cols=9")
    for command in ("tune", "tune --force", "pin"):
        programs(f"{command} matmul m=24 n=16 k=32")
    (folder / "verdicts.jsonl").write_text(programs("list --json"))
    programs(f"export {folder}/all.hone")
    programs(f"backup {folder}/hone.db")
    programs("stop")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(HERE.resolve() / sys.argv[1], Hone(Path(scratch)))
    answers.record(HERE.resolve() / sys.argv[1] / "served")
