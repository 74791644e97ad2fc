"""TensorBoard on loopback, run by `board.py` as a script: `board_server.py LOGDIR`.

It prints its port, and ends when its input closes, which happens however the kernel ends.
"""

import os
import sys
from urllib.parse import urlsplit


def main() -> None:
    from tensorboard import program

    board = program.TensorBoard()
    # The fast loader is one more process, which would have to be ended too.
    board.configure(logdir=sys.argv[1], host="127.0.0.1", port=0, load_fast="false", reload_interval=3)
    print(f"\nport={urlsplit(board.launch()).port}", flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
