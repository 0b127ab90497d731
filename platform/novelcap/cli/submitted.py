"""The entry point of a submitted job, on the cluster's head: `novelcap run` on the bundle that it came with."""

import os
import sys
from pathlib import Path

from novelcap.cli.main import main
from novelcap.cluster.bundle import FORMAT, JOB, REQUEST
from novelcap.storage.files import read_versioned

if __name__ == "__main__":
    request = read_versioned(Path(REQUEST), FORMAT)
    for name, value in request["variables"].items():
        # The head's own setting wins, since the user may reach the same server through a tunnel.
        os.environ.setdefault(name, value)
    if "--workspace" not in request["arguments"] and "NOVELCAP_WORKSPACE" not in os.environ:
        print("error: Give --workspace: a folder that all nodes share, or s3://BUCKET/PREFIX.", file=sys.stderr)
        sys.exit(2)
    sys.argv = ["novelcap", "run", JOB, *request["arguments"]]
    main()
