"""Lets torchrun start the command line: `torchrun -m toobert pretrain …`."""

from toobert.cli import main

main()
