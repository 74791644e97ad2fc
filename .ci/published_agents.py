"""Check that SB3 agents give the returns that their README lists.

    python .ci/published_agents.py FOLDER

FOLDER has a README.md with a table, and a folder for each row with the agent's zip and any vecnormalize.pkl.
"""

import re
import sys
import warnings
from pathlib import Path

import rlnb


def main(folder: Path) -> int:
    rows = re.findall(r"^\| `(.+?)` \|.*?\|.*?\| *(-?[\d.]+) *\|", (folder / "README.md").read_text(), re.MULTILINE)
    misses = 0
    for name, listed in rows:
        path, statistics = next((folder / name).glob("*.zip")), next((folder / name).glob("*.pkl"), None)
        with warnings.catch_warnings(action="ignore"):
            model = rlnb.load(path, normalizer=statistics)
        mean = rlnb.evaluate_policy(model, rlnb.make_vec_env(path.stem, 10, seed=0), 10)[0]
        misses += abs(mean - float(listed)) > 0.01 * abs(float(listed))
        print(f"{name}: {mean:.1f}, listed as {listed}")
    return int(misses > 0 or not rows)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
