"""Run foldstack from this checkout; `python run.py --help` shows how."""

import sys
from pathlib import Path

if __name__ == "__main__":
    checkout = Path(__file__).parent
    sys.path.insert(0, str(checkout / "src"))
    try:
        from foldstack.cli.main import main

        main()
    except ModuleNotFoundError as error:
        remedy = f'pip install -r "{checkout / "requirements.txt"}"'
        print(f"Error: {error.name} is not installed. Run: {remedy}", file=sys.stderr)
        sys.exit(2)
