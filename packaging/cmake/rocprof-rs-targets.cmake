# The imported targets of every package. Paths follow this file, so the prefix may move.
get_filename_component(_rocprof_rs_prefix "${CMAKE_CURRENT_LIST_FILE}" REALPATH)
get_filename_component(_rocprof_rs_prefix "${_rocprof_rs_prefix}/../../../.." ABSOLUTE)

function(_rocprof_rs_import target file)
  if(TARGET ${target})
    return()
  endif()
  set(prefix "${_rocprof_rs_prefix}")
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/${file}"
    IMPORTED_SONAME "${file}"
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include;${prefix}/include/roctracer")
  # CMake drops its own run path when it installs a program. This one stays.
  if(NOT ROCPROF_RS_NO_RPATH)
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_OPTIONS "LINKER:-rpath,${prefix}/lib")
  endif()
endfunction()

function(_rocprof_rs_import_package package)
  if(package MATCHES "^rocprof-rs$")
    _rocprof_rs_import(rocprof-rs::rocprof-rs librocprof_rs.so)
    _rocprof_rs_import(rocprof-rs::roctx64 libroctx64.so.4)
    _rocprof_rs_import(rocprof-rs::roctracer64 libroctracer64.so.4)
  else()
    _rocprof_rs_import(${package}::${package} lib${package}.so.1)
  endif()
  set(${package}_ROOT_DIR "${_rocprof_rs_prefix}" PARENT_SCOPE)
  set(${package}_INCLUDE_DIR "${_rocprof_rs_prefix}/include" PARENT_SCOPE)
  set(${package}_LIB_DIR "${_rocprof_rs_prefix}/lib" PARENT_SCOPE)
  set(${package}_LIBRARIES ${package}::${package} PARENT_SCOPE)
endfunction()
