"""Training in several processes, over MPI. Without `mpiexec`, a program is the only rank.

Under `mpiexec`, importing this joins the job. Do that before you compile a function or make a random stream.
"""

from graphc.distributed.collectives import all_gather, all_reduce, broadcast
from graphc.distributed.training import broadcast_parameters, grad, shard
from graphc.distributed.world import RanksDisagreeError, rank, size

__all__ = [
    "RanksDisagreeError",
    "all_gather",
    "all_reduce",
    "broadcast",
    "broadcast_parameters",
    "grad",
    "rank",
    "shard",
    "size",
]
