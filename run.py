"""The command line from a checkout: `python run.py dataset=en_hi loader.workers=8`."""

from pipelines.cli import main

if __name__ == "__main__":
    main()
