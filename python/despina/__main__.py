"""`python -m despina`. The program that it runs takes this module over, so nothing is defined here."""

from ._runner import main

if __name__ == "__main__":
    main()
