"""`python -m stylecore`."""

from stylecore.cli import main

if __name__ == "__main__":
    main()
