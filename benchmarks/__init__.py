"""Run these as modules from the top of the checkout, whose source they measure."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "src"))
