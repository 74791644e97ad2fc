"""Serves TensorBoard on loopback. `server.py` runs it as `python server_script.py LOGDIR`.

It prints its port, and exits when its stdin closes, which happens however the kernel ends. TensorBoard's own launcher,
`tensorboard.manager`, has no such guarantee.
"""

import os
import sys
from urllib.parse import urlsplit


def main() -> None:
    from tensorboard import program

    board = program.TensorBoard()
    # The fast loader is turned off, because it is another process that would have to be stopped.
    board.configure(logdir=sys.argv[1], host="127.0.0.1", port=0, load_fast="false", reload_interval=3)
    print(f"\nport={urlsplit(board.launch()).port}", flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
