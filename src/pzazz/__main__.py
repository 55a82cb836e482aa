"""`python -m pzazz` is the command line."""

from pzazz.cli import main

if __name__ == "__main__":
    main()
