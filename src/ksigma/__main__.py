"""``python -m ksigma``."""

from ksigma.cli import main

if __name__ == "__main__":
    main()
