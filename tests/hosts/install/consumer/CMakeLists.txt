cmake_minimum_required(VERSION 3.16)
project(consumer CXX)

find_package(portafilter 0.1 REQUIRED)

add_executable(cpp_host cpp_host.cc)
target_compile_features(cpp_host PRIVATE cxx_std_20)
target_link_libraries(cpp_host PRIVATE portafilter::portafilter)
