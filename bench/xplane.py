"""Times `report` beside XProf's overview page on a real profile of about 200 MB. docs/benchmarks.md has the method."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from reading import STEPSCOPE, Case

ROUNDS = 5

PROFILE = """
import sys
import keras, numpy as np, tensorflow as tf
hidden = [keras.layers.Dense(32, activation="relu") for _ in range(6)]
model = keras.Sequential([keras.Input((32,)), *hidden, keras.layers.Dense(4)])
model.compile("adam", "mse")
data = tf.data.Dataset.from_tensor_slices((np.ones((512, 32), "f"), np.ones((512, 4), "f")))
data = data.map(lambda x, y: (x * 2, y)).batch(8).repeat().prefetch(2)
model.fit(data, steps_per_epoch=5, shuffle=False, verbose=0)
tf.profiler.experimental.start(sys.argv[1])
model.fit(data, steps_per_epoch=6000, shuffle=False, verbose=0)
tf.profiler.experimental.stop()
"""
XPROF = """
import sys, time
from xprof.convert import raw_to_tool_data
start = time.perf_counter()
page, _ = raw_to_tool_data.xspace_to_tool_data([sys.argv[1]], "overview_page", {"use_saved_result": False})
assert page
print(time.perf_counter() - start)
"""


def make_profile(path: Path) -> Path:
    if not path.exists():
        with tempfile.TemporaryDirectory() as logdir:
            subprocess.run([sys.executable, "-c", PROFILE, logdir], check=True, stderr=subprocess.DEVNULL)
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(next(Path(logdir).rglob("*.xplane.pb")), path)
    return path


def main() -> None:
    home = Path(sys.argv[1])
    profile = make_profile(home / "traces" / "xplane" / "host.xplane.pb")
    peer = Case([home / "xprof" / "bin" / "python", "-c", XPROF, profile], is_peer=True)
    own = Case([STEPSCOPE, "report", profile, "--no-cache", "--threads", 2])
    peer.run()
    for saved in set(profile.parent.iterdir()) - {profile}:
        saved.unlink()
    for _ in range(1 + ROUNDS):
        own.run()
    del own.times[0]  # a warm-up
    print(f"| XPlane, {profile.stat().st_size / 1e6:.0f} MB | Median | Peak memory |\n|---|---|---|")
    for name, case in (("XProf's overview page", peer), ("report", own)):
        print(f"| {name} | {case.time:.3g} s | {case.memory / 1e6:.0f} MB |")
    print(f"| Ratio (targets: 30 and 8) | {peer.time / own.time:.3g} | {peer.memory / own.memory:.3g} |")


if __name__ == "__main__":
    main()
