"""Records a store and a bundle whose answers later versions must give, on any CPU.

For a version that has been built elsewhere: TESTED_BUILD=… python tests/released/answers.py VERSION
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
sys.path += [str(HERE.parent), str(HERE.parent / "cli")]

from conftest import Hone  # noqa: E402
from test_kernels import define  # noqa: E402

# Every CPU runs the strategies named `sequential`. Each pin is on one that has lost.
PINNED = {
    "matmul m=96 n=96 k=96": "sequential",
    "k.toml n=1000": "twice MODE=0",
    "pick size=1": "first",
}
UNPINNED = ("softmax rows=4 cols=9 only=sequential", "k.toml n=9000", "pick size=2")
FUNCTION = """\
import sys, time, hone

def second(size):
    return size

@hone.autotune(key=["size"], name="pick", candidates=[second])
def first(size):
    time.sleep(0.003)
    return size

choice = first.choose(int(sys.argv[1]))
print(choice.name, choice.source, sep="\\n")
"""


def ask(programs: Hone, problem: str, command: str = "lookup") -> tuple[str, str]:
    """The strategy and its source."""
    if problem.startswith("pick"):
        strategy, source = programs.python(programs.folder / "pick.txt", problem.partition("=")[2])
        return strategy, source
    answer = programs.json(f"{command} {problem}")
    return answer["strategy"], answer["source"]


def record(folder: Path) -> None:
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        programs = Hone(Path(scratch))
        define(programs)
        programs.write("pick.txt", FUNCTION)
        for problem in (*PINNED, *UNPINNED):
            ask(programs, problem, "tune --level full")
        for problem, strategy in PINNED.items():
            assert (
                programs.start("hone", "pin", *problem.split(), "--strategy", strategy).wait() == 0
            )
        answers = {problem: ask(programs, problem) for problem in (*PINNED, *UNPINNED)}
        (folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
        cpu = programs.rows("devices")[-1]
        (folder / "cpu").write_text(f"{cpu['processors']} {cpu['model']}\n")
        programs(f"export {folder}/all.hone")
        programs(f"backup {folder}/hone.db")
        programs("stop")
        for name in ("k.c", "k.toml", "pick.txt"):
            shutil.copy(programs.folder / name, folder)


if __name__ == "__main__":
    record(HERE.resolve() / sys.argv[1] / "served")
