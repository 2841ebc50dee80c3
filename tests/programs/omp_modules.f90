! A parallel region in a module's procedure, one in an external procedure, and one in the program.
module solver
contains
  subroutine sweep(a)
    real :: a(100)
    !$omp parallel do
    do i = 1, 100
      a(i) = sqrt(a(i) + i)
    end do
  end subroutine
end module

subroutine relax(a)
  real :: a(100)
  !$omp parallel
  !$omp critical
  a = a / 2
  !$omp end critical
  !$omp end parallel
end subroutine

program heat
  use solver
  real :: a(100)
  !$omp parallel workshare
  a = 1
  !$omp end parallel workshare
  call sweep(a)
  call relax(a)
  print *, sum(a)
end program
