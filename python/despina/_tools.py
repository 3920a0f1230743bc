"""NVIDIA's programs, such as `ptxas`."""

from . import _native


def find(name: str) -> str:
    path = _native.find_tool(name)
    if path is None:
        raise RuntimeError(f"cannot find NVIDIA's {name}; TRITON_{name.upper()}_PATH can name it")
    return path


def run(name: str, *arguments: str) -> str:
    """Gives what the program prints."""
    import subprocess  # slow to import

    result = subprocess.run([find(name), *arguments], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{name} failed: {result.stderr.strip()}")
    return result.stdout
