"""The commands that inspect a data set: `info`, `verify`, `show` and `audit`."""
