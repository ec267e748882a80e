"""The whole command ``ksigma threshold --circuit none``, report included, beside scripts.

The scripts compute only the table. Also here: how the command scales with workers and images.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import reference_data, report, time_command, time_ksigma

PEER = Path(__file__).with_name("peer_threshold.py")
THEORY = "threshold", "--circuit", "none"
ONE_THREAD = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def main(scratch):
    photographs = reference_data() / "bsds500/images/train"
    one = photographs / "100075.jpg"
    time_ksigma(*THEORY, one)
    imports = min(
        time_command("-c", "import numpy, scipy, numba, matplotlib.pyplot")[0] for _ in range(5)
    )
    alone = min(time_ksigma(*THEORY, one)[0] for _ in range(5))
    report("one photograph", alone, {"three times the imports": 3 * imports}, target=1)

    many = scratch / "many"
    many.mkdir()
    for copy in range(10):
        for path in photographs.glob("*.jpg"):
            shutil.copyfile(path, many / f"{copy}-{path.name}")
    seconds, memory = time_ksigma(*THEORY, many, out=scratch / "run")
    bare = time_ksigma(*THEORY, many, "--pictured", 0)[0]
    ours = pd.read_csv(scratch / "run/results.csv")
    for style in ("plain", "tuned"):
        peer = time_command(PEER, style, many, scratch / "peer.csv")[0]
        theirs = pd.read_csv(scratch / "peer.csv").set_index("source")
        assert np.abs(theirs.to_numpy() / ours[theirs.columns].to_numpy() - 1).mean() < 1e-3
        report("2,000 photographs", seconds, {f"the {style} script": peer}, target=2)
    report("2,000 photographs, none pictured", bare, {"the tuned script": peer}, target=2)
    fewer = time_ksigma(*THEORY, photographs)[1]
    print(
        f"peak memory: {memory:.0f} MB for 2,000, {memory / fewer:.2f}× that for 200 (limit 1.2×)"
    )

    spiking = "threshold", photographs
    time_ksigma("threshold", one)
    single, double = (time_ksigma(*spiking, "--jobs", n, environment=ONE_THREAD)[0] for n in (1, 2))
    report(
        "200 photographs, both circuits, two workers", double, {"one worker": single}, target=1.7
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
