"""Makes the calls of mpi_fortran.F90 through mpi4py, which opens MPI with dlopen."""

from array import array

from mpi4py import MPI  # type: ignore[import-not-found]

world = MPI.COMM_WORLD
other = 1 - world.rank
received, total = array("d", [0] * 10), array("i", [world.rank + 1])
request = world.Irecv(received, other, 5)
world.Send(array("d", [world.rank] * 3), other, 5)
request.Wait()
world.Allreduce(MPI.IN_PLACE, total)
if world.rank == 0:
    print("sum", total[0])
