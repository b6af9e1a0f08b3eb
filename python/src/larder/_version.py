"""The number of this release, which the `larder` command shares."""

__version__ = "1.1.0"
