"""The functions of NVIDIA's libdevice. They work on a CPU too."""

from .._declarations import members as _members

globals().update(_members("libdevice"))
