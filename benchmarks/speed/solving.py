"""The exact methods. Each is first run on `micro`, which loads the compiled code."""

import resource
import tempfile
import time

from casino_agents import exploit, solve, train


def _cost(work) -> dict[str, float]:
    start = time.perf_counter()
    work()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"seconds": time.perf_counter() - start, "megabytes": megabytes}


def equilibrium(rules: str) -> dict[str, float]:
    solve("micro")
    return _cost(lambda: solve(rules))


def exploitability(rules: str) -> dict[str, float]:
    """Of the default network as it samples its moves, so that every line is followed."""
    with tempfile.TemporaryDirectory() as folder:
        train(out=folder, rules=rules, steps=1, evaluations=0, final_matches=0, progress=False)
        name = str(folder)
        exploit(name, rules="micro", method="exact")
        return _cost(lambda: exploit(name, rules=rules, method="exact"))
