! Two ranks exchange a message and sum their ranks. BINDING is 77 for mpif.h, 90 for the module mpi,
! and 8 for mpi_f08.
program exchange
#if BINDING == 8
  use mpi_f08
  implicit none
  type(MPI_Request) :: request
#elif BINDING == 90
  use mpi
  implicit none
  integer :: request
#else
  implicit none
  include 'mpif.h'
  integer :: request
#endif
  integer :: rank, error, total(1)
  double precision :: sent(3), received(10)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  sent = rank
  total = rank + 1
  call MPI_Irecv(received, 10, MPI_DOUBLE_PRECISION, 1 - rank, 5, MPI_COMM_WORLD, request, error)
  call MPI_Send(sent, 3, MPI_DOUBLE_PRECISION, 1 - rank, 5, MPI_COMM_WORLD, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  if (rank == 0) print '(a, i0)', 'sum ', total(1)
  call MPI_Finalize(error)
end program
