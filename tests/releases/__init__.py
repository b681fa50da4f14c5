"""What each release offered and wrote, and the tests that hold later code to it.

The modules that take a release down use its public interface alone, so they run on any release.
"""

from pathlib import Path

FOLDER = Path(__file__).parents[1] / "samples" / "releases"
RELEASES = sorted(FOLDER.glob("*/"))
