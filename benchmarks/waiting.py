"""What a person waits for: whole commands, warm, on every core.

python benchmarks/waiting.py [COMMIT]     beside the same commands at an earlier commit, if one is named
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
DEMO = "truth=sine,doppler sigma=0.1,0.5 n=200,1000 p=1,2 kernel=gaussian,epanechnikov,box"
COMMANDS = {
    "the default study": "run",
    "the demo": f"run {DEMO} bandwidth=geomspace(0.01,0.5,25) replicates=200",
    "curse": "run curse",
    "figures": "figures",
}


def seconds(words, source, trials=2):
    """The least of some trials, of which the first may have to compile."""
    times = []
    for _ in range(trials):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            environment = os.environ | {"PYTHONPATH": str(source)}
            subprocess.run([sys.executable, *words], cwd=folder, env=environment, check=True, capture_output=True)
            times.append(time.perf_counter() - started)
    return min(times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as earlier:
        sources = [CHECKOUT]
        for commit in sys.argv[1:2]:
            archive = subprocess.check_output(["git", "archive", commit], cwd=CHECKOUT)
            subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
            sources.append(Path(earlier))
        for source in sources:
            subprocess.run([sys.executable, "-m", "compileall", "-q", source / "kreg_sim"], check=True)
        imports = seconds(["-c", "import numba, pandas, seaborn"], CHECKOUT, trials=5)
        print(f"importing numba, pandas and seaborn: {imports:.2f} s", flush=True)
        for name, words in COMMANDS.items():
            trials = 5 if words == "run" else 2
            now, *then = (seconds(["-m", "kreg_sim", *words.split()], source, trials) for source in sources)
            beside = f"; {then[0]:.2f} s at {sys.argv[1]}, a ratio of {now / then[0]:.2f}" if then else ""
            print(f"{name}: {now:.2f} s, {now / imports:.2f} times the imports{beside}", flush=True)
        print(f"claims: {seconds(['-m', 'kreg_sim', 'claims'], CHECKOUT):.1f} s")
