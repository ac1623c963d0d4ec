"""Whether attribution falls where the simulator changed the brain, and owes that to the weights.

python -m benchmarks.attribution DATA RUN
"""

import sys
from pathlib import Path

from tests.dpnn_tf.study.attribution_density import trained_and_randomised

if __name__ == "__main__":
    trained, randomised = trained_and_randomised(*map(Path, sys.argv[1:]))
    print(f"trained: {trained}\nrandomised: {randomised}")
