"""Opens what earlier releases stored, so that all other code knows one format.

A reader hands what it has read to an `upgrade_` function here, and gets it back as today's novelcap would have written
it. Nothing is rewritten on disk. There is a module for each kind of stored thing, which imports only what that thing's
reader may import. `make test-upgrade` opens what each release stores.
"""
