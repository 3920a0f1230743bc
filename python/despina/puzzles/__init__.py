"""Twelve kernels to fill in, from adding a constant to attention. Start with `python -m despina.puzzles`."""
