"""`python -m nadekit` is the `nadekit` command."""

from nadekit._cli import main

if __name__ == "__main__":
    main()
