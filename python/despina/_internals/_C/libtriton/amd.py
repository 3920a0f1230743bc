"""Programs import this beside `nvidia`, and use it only on AMD's GPUs."""
