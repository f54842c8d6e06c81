"""`python -m gradfold.cases` is the `gradfold` command."""

from .cli import main

if __name__ == "__main__":
    main()
