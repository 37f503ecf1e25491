! A Fortran program that knows nothing of libbmm: it calls BLAS's dgemm, and MKL's batch of them.
program elements
    implicit none
    integer, parameter :: nodes = 6, count = 10000
    double precision, allocatable :: stiffness(:, :, :), loads(:, :, :), forces(:, :, :)
    double precision :: last(nodes, 3)
    external :: dgemm, dgemm_batch_strided

    allocate (stiffness(nodes, nodes, count), loads(nodes, 3, count), forces(nodes, 3, count))
    call random_number(stiffness)
    call random_number(loads)

    call dgemm_batch_strided('N', 'N', nodes, 3, nodes, 1d0, stiffness, nodes, nodes*nodes, &
                             loads, nodes, nodes*3, 0d0, forces, nodes, nodes*3, count)
    call dgemm('N', 'N', nodes, 3, nodes, 1d0, stiffness(:, :, count), nodes, loads(:, :, count), nodes, &
               0d0, last, nodes)

    if (.not. all(abs(last - matmul(stiffness(:, :, count), loads(:, :, count))) < 1d-13)) error stop 'dgemm is wrong'
    if (.not. all(abs(last - forces(:, :, count)) < 1d-13)) error stop 'the batch is wrong'
    print '(i0, a)', count, ' elements have their forces'
end program elements
