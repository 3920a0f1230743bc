"""The same as `extra.libdevice`."""

from ..libdevice import *  # noqa: F403
