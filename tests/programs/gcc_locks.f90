! Fortran's forms of the lock routines, in a region with a barrier and a task.
program locks
  use omp_lib
  implicit none
  integer(omp_lock_kind) :: plain
  integer(omp_nest_lock_kind) :: nest
  integer :: total = 0

  call omp_init_lock(plain)
  call omp_init_nest_lock(nest)
  !$omp parallel num_threads(2) ! the region
  call omp_set_nest_lock(nest)
  call omp_set_nest_lock(nest)
  total = total + omp_test_nest_lock(nest)
  call omp_unset_nest_lock(nest)
  call omp_unset_nest_lock(nest)
  call omp_unset_nest_lock(nest)
  !$omp barrier ! the barrier
  !$omp task ! the task
  call omp_set_lock(plain) ! the lock
  total = total + 100
  call omp_unset_lock(plain)
  !$omp end task
  !$omp end parallel
  call omp_destroy_lock(plain)
  call omp_destroy_nest_lock(nest)
  print '(i0)', total
end program
