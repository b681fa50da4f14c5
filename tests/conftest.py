import os
import signal

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # TRL would report each of its trainers

# Under a shell's `&`, SIGINT is ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The same examples on every run. No deadline, since the first example may have to compile.
settings.register_profile(
    "casino",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("casino")
