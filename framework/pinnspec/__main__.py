"""`python -m pinnspec` is the `pinnspec` command."""

from pinnspec.cli import main

if __name__ == "__main__":
    main()
