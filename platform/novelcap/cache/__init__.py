"""Stage outputs, stored by key: what a key holds, when an entry counts, and pruning."""
