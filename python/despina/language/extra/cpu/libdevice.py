"""The same as `extra.libdevice`."""

from ..._declarations import members as _members

globals().update(_members("libdevice"))
