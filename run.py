"""Run foldstack from this checkout; `python run.py --help` shows how."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parent / "src"))
    from foldstack.cli import main

    main()
