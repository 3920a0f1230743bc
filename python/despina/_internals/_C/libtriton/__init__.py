from . import amd, ir, nvidia

__all__ = ["amd", "ir", "nvidia"]
