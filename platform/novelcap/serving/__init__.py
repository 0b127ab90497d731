"""Holds only a name that stored models refer to. The code is in `novelcap.inference`."""
